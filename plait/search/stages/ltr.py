"""Learning to rank: gradient-boosted trees over the results of a pipeline's stages, and metadata fields."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import orjson

from plait.errors import InputError, format_option
from plait.search.numeric_fields import read_field_values
from plait.search.ranking import Ranking, sort_by_score
from plait.search.stages.base import RerankStage, Stage, StageContext, StageResult
from plait.types import FilePath
from plait.utils.atomic_write import open_atomic_writer
from plait.utils.lazy_import import import_fork_safely

#: Format 2 adds `fields`. A model without them is written as format 1, which earlier releases read.
_FORMAT_VERSIONS = (1, 2)
#: A model is trained on this many hits per query, and scores are normalized over this many of each ranking.
TRAINING_DEPTH = 100
#: Trees produce many equal scores. Adding this weight times 1 / rank keeps such hits in their input order.
_TIE_BREAK_WEIGHT = 1e-3


@dataclass(frozen=True)
class LtrModel:
    """A trained model. The field names are keys of its JSON file."""

    #: The expressions of the stages that supply the features, in post-order. The last is the input pipeline.
    stages: list[str]
    objective: str
    #: In LightGBM's text format.
    trees: str
    #: The numeric and date fields whose values follow the stages' features.
    fields: tuple[str, ...] = ()

    def write_file(self, path: FilePath) -> None:
        """Write the model atomically, with a checksum of its trees."""
        content = {"format": 2 if self.fields else 1, "sha256": _compute_checksum(self.trees), **asdict(self)}
        with open_atomic_writer(path) as stream:
            stream.write(orjson.dumps(content, option=orjson.OPT_INDENT_2).decode())

    @classmethod
    def from_file(cls, path: FilePath) -> LtrModel:
        """Return the model in `path`, which is cached until the file changes.

        Raises:
            InputError: The file is unreadable or corrupt.
        """
        try:
            return _load_model(Path(path).absolute(), Path(path).stat().st_mtime_ns)
        except OSError as error:
            raise InputError(f"ltr cannot read {path}: {error.strerror}; check the path.") from None
        except ValueError, KeyError, TypeError, AttributeError:
            raise InputError(f"{path} is not a valid ltr model; {_format_training_advice()}.") from None

    def rank_documents(self, ids: Sequence[str], features: np.ndarray) -> Ranking:
        """Rank `ids`, given in their input order, by their rows of `features`."""
        tie_breaks = _TIE_BREAK_WEIGHT / np.arange(1, len(ids) + 1)
        return sort_by_score(
            zip(ids, self._booster.predict(features, num_threads=1) + tie_breaks, strict=True)
        )

    @cached_property
    def _booster(self) -> Any:
        return import_fork_safely("lightgbm").Booster(model_str=self.trees)


@dataclass(frozen=True, kw_only=True, repr=False)
class Ltr(RerankStage):
    """Reranks with the `LtrModel` in the file `model`."""

    name: ClassVar[str] = "ltr"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is None:
            raise InputError(
                f'ltr requires the option model, as in model="ltr.json"; {_format_training_advice()}.'
            )

    def get_input_lengths(self, length: int) -> Sequence[int]:
        return [max(length, self.depth, TRAINING_DEPTH)]

    def rerank_candidates(self, context: StageContext, candidates: Ranking) -> StageResult:
        model, [pipeline] = LtrModel.from_file(str(self.model)), self.inputs
        if model.stages != list_stage_expressions(pipeline):
            raise InputError(
                f"{self.model} was trained on {model.stages[-1]}, not {pipeline}; "
                "use that input, or train another model."
            )
        ids = [id for id, _ in candidates]
        features = extract_features(context, pipeline, ids)
        field_features = extract_field_features(context, pipeline, ids, model.fields)
        return StageResult(model.rank_documents(ids, np.hstack([features, field_features])))


def list_stage_expressions(pipeline: Stage) -> list[str]:
    """Return the value of `LtrModel.stages` for a model whose input is `pipeline`."""
    return [stage.expression for stage in pipeline.walk()]


def extract_features(context: StageContext, pipeline: Stage, ids: Sequence[str]) -> np.ndarray:
    """Return one row of features for each document. Every feature increases with estimated relevance.

    Each stage contributes its score, normalized score and reciprocal rank, or NaN if it did not rank the
    document. The last feature is the sum of the normalized scores, which trees would learn only slowly.
    """
    stage_features = []
    for ranking in _iter_rankings(context, pipeline, max(len(ids), TRAINING_DEPTH)):
        scores = [score for _, score in ranking[:TRAINING_DEPTH]] or [0.0]
        min_score, score_range = scores[-1], (scores[0] - scores[-1]) or 1.0
        rows = {
            id: (score, (score - min_score) / score_range, 1 / rank)
            for rank, (id, score) in enumerate(ranking, 1)
        }
        stage_features.append(np.array([rows.get(id, (np.nan,) * 3) for id in ids]).reshape(-1, 3))
    normalized_sum = np.nansum([features[:, 1] for features in stage_features], axis=0)
    return np.column_stack([*stage_features, normalized_sum])


def extract_field_features(
    context: StageContext, pipeline: Stage, ids: Sequence[str], fields: Sequence[str]
) -> np.ndarray:
    """Return a row for each document with its value of each of `fields`, or NaN where it has none.

    Raises:
        InputError: A field is unknown, or has neither numbers nor dates.
    """
    if not fields:
        return np.empty((len(ids), 0))
    documents = context.get_documents(ids, pipeline)
    return np.column_stack(
        [read_field_values(context.generation, field, ids, documents).values for field in fields]
    )


def _iter_rankings(context: StageContext, stage: Stage, length: int) -> Iterator[Ranking]:
    """Yield each stage's ranking at a fixed length, so that features do not depend on what is cached."""
    for input_stage, input_length in stage.iter_inputs(length):
        yield from _iter_rankings(context, input_stage, input_length)
    yield context.get_ranking(stage, length)


@lru_cache(maxsize=4)
def _load_model(path: Path, mtime_ns: int) -> LtrModel:
    content = orjson.loads(path.read_bytes())
    fields = tuple(map(str, content.get("fields", ())))
    model = LtrModel(list(content["stages"]), content["objective"], content["trees"], fields)
    # LightGBM can abort the process on corrupt trees, so the checksum is verified first.
    is_intact = content["sha256"] == _compute_checksum(model.trees)
    if content["format"] not in _FORMAT_VERSIONS or not is_intact or not model.stages:
        raise ValueError(path)
    return model


def _compute_checksum(trees: str) -> str:
    return hashlib.sha256(trees.encode()).hexdigest()


def _format_training_advice() -> str:
    return f"train one with {format_option('plait.tune(ltr=...)', 'plait tune --ltr')}"
