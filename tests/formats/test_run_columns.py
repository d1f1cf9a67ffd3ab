import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plait.errors import InputError
from plait.formats import open_corpus, read_qrels, read_queries, read_run
from plait.formats.runs import stream_run
from plait.search.ranking import sort_by_score
from plait.types import Query

CANDIDATES = (
    '7\t12\twhat is fog\t"Fog" is low cloud.\n9\t12\train\tFog is low.\n7\t3\twhat is fog\tMist, too.\n'
)


def read_order(path):
    run = read_run(path)
    assert dict(stream_run(path)) == run
    return {query_id: [id for id, _ in sort_by_score(scores.items())] for query_id, scores in run.items()}


@pytest.mark.parametrize("separator", ["\t", " ", ",", ";"])
@pytest.mark.parametrize(
    "content",
    [
        "1 b 8525|1 c 8050|1 a 7012",
        "1 b 9|1 c 4|1 a 0",
        "1 b 0.9|1 c 0.5|1 a -2",
        "1 c 0.5|1 b 0.9|1 a -2",
        "1 b 0|1 c 1|1 a 2",
        "1 b 1|1 c 4|1 a 9",
        "1 b 101|1 c 102|1 a 103",
        "1 a 3|1 b 1|1 c 2",
        "1 b 1 25.5|1 c 2 20.1|1 a 3 7",
        "1 a 3 7|1 b 1 25|1 c 2 20",
        "1 b 1 3|1 c 2 2|1 a 3 1",
        "1 b 25 1|1 c 20 2|1 a 7 3",
        "1 b 1 0.1|1 c 2 0.4|1 a 3 0.9",
        "qid docid score|1 a 1|1 c 2|1 b 3",
        "qid docid rank|1 a 3|1 c 2|1 b 1",
    ],
)
def test_read_run_short_layouts_return_same_order(write_file, content, separator):
    path = write_file("run", content.replace("|", "\n").replace(" ", separator))
    assert read_order(path) == {"1": ["b", "c", "a"]}


def test_read_run_four_columns_keep_scores(write_file):
    assert read_run(write_file("r.tsv", "1\td9\t1\t25.5\n1\td7\t2\t20\n")) == {"1": {"d9": 25.5, "d7": 20}}


def test_read_run_scores_after_many_single_hit_queries_are_scores(write_file):
    lines = [f"q{number} a 1" for number in range(50_000)]
    assert read_order(write_file("run", "\n".join([*lines, "z a 80", "z b 7"])))["z"] == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 a 3|1 b 2|1 c 1", "counts down.*`qid docid score`"),
        ("1 a 70|1 b 85|1 c 80", "unsorted integers"),
        ("1 a 0.1|1 b 0.4", "scores or distances"),
        ("1 0 17 1|2 0 18 1", "as in judgments"),
        ("1 a 0.5 0.2", "no column has integer ranks"),
        ("1 a 1 2.5|1 b 2", ":2: expected `qid docid rank score`"),
        ("1 a 1 2.5|1 b 2 NaN", ":2: the score 'NaN'"),
        ("1 a|1 b 2|1 c 3", ":1: expected `qid docid rank`"),
        ("1 a 1|1 b x", ":2: the rank 'x'"),
    ],
)
def test_read_run_ambiguous_or_invalid_columns_raise_with_cause(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_run(write_file("run", content.replace("|", "\n")))


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    score_sets=st.lists(st.sets(st.integers(10, 10_000), min_size=1, max_size=6), min_size=1, max_size=4),
    template=st.sampled_from(["{rank}", "{score}", "{rank} {score}", "{score} {rank}", "{rank} {score}.5"]),
    first_rank=st.integers(0, 1),
)
def test_read_run_generated_runs_keep_their_order(write_file, score_sets, template, first_rank):
    lines, expected = [], {}
    for query_id, scores in enumerate(score_sets):
        for rank, score in enumerate(sorted(scores, reverse=True), first_rank):
            lines.append(f"{query_id} d{score} " + template.format(rank=rank, score=score))
            expected.setdefault(str(query_id), []).append(f"d{score}")
    assert read_order(write_file("run", "\n".join(lines))) == expected


@pytest.mark.parametrize("header", ["", "qid\tpid\tquery\tpassage\n"])
def test_readers_candidate_list_returns_ids_and_queries_but_no_ranking(write_file, header):
    path = write_file("top1000.dev", header + CANDIDATES)
    assert read_run(path) == {"7": {"12": 0, "3": 0}, "9": {"12": 0}}
    assert read_queries(path) == [Query("what is fog", "7"), Query("rain", "9")]
    for source in (path, read_run(path)):
        with pytest.raises(InputError, match="unordered candidate list"):
            list(stream_run(source))


def test_readers_candidate_list_is_neither_judgments_nor_corpus(write_file):
    path = write_file("top1000.dev", CANDIDATES)
    with pytest.raises(InputError, match=r"candidate list.*not judgments"):
        read_qrels(path)
    with pytest.raises(InputError, match=r"candidate list.*not a corpus"):
        open_corpus(path)


def test_read_run_truncated_candidate_line_raises_with_location(write_file):
    with pytest.raises(InputError, match=":4: expected the tab-separated columns"):
        read_run(write_file("top1000.dev", CANDIDATES + "7\t4"))


def test_read_run_table_with_unknown_score_column_is_not_a_candidate_list():
    with pytest.raises(InputError, match="no column is named score or rank"):
        read_run(pd.DataFrame({"qid": [1], "pid": [2], "passage": ["a"], "similarity": [0.5]}))
