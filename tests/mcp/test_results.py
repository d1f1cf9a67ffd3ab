from hypothesis import given
from hypothesis import strategies as st

from plait.mcp import limits
from plait.mcp.results import create_document_page
from plait.types import Document

DOCUMENT = Document("a", "".join(f"{number}é🫖" for number in range(9000)))


@given(
    start=st.integers(0, len(DOCUMENT.text) - 1),
    length=st.integers(1, 100_000),
    context=st.integers(0, limits.MAX_CONTEXT_CHARACTERS),
)
def test_create_document_page_any_range_is_bounded_and_includes_start(start, length, context):
    page = create_document_page(DOCUMENT, start, start + length, context)
    assert page["text"] == DOCUMENT.text[page["start"] : page["end"]]
    assert len(page["text"]) <= limits.MAX_PAGE_CHARACTERS
    assert page["start"] <= start < page["end"]
    assert page.get("next_start", len(DOCUMENT.text)) == page["end"]


def test_create_document_page_empty_text_returns_one_empty_page():
    # The passage of a document without text has equal offsets.
    page = create_document_page(Document("a", "", title="Title"), 0, 0, 0)
    assert page == {"id": "a", "title": "Title", "text": "", "start": 0, "end": 0, "total_characters": 0}
