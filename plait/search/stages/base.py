"""The stage base classes. A pipeline is an immutable tree of stages that prints as its expression.

A stage's field names are its options in the pipeline syntax, which saved defaults, LTR files and
experiment logs store.
"""

import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from plait.backends.base import IndexGeneration
from plait.backends.documents import Span, StoredDocument
from plait.backends.requests import MAX_RESULT_WINDOW, Condition, Request, SearchResponse
from plait.errors import InputError
from plait.models.registry import ModelRegistry
from plait.search.passage_cache import PassageCache, ScorerKey
from plait.search.query_parser import ParsedQuery
from plait.search.ranking import Ranking, append_unscored, sort_by_score
from plait.search.term_matching import TermMatcher
from plait.types import Query


class StageContext(Protocol):
    """What a stage may use while it ranks one query."""

    query: Query
    parsed_query: ParsedQuery
    generation: IndexGeneration
    models: ModelRegistry
    #: Finds the query's exact terms in a text.
    matcher: TermMatcher
    #: The user's metadata filter.
    filter: Condition | None
    passage_cache: PassageCache

    @property
    def condition(self) -> Condition | None:
        """`filter` combined with the query's required phrases."""

    def get_query_vector(self) -> np.ndarray:
        """Return the query's embedding, encoding it on first use."""

    def get_ranking(self, pipeline: Stage, length: int) -> Ranking:
        """Return the first `length` hits of `pipeline`, running the stages that are not cached."""

    def get_documents(self, ids: Sequence[str], pipeline: Stage) -> list[StoredDocument]:
        """Return the documents of hits of `pipeline`, omitting any that were deleted since retrieval."""


class OptionMapping(dict[str, Any]):
    """A dict in a stage's options, which must be hashable. It is never modified."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))


class BestSpan(NamedTuple):
    """The passage that one model scored highest in a document that was too long to score in full."""

    scorer: ScorerKey
    document_id: str
    span: Span


class StageResult(NamedTuple):
    """A stage's output for one query."""

    ranking: Ranking
    #: In the order in which the stage's models ran. Only rerankers have any.
    best_spans: Sequence[BestSpan] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class Stage(ABC):
    """One step of a pipeline, with the stages whose rankings it reads as `inputs`."""

    inputs: tuple[Stage, ...] = ()

    name: ClassVar[str]
    #: The minimum and maximum number of inputs.
    arity: ClassVar[tuple[int, int]] = (0, 0)
    #: The option that is written first and without its name, if there is one.
    positional_option: ClassVar[str | None] = None

    @classmethod
    def from_arguments(cls, /, *arguments: Any, **options: Any) -> Self:
        """Create the stage from the arguments of its expression.

        Args:
            arguments: The input stages, or the value of `positional_option`.
            options: The stage's options by name.

        Returns:
            The validated stage.

        Raises:
            InputError: An option is unknown, missing or invalid, or the inputs do not match `arity`.
        """
        option_names = [field.name for field in fields(cls) if field.name != "inputs"]
        if cls.positional_option and arguments:
            options, arguments = {**options, cls.positional_option: arguments[0]}, arguments[1:]
        if unknown_names := options.keys() - option_names:
            valid_names = ", ".join(option_names) or "none"
            raise InputError(f"{cls.name} has no option {min(unknown_names)!r}; it has {valid_names}.")
        for field in fields(cls):
            if field.default is MISSING and field.name not in options:
                raise InputError(f'{cls.name} requires the option {field.name}, as in {field.name}="...".')
        cls._validate_inputs(arguments)
        return cls(inputs=arguments, **{name: _normalize_option(value) for name, value in options.items()})

    @classmethod
    def _validate_inputs(cls, inputs: Sequence[object]) -> None:
        for argument in inputs:
            if not isinstance(argument, Stage):
                raise InputError(
                    f"{cls.name} takes stages as positional arguments and options by name, "
                    f"got the argument {ascii(argument)[:60]}."
                )
        min_count, max_count = cls.arity
        if not min_count <= len(inputs) <= max_count:
            expected = f"{min_count} to {max_count}" if min_count < max_count else min_count
            raise InputError(f"The number of inputs of {cls.name} must be {expected}, got {len(inputs)}.")

    def __call__(self, /, **options: Any) -> Self:
        """Return a copy with these options changed, as in `bm25(depth=200)`."""
        return self.from_arguments(*self.inputs, **self.get_options() | options)

    def __repr__(self) -> str:
        return self.expression

    def get_options(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        values = ((field, getattr(self, field.name)) for field in fields(self) if field.name != "inputs")
        return {field.name: value for field, value in values if value != field.default}

    @cached_property
    def expression(self) -> str:
        """The canonical text of the pipeline, which `parse` reads back."""
        arguments = [stage.expression for stage in self.inputs]
        for option, value in self.get_options().items():
            literal = _format_option_value(value)
            arguments.append(literal if option == self.positional_option else f"{option}={literal}")
        return f"{self.name}({', '.join(arguments)})" if arguments else self.name

    def walk(self) -> Iterator[Stage]:
        """Yield every stage of the pipeline in post-order: inputs before the stage that reads them."""
        for stage in self.inputs:
            yield from stage.walk()
        yield self

    def replace_stage(self, old: Stage, new: Stage) -> Stage:
        """Return the pipeline with every occurrence of `old` replaced by `new`."""
        if self == old:
            return new
        inputs = tuple(stage.replace_stage(old, new) for stage in self.inputs)
        return self if inputs == self.inputs else replace(self, inputs=inputs)

    @property
    def opens_resources(self) -> bool:
        """Whether the expression names a file or a model, which a remote caller must not choose."""
        return False

    def get_input_lengths(self, length: int) -> Sequence[int]:
        """Return how many hits of each input determine this stage's first `length` hits."""
        return ()

    def iter_inputs(self, length: int) -> Iterator[tuple[Stage, int]]:
        """Yield each input with its value of `get_input_lengths(length)`."""
        return zip(self.inputs, self.get_input_lengths(length), strict=True)

    @abstractmethod
    def compute_ranking(self, context: StageContext, inputs: Sequence[Ranking], length: int) -> StageResult:
        """Return at least the first `length` hits, if they exist. `length` never changes the order."""

    def _validate_number(self, option: str, minimum: float, maximum: float, *, integer: bool = False) -> None:
        value = getattr(self, option)
        if not (is_number(value) and minimum <= value <= maximum and (isinstance(value, int) or not integer)):
            type_name = "an integer" if integer else "a number"
            raise InputError(
                f"{option} of {self.name} must be {type_name} from {minimum:,} to {maximum:,}, got {value!r}."
            )

    def _validate_depth(self, option: str = "depth") -> None:
        self._validate_number(option, 1, MAX_RESULT_WINDOW, integer=True)

    def _validate_string(self, option: str) -> None:
        if not (isinstance(value := getattr(self, option), str) and value):
            raise InputError(f"{option} of {self.name} must be a non-empty string in quotes, got {value!r}.")


@dataclass(frozen=True, kw_only=True, repr=False)
class Retriever(Stage):
    """A stage that queries the backend. The requests of all of a pipeline's retrievers share a round trip."""

    #: The maximum number of hits. Inside a fusion, None means the fusion's `depth`.
    depth: int | None = None
    needs_vector: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.depth is not None:
            self._validate_depth()

    @abstractmethod
    def build_requests(self, context: StageContext, length: int) -> Sequence[Request]:
        """Return the backend requests for the first `length` hits."""

    def parse_responses(self, context: StageContext, responses: Sequence[SearchResponse]) -> Ranking:
        """Return the ranking, given one response for each of the requests from `build_requests`."""
        return sort_by_score(responses[0].hits)

    def compute_ranking(self, context: StageContext, inputs: Sequence[Ranking], length: int) -> StageResult:
        # The context sends the requests, so that it can batch them.
        return StageResult(context.get_ranking(self, length))


@dataclass(frozen=True, kw_only=True, repr=False)
class Fusion(Stage):
    """A stage that merges the rankings of its inputs."""

    #: The number of hits to take from each input, unless that is a retriever with its own `depth`.
    depth: int = 100

    def __post_init__(self) -> None:
        self._validate_depth()

    def get_input_lengths(self, length: int) -> Sequence[int]:
        return [(isinstance(stage, Retriever) and stage.depth) or self.depth for stage in self.inputs]

    @property
    @abstractmethod
    def input_weights(self) -> Sequence[float]:
        """The weight of each input. An input with weight 0 contributes no documents."""

    def get_best_ranks(self, context: StageContext) -> dict[str, int]:
        """Return each document's best rank in any input whose weight is not 0."""
        best_ranks: dict[str, int] = {}
        for (stage, length), weight in zip(self.iter_inputs(self.depth), self.input_weights, strict=True):
            if weight:
                for rank, (id, _) in enumerate(context.get_ranking(stage, length), 1):
                    best_ranks[id] = min(rank, best_ranks.get(id, rank))
        return best_ranks


@dataclass(frozen=True, kw_only=True, repr=False)
class RerankStage(Stage):
    """A stage that reorders the first `depth` hits with a model. Later hits follow in their input order."""

    arity: ClassVar[tuple[int, int]] = (1, 1)
    depth: int = 100
    #: None means the index's or Plait's default model.
    model: str | None = None

    def __post_init__(self) -> None:
        self._validate_depth()
        if self.model is not None:
            self._validate_string("model")

    @property
    def opens_resources(self) -> bool:
        return self.model is not None

    def get_input_lengths(self, length: int) -> Sequence[int]:
        return [max(length, self.depth)]

    def compute_ranking(self, context: StageContext, inputs: Sequence[Ranking], length: int) -> StageResult:
        [input_ranking] = inputs
        if not input_ranking:
            return StageResult([])
        ranking, best_spans = self.rerank_candidates(context, input_ranking[: self.depth])
        unscored_ids = (id for id, _ in input_ranking[self.depth :])
        return StageResult(append_unscored(ranking, unscored_ids), best_spans)

    @abstractmethod
    def rerank_candidates(self, context: StageContext, candidates: Ranking) -> StageResult:
        """Return `candidates`, of which there is at least one, in the model's order."""


def is_number(value: object) -> bool:
    """Return whether `value` is an int other than a bool, or a finite float."""
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool)


def _normalize_option(value: Any) -> Any:
    """Return a hashable value whose `repr` is a literal, which that of a path or NumPy scalar is not."""
    if isinstance(value, list | tuple):
        return tuple(map(_normalize_option, value))
    if isinstance(value, Mapping):
        return OptionMapping(sorted((str(key), _normalize_option(item)) for key, item in value.items()))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if hasattr(value, "item") else value


def _format_option_value(value: object) -> str:
    if isinstance(value, Mapping):
        items = (f"{_format_option_value(key)}: {_format_option_value(item)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_format_option_value, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
