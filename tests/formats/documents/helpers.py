"""Parses documents into values that are concise to assert on."""

from plait.formats.readers.documents import parse_document


def parse_text(source, format):
    return parse_document(source.encode(), format)


def list_blocks(document, block_type):
    """Return the text of each block of `block_type`."""
    return [document.text[block.start : block.end] for block in document.blocks if block.type == block_type]


def list_headings(document):
    return [(block.number, block.label, block.anchor) for block in document.blocks if block.type == "heading"]


def list_table_headers(document):
    tables = [block for block in document.blocks if block.type == "table"]
    return [document.text[table.start : table.start + table.number] for table in tables]
