"""Splitting on a document's structure."""

import base64
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import plait
from plait.formats.readers.markdown_blocks import infer_blocks, parse_markdown_blocks
from plait.ingest.chunking import split_document_words
from plait.ingest.embedding import split_documents
from plait.types import Block, Document
from plait.utils.outline import Outline

SENTENCE = "The crew inspects every fitting and writes the result in the logbook. "
PAYLOAD = base64.b64encode(random.Random(0).randbytes(3000)).decode()
IMAGE = f"![chart](data:image/png;base64,{PAYLOAD})"
HEADER = "| Part | Torque |\n|---|---|\n"
PIECES = [
    *("# Pump\n", "## Seals and `O-rings` {#seals}\n", "Valves\n===\n", "### " + "long " * 40 + "\n"),
    *(
        SENTENCE,
        SENTENCE * 6,
        "Run this:",
        "x" * 150,
        "雨。",
        "👩‍👧",
        "\x00",
        " ",
        "\n",
        "\n\n",
        "\r\n",
        "\r",
    ),
    *("```\n", "pump --start\n", "    indented\n", "- item\n", "  - nested\n", "1. step\n", "> quote\n"),
    *(HEADER, "| bolt | 3 Nm |\n", "| nut | 5 Nm |\n" * 9, "![a](data:image/png;base64,QUJD)", "---\n"),
]
markdown_texts = st.lists(st.sampled_from(PIECES), max_size=60).map("".join)


@pytest.fixture(scope="module")
def encoder():
    return plait.Encoder()


def create_document(text, title=""):
    return Document("a", text, title, blocks=parse_markdown_blocks(text))


def split_markdown(text, max_words):
    document = create_document(text)
    outline = Outline(text, document.blocks)
    return [outline.get_passage_text(*span) for span in split_document_words(document, max_words)]


def assert_spans_cover_text(spans, text):
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    assert all(end == start for (_, end), (start, _) in pairwise(spans))
    assert all(start < end for start, end in spans) or not text


@given(markdown_texts | st.text())
def test_parse_markdown_blocks_for_any_text_is_ordered_with_distinct_anchors(text):
    blocks = parse_markdown_blocks(text)
    assert all(0 <= block.start <= block.end <= len(text) for block in blocks)
    assert all(first.start <= second.start for first, second in pairwise(blocks))
    anchors = [block.anchor for block in blocks if block.type == "heading" and block.anchor != "seals"]
    assert len(anchors) == len(set(anchors))


def test_parse_markdown_blocks_with_headings_returns_github_anchors():
    text = (
        "---\ntitle: Manual\n---\n# The `pump()` &amp; *you*\r\n```\n# comment\n```\nUse\n---\n"
        '## Use\n## Use 1\n## Größe {#size}\n### <a name="old"></a> New [name](x.md)\n'
    )
    headings = [block for block in parse_markdown_blocks(text) if block.type == "heading"]
    assert [(block.number, block.label, block.anchor) for block in headings] == [
        (1, "The pump() & you", "the-pump--you"),
        (2, "Use", "use"),
        (2, "Use", "use-1"),
        (2, "Use 1", "use-1-1"),
        (2, "Größe", "size"),
        (3, "New name", "old"),
    ]
    assert text[headings[1].start : headings[1].end] == "Use\n---"


@pytest.mark.parametrize(
    "text",
    [SENTENCE, "Steps:\n- one\n- two\n\n    indented", "set -e\n# a comment\nmake", "#1 of\n#tags | more"],
)
def test_infer_blocks_for_plain_text_is_empty(text):
    assert infer_blocks(text) == []


@given(markdown_texts, st.integers(1, 60))
def test_split_document_words_for_any_markdown_covers_text_within_limit(text, max_words):
    document = create_document(text)
    spans, outline = split_document_words(document, max_words), Outline(text, document.blocks)
    assert_spans_cover_text(spans, text)
    assert all(len(outline.get_readable_text(*span).split()) <= max_words for span in spans)


@given(text=markdown_texts, title=st.sampled_from(["", "Manual", "long title " * 40]))
def test_split_documents_for_any_markdown_embeds_each_token_within_limit(encoder, text, title):
    document = create_document(text, title)
    [passages] = split_documents([document], encoder, 48)
    assert_spans_cover_text(passages.spans, text)
    assert all(len(model_input.ids) <= 48 for model_input in passages.inputs)
    readable_text = Outline(text, document.blocks).get_readable_text(0, len(text))
    [expected_ids] = encoder.tokenizer.tokenize_to_ids([readable_text])
    actual_ids = (id for model_input in passages.inputs for id in model_input.ids)
    assert all(id in actual_ids for id in expected_ids)  # A subsequence, because each input has a prefix.


def test_split_with_sections_that_fit_together_separates_them():
    first, second = f"# Pump\n\n## Priming\n\n{SENTENCE * 2}", f"## Draining\n\n{SENTENCE}"
    assert split_markdown(f"{first}\n\n{second}", 180) == [first.strip(), second.strip()]
    assert len(split_markdown("# Pump\nRed.\n# Valve\nBlue.", 180)) == 1


def test_split_with_long_section_keeps_heading_with_its_text():
    passages = split_markdown(f"{SENTENCE * 4}\n\n## Descaling\n\n{SENTENCE * 18}", 100)
    assert passages[0] == (SENTENCE * 4).strip()
    assert passages[1].startswith(f"## Descaling\n\n{SENTENCE * 7}")


@pytest.mark.parametrize(
    "block", ["```\n" + "pump --start now\n\n" * 8 + "```", "- open the valve\n" * 7 + "- wait"]
)
@pytest.mark.parametrize("sentence_count", range(2, 9))
def test_split_with_block_keeps_it_whole_after_its_introduction(block, sentence_count):
    introduced = f"To restart it, do this:\n\n{block}"
    passages = split_markdown(f"# Pump\n\n{SENTENCE * sentence_count}{introduced}\n\n{SENTENCE * 3}", 50)
    assert any(introduced in passage for passage in passages)


def test_split_with_long_code_block_splits_between_lines():
    line = "    pump.start(speed=3). Then wait\n"
    passages = split_markdown(f"Run this:\n\n```\n{line * 40}```", 50)
    assert passages[0].startswith(f"Run this:\n\n```\n{line}")
    assert sum(passage.count(line.strip()) for passage in passages) == 40


def test_split_documents_with_long_table_repeats_header(encoder):
    rows = [f"| bolt {number} | {3 * number} Nm |" for number in range(120)]
    document = create_document("## Torques\n\n" + HEADER + "\n".join(rows), "Manual")
    [passages] = split_documents([document], encoder, 128)
    texts = [model_input.texts[0] for model_input in passages.inputs]
    assert len(texts) > 3
    assert all(text.startswith(f"Manual > Torques {HEADER}| bolt") for text in texts[1:])
    assert all(sum(row in text for text in texts) == 1 for row in rows)
    assert [model_input.ids for model_input in encoder.tokenizer.encode_texts(texts)] == [
        model_input.ids for model_input in passages.inputs
    ]


def test_split_documents_with_base64_image_omits_it(encoder):
    document = create_document(f"Revenue rose.\n\n{IMAGE}\n\nCosts fell.")
    [passages] = split_documents([document], encoder, 256)
    assert [model_input.texts for model_input in passages.inputs] == [
        ("Revenue rose.\n\n![chart]( )\n\nCosts fell.",)
    ]
    assert len(passages.inputs[0].ids) < 20


def test_split_with_pages_starts_passage_on_each_page():
    blocks = [Block("page", 0, 10, 1), Block("page", 12, 12, 2), Block("page", 12, 22, 3)]
    document = Document("a", "First page\n\nThird page", blocks=blocks)
    spans = split_document_words(document, 180)
    assert [Outline(document.text, blocks).get_page(*span) for span in spans] == [1, 3]


def test_split_with_many_short_sections_stays_within_passage_limit():
    text = "## Term\nIts meaning.\n" * 12_000
    blocks = [Block("heading", start, start + 7, 2, "Term") for start in range(0, len(text), 21)]
    assert len(split_document_words(Document("a", text, blocks=blocks), 180)) <= 3000
