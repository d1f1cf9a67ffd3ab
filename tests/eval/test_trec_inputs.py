import pytest

import plait
from plait.errors import InputError
from plait.types import Query

TOPICS = "<top>\n<num> Number: 051\n<title> fog\n<desc> Description:\nrain\n</top>\n"
TEXTS = {"1": "low fog", "2": "fog and more fog", "3": "rain", "4": "fog"}


@pytest.mark.parametrize("judged_id", ["51", "051"])
@pytest.mark.parametrize(("query_field", "expected"), [(None, 1), ("description", 0)])
def test_evaluate_topics_match_either_spelling_of_number(tmp_path, judged_id, query_field, expected):
    (path := tmp_path / "topics.txt").write_text(TOPICS)
    systems = {"echo": lambda query, k: [query]}
    report = plait.evaluate(
        None, path, {judged_id: {"fog": 1}}, systems, measures="RR", query_field=query_field
    )
    assert report.systems["echo"].values == {"RR": {judged_id: expected}}


def test_runfile_candidate_list_is_ordered_by_bm25_not_by_line(create_index, tmp_path):
    index = create_index()
    index.ingest([{"id": id, "text": text, "n": int(id)} for id, text in TEXTS.items()], lexical_only=True)
    (path := tmp_path / "top1000.dev").write_text("".join(f"7\t{id}\tlow fog\t{TEXTS[id]}\n" for id in "321"))
    pipeline, query = f'runfile("{path}")', Query("low fog", "7")
    assert [hit.id for hit in index.search(query, pipeline)] == ["1", "2", "3"]
    assert [hit.id for hit in index.search(query, pipeline, filter={"n": {"gte": 2}})] == ["2", "3"]
    report = plait.evaluate(index, path, {"7": {"1": 1}}, [pipeline, f"rerank({pipeline})"], measures="R@3")
    assert [means["R@3"] for means in report.means.values()] == [1, 1]
    assert ["order of bm25" in warning for warning in report.warnings] == [True]
    with pytest.raises(InputError, match="unordered candidate list"):
        plait.evaluate(None, None, {"7": {"1": 1}}, [path])
