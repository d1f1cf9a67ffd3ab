"""The stage constructors, and the parser of pipeline expressions.

from plait.search.pipelines import bm25, dense, parse, rerank, rrf

assert rerank(rrf(bm25, dense), depth=50) == parse("rerank(rrf(bm25, dense), depth=50)")
"""

import ast
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

from plait.backends.settings import Settings
from plait.errors import InputError
from plait.models.registry import ModelRegistry
from plait.search.ranking import Ranking
from plait.search.stages.base import Stage, StageContext, StageResult
from plait.search.stages.boost import Boost
from plait.search.stages.colbert import Colbert
from plait.search.stages.cross_encoder import Rerank
from plait.search.stages.dense import Dense
from plait.search.stages.exact_first import ExactFirst, add_exact_first, remove_exact_first
from plait.search.stages.fusion import Interpolate, Rrf
from plait.search.stages.lexical import Bm25, QueryLikelihood, TfIdf
from plait.search.stages.ltr import Ltr
from plait.search.stages.query_dsl import QueryDsl
from plait.search.stages.rm3 import Rm3
from plait.search.stages.run_file import RunFile

_MAX_EXPRESSION_CHARACTERS = 4000
_MAX_STAGE_COUNT = 32


@dataclass(frozen=True, kw_only=True, repr=False)
class Default(Stage):
    """A placeholder for the index's default pipeline, which `resolve_pipeline` replaces."""

    name: ClassVar[str] = "default"

    def compute_ranking(self, context: StageContext, inputs: Sequence[Ranking], length: int) -> StageResult:
        pipeline = resolve_pipeline(self, context.generation.settings, context.models)
        return StageResult(context.get_ranking(pipeline, length))


#: The stage classes by their name in an expression.
STAGES: dict[str, type[Stage]] = {
    stage_class.name: stage_class
    for stage_class in (
        Bm25,
        Dense,
        QueryLikelihood,
        TfIdf,
        Rm3,
        RunFile,
        QueryDsl,
        Rrf,
        Interpolate,
        Rerank,
        Colbert,
        Ltr,
        Boost,
        ExactFirst,
        Default,
    )
}

bm25 = Bm25()
dense = Dense()
ql = QueryLikelihood()
tfidf = TfIdf()
default = Default()
rm3 = Rm3.from_arguments
runfile = RunFile.from_arguments
dsl = QueryDsl.from_arguments
rrf = Rrf.from_arguments
interpolate = Interpolate.from_arguments
rerank = Rerank.from_arguments
colbert = Colbert.from_arguments
ltr = Ltr.from_arguments
boost = Boost.from_arguments
exact_first = ExactFirst.from_arguments

#: docs/ranking.md explains how these options were selected.
_BUILTIN_DEFAULT = rerank(rrf(bm25, dense), blend=1, keep=20, characters=16_000)
#: The prefilter model was trained only on English MS MARCO, so it is not used with another reranker.
_BUILTIN_DEFAULT_WITHOUT_PREFILTER = rerank(rrf(bm25, dense), depth=40, blend=1)


def parse(pipeline: str | Stage) -> Stage:
    """Parse a pipeline expression. It is read as Python syntax, and never executed.

    Args:
        pipeline: An expression such as `"rrf(bm25, dense)"`, or a stage, which is returned unchanged.

    Returns:
        The pipeline's last stage, which holds the others as its inputs.

    Raises:
        InputError: The expression is malformed or too large, or a stage or option in it is invalid.
    """
    if isinstance(pipeline, Stage):
        return pipeline
    if not isinstance(pipeline, str):
        raise InputError(
            f'pipeline must be a stage or a string such as "rrf(bm25, dense)", got {ascii(pipeline)[:60]}.'
        )
    if len(pipeline) > _MAX_EXPRESSION_CHARACTERS:
        raise InputError(
            f"pipeline has {len(pipeline):,} characters; the maximum is {_MAX_EXPRESSION_CHARACTERS:,}."
        )
    return _parse_expression(pipeline)


def resolve_pipeline(pipeline: str | Stage, settings: Settings, models: ModelRegistry) -> Stage:
    """Return `pipeline` with `default` replaced by the saved default in `settings`, or the built-in one."""
    if not settings.embedding:
        builtin_default: Stage = bm25
    elif models.has_default_reranker:
        builtin_default = _BUILTIN_DEFAULT
    else:
        builtin_default = _BUILTIN_DEFAULT_WITHOUT_PREFILTER
    replacement = parse(settings.default_pipeline or add_exact_first(builtin_default, settings))
    return replace_default(parse(pipeline), replacement)


@lru_cache(maxsize=256)
def replace_default(pipeline: Stage, replacement: Stage) -> Stage:
    """Return `pipeline` with `default` replaced by `replacement`.

    An `exact_first` that ends `replacement` moves to the end of the result, so that a stage such as
    `boost(default, ...)` cannot demote the exact match.
    """
    resolved = pipeline.replace_stage(default, remove_exact_first(replacement))
    if isinstance(replacement, ExactFirst) and resolved != pipeline:
        return exact_first(remove_exact_first(resolved))
    return resolved


@lru_cache(maxsize=256)
def _parse_expression(expression: str) -> Stage:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(expression.strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        location = f" at character {error.offset}" if isinstance(error, SyntaxError) and error.offset else ""
        raise InputError(
            f"Cannot read the pipeline {expression[:80]!r}{location}; write it like rrf(bm25, dense)."
        ) from None
    stage_count = sum(isinstance(node, ast.Name) and node.id.lower() in STAGES for node in ast.walk(tree))
    if stage_count > _MAX_STAGE_COUNT:
        raise InputError(f"pipeline has {stage_count} stages; the maximum is {_MAX_STAGE_COUNT}.")
    return _parse_stage(tree.body)


def _parse_stage(node: ast.expr) -> Stage:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    if not isinstance(call.func, ast.Name):
        raise InputError(
            f"Expected a stage name at character {node.col_offset + 1} of the pipeline; "
            f"the stages are {', '.join(STAGES)}."
        )
    if (name := call.func.id.lower()) not in STAGES:
        raise InputError(f"There is no stage {name!r}; the stages are {', '.join(STAGES)}.")
    arguments = [
        argument.value if isinstance(argument, ast.Constant) else _parse_stage(argument)
        for argument in call.args
    ]
    options: dict[str, object] = {}
    for keyword in call.keywords:
        if (option := str(keyword.arg)) in options:
            raise InputError(f"{name} has the option {option} twice.")
        options[option] = _parse_option_value(keyword)
    return STAGES[name].from_arguments(*arguments, **options)


def _parse_option_value(keyword: ast.keyword) -> object:
    if isinstance(keyword.value, ast.Name) and keyword.value.id in ("true", "false"):
        return keyword.value.id == "true"
    try:
        return ast.literal_eval(keyword.value)
    except ValueError, TypeError, OverflowError, RecursionError:
        raise InputError(
            f"The option {keyword.arg} must be a number, a string in quotes, a list, "
            'or a dict such as {"brand": 2}.'
        ) from None
