import pytest
from langchain_tests.integration_tests import RetrieversIntegrationTests

import plait
from plait.langchain import PlaitRetriever

TEXTS = ["Rain falls from clouds.", "Snow is frozen.", "Wind moves air.", "Fog is a low cloud."]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    index = plait.Index(dir=tmp_path_factory.mktemp("langchain"))
    index.ingest({"id": str(number), "text": text, "n": number} for number, text in enumerate(TEXTS))
    return index


class TestStandardRetriever(RetrieversIntegrationTests):
    retriever_constructor = PlaitRetriever
    retriever_query_example = "what causes rain"

    @pytest.fixture(autouse=True)
    def _set_index(self, index):
        self.index = index

    @property
    def retriever_constructor_params(self):
        return {"index": self.index}


def test_invoke_filter_argument_overrides_retriever_filter(index):
    retriever = PlaitRetriever(index=index, pipeline=plait.pipelines.bm25, filter={"n": 0})
    assert [(document.id, document.page_content) for document in retriever.invoke("cloud")] == [
        ("0", TEXTS[0])
    ]
    assert [document.metadata["n"] for document in retriever.invoke("cloud", filter={"n": 3})] == [3]
