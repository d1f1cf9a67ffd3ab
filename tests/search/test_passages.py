"""Which passage of a long document a hit shows."""

import pytest

import plait
from tests.support.fake_models import HashEncoder

FILLER = "The committee met and approved the minutes. " * 60
TEXT = f"Rain rain rain. {FILLER}Rain is condensed vapor. {FILLER}"


class KeywordReranker:
    identity = "keyword"

    def score(self, query, texts):
        return [float("vapor" in text) for text in texts]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    index = plait.Index(dir=tmp_path_factory.mktemp("index"), model=HashEncoder(), reranker=KeywordReranker())
    index.ingest([{"id": "long", "text": TEXT}])
    return index


def test_passage_without_reranker_is_best_lexical_match(index):
    [hit] = index.search("rain", "bm25")
    assert hit.passage.startswith("Rain rain rain.")
    assert "vapor" not in hit.passage


@pytest.mark.parametrize("pipeline", ["rerank(bm25)", "rrf(rerank(bm25), dense)", "rerank(rerank(bm25))"])
def test_passage_with_reranker_at_any_stage_is_its_highest_scored(index, pipeline):
    [hit] = index.search("rain", pipeline)
    assert "vapor" in hit.passage
    assert "Rain rain" not in hit.passage
