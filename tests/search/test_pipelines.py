import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from plait.errors import InputError
from plait.search.pipelines import (
    bm25,
    colbert,
    default,
    dense,
    dsl,
    interpolate,
    parse,
    ql,
    rerank,
    rm3,
    rrf,
    runfile,
    tfidf,
)

depths = st.integers(1, 10_000)
names = st.text(min_size=1, max_size=12)
leaves = st.one_of(
    st.sampled_from([bm25, dense, ql, tfidf, default, rm3(bm25), rm3(ql, terms=5)]),
    st.builds(bm25, depth=depths, title=st.floats(0, 10)),
    st.builds(runfile, names),
    st.builds(dsl, names, index=names),
)
pipelines = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.builds(rrf, inner, inner, k=st.integers(0, 100), weights=st.tuples(*[st.floats(0.1, 9)] * 2)),
        st.builds(interpolate, inner, inner, alpha=st.floats(0, 1)),
        st.builds(rerank, inner, depth=depths),
        st.builds(colbert, inner),
    ),
    max_leaves=5,
)


@given(pipelines)
def test_parse_printed_pipeline_round_trips(pipeline):
    assert parse(str(pipeline)) == pipeline
    assert hash(parse(str(pipeline))) == hash(pipeline)


@given(st.lists(st.sampled_from([*"()[],=-.\"'1 \\\0", "bm25", "rrf", "rerank", "depth", "weights", "None"])))
@example(["rrf(", "bm25", ",", "weights", "=", "[1]", ")"])
@example(["rerank(", "bm25", ",", "depth", "=", "1", ")"])
def test_parse_any_text_round_trips_or_raises_input_error(tokens):
    try:
        stage = parse("".join(tokens))
    except InputError:
        return
    assert parse(str(stage)) == stage


def test_expression_equivalent_inputs_is_canonical():
    assert str(parse(" RRF( bm25(), dense , k=60 ) ")) == "rrf(bm25, dense)"
    assert str(rerank(bm25, depth=np.int64(30))) == "rerank(bm25, depth=30)"
    assert parse("bm25(expansions=false)") == parse("bm25(expansions=False)") == bm25(expansions=0)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("bm26", "no stage 'bm26'"),
        ("rrf(bm25, dense", "Cannot read"),
        ("rerank()", "inputs of rerank must be 1, got 0"),
        ("rerank(bm25, 50)", "options by name"),
        ("rerank(bm25, dept=5)", "no option 'dept'"),
        ("rerank(bm25, depth=0)", "depth of rerank .* got 0"),
        ("rerank(bm25, depth=1.5)", "integer .* got 1.5"),
        ("rerank(bm25, depth=5, depth=6)", "twice"),
        ("rrf(bm25, dense, weights=[1])", "weights .* 2 numbers"),
        ("rrf(bm25, dense, weights=[1, -1])", "weights .* from 0"),
        ("rrf(bm25, dense, weights=[0, 0])", "weights .* all be 0"),
        ("interpolate(bm25, dense, alpha=1e999)", "from 0 to 1"),
        ("bm25(cls=1)", "no option 'cls'"),
        (f"bm25(depth={'9' * 400}+1j)", "must be a number"),
        ("rm3(dense)", "lexical"),
        ("runfile", "option file"),
        ("bm25 + dense", "stage name at character 1"),
        ("bm25(depth=len('ab'))", "must be a number"),
        ("rrf(" * 40 + "bm25" + ")" * 40, "41 stages"),
        ("(" * 1500 + "bm25" + ")" * 1500, "Cannot read"),
    ],
    ids=lambda value: value[:40],
)
def test_parse_invalid_expression_raises_input_error(expression, message):
    with pytest.raises(InputError, match=message):
        parse(expression)


def test_parse_function_call_does_not_execute_it(tmp_path):
    with pytest.raises(InputError):
        parse(f"bm25(depth=open({str(tmp_path / 'created')!r}, 'w'))")
    assert not (tmp_path / "created").exists()
