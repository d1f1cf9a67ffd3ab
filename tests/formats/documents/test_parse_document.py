"""What holds for every format."""

import json
import sys
from contextlib import suppress
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.document_files import WRITERS_BY_SUFFIX, Section
from plait.formats import Columns
from plait.formats.readers import documents
from plait.formats.readers.base import Row
from plait.formats.readers.documents import DOCUMENT_FORMAT_BY_SUFFIX, InvalidDocumentError, parse_document
from plait.formats.schema.document_builder import DocumentBuilder

from .helpers import list_headings, parse_text

fast_settings = settings(derandomize=True, database=None, deadline=None, max_examples=150)

MARKUP_FRAGMENTS = {
    "html": [
        f"<{slash}{tag}>"
        for tag in "p ul li table tr td th pre h2 sup dl dt dd b br div".split()  # noqa: SIM905
        for slash in ("", "/")
    ],
    "rst": ["\n", "\n\n", "   ", "- ", "=====", "::", ".. note:: ", ":a: ", "| ", "*", "`", "1. "],
    "markdown": ["\n", "\n\n", "---\n", "+++\n", "a: ", "# ", "```", "- ", "|", "[", "&a ", "*a"],
}


@cache
def build_file(suffix):
    return WRITERS_BY_SUFFIX[suffix]([Section("Seals", "Oil them monthly."), Section("Tools", "Use a rag.")])


def assert_valid_structure(document):
    starts = [block.start for block in document.blocks]
    assert starts == sorted(starts)
    assert all(0 <= block.start < block.end <= len(document.text) for block in document.blocks)
    json.dumps(document.metadata, allow_nan=False)


@pytest.mark.parametrize("suffix", WRITERS_BY_SUFFIX)
def test_parse_document_each_format_has_the_text_and_headings(suffix):
    document = parse_document(build_file(suffix), DOCUMENT_FORMAT_BY_SUFFIX[suffix])
    assert [label for _, label, _ in list_headings(document)] == ["Seals", "Tools"]
    assert all(text in document.text for text in ("Oil them monthly.", "process(item)", "option 3"))
    assert_valid_structure(document)


@pytest.mark.parametrize("suffix", WRITERS_BY_SUFFIX)
@settings(fast_settings, max_examples=20)
@given(position=st.floats(0, 1), replacement=st.binary(max_size=4), is_truncated=st.booleans())
def test_parse_document_damaged_file_is_read_or_rejected(suffix, position, replacement, is_truncated):
    content = build_file(suffix)
    offset = int(position * len(content))
    damaged = content[:offset] + replacement + (b"" if is_truncated else content[offset + len(replacement) :])
    with suppress(InvalidDocumentError):
        assert_valid_structure(parse_document(damaged, DOCUMENT_FORMAT_BY_SUFFIX[suffix]))


@pytest.mark.parametrize("format", MARKUP_FRAGMENTS)
@fast_settings
@given(data=st.data())
def test_parse_document_arbitrary_markup_has_valid_blocks(format, data):
    fragments = data.draw(st.lists(st.sampled_from([*MARKUP_FRAGMENTS[format], *["word"] * 6]), max_size=30))
    document = parse_text("".join(fragments), format)
    assert_valid_structure(document)
    if format == "html":
        assert document.text.count("word") == fragments.count("word")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_parse_document_byte_order_mark_selects_the_encoding(encoding):
    assert parse_document("café\r\nau lait\r".encode(encoding), "text").text == "café\nau lait"


@pytest.mark.parametrize(
    ("content", "format", "encoding", "message"),
    [
        (b"a\ncaf\xe9", "text", None, "not valid UTF-8 on line 2.*encoding"),
        (b"<p>caf\xe9", "html", None, "not valid UTF-8"),
        ("text".encode("utf-16-le"), "markdown", None, "not UTF-8 text"),
        (b"text", "rst", "unknown", "'unknown' is unknown"),
        (b"{}", "notebook", None, "not a Jupyter notebook"),
        (b"<html>", "pdf", None, "damaged or is not in the pdf format"),
        (b"text", "docx", None, "damaged or is not in the docx format"),
    ],
)
def test_parse_document_invalid_content_names_the_reason(content, format, encoding, message):
    with pytest.raises(InvalidDocumentError, match=message):
        parse_document(content, format, encoding=encoding)


@pytest.mark.parametrize(
    ("format", "library", "extra"),
    [("pdf", "pypdfium2", "pdf"), ("docx", "docx", "office"), ("pptx", "pptx", "office")],
)
def test_parse_document_missing_extra_gives_its_install_command(format, library, extra, monkeypatch):
    monkeypatch.delitem(sys.modules, f"{documents.__name__}.{format}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InvalidDocumentError, match=rf'pip install ".\[{extra}\]"'):
        parse_document(b"", format)


def test_to_fields_front_matter_never_displaces_a_column():
    parsed = parse_text("---\nid: x\ntext: y\ncontent: z\nvector: [1]\nurl: a\n---\n# Pump", "markdown")
    record = DocumentBuilder(Columns()).build_record(Row("care.md", parsed.to_fields("care.md", url="b")))
    document = record.document
    assert (document.id, document.title, document.text, document.vector) == (
        "care.md",
        "Pump",
        "# Pump",
        None,
    )
    assert document.metadata == {"id": "x", "text": "y", "content": "z", "vector": [1], "url": "b"}
    assert list_headings(document) == [(1, "Pump", "pump")]
