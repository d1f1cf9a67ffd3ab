"""Reads TREC's topic files: `<top>` blocks, which are not well-formed XML, and XML topics."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from plait.errors import InputError
from plait.formats.readers import detection
from plait.formats.readers.base import MAX_RECORD_CHARACTERS, Row, format_exception_line
from plait.formats.readers.column_names import find_column, normalize_column_name
from plait.formats.readers.input_file import InputFile

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_FIELD_BY_TAG = {
    "num": "number",
    "desc": "description",
    "narr": "narrative",
    "smry": "summary",
    "con": "concepts",
    "dom": "domain",
    "def": "definitions",
}
_STRUCTURAL_NAMES = ("top", "title", "query", *_FIELD_BY_TAG.values())
_ID_NAMES = ("number", "id", "topicid", "qid", "queryid", "identifier")
_XML_TOPIC_TAGS = ("topic", "top", "inex_topic", "query")

_TAG_PATTERN = re.compile(r"<(?P<slash>/?)(?P<name>[A-Za-z][\w-]{0,40})(?:\s[^<>]{0,200})?>")
#: The label that repeats a field's name. Some files omit its colon.
_LABEL_PATTERN = re.compile(
    r"\s*(?:Number|Topic|Description|Narrative|Summary|Domain|Concept\(s\)|Definition\(s\))[ \t]*(?::|\r|\n)"
)
_CHARACTER_REFERENCE_PATTERN = re.compile(r"&(?:\w{2,8}|#\d{1,7}|#x[\da-fA-F]{1,6});")
#: The Microblog track writes MB001 and CLEF writes C041, where their judgments have 1 and 41.
_NUMBER_PATTERN = re.compile(r"(?:MB|C)?(\d{1,9})")
_TOP_LINE_PATTERN = re.compile(r"(?:\A|[\r\n>])[ \t]*<top(?:\s[^<>]{0,200})?>\s*<", re.IGNORECASE)
_XML_TOPIC_PATTERN = re.compile(rf"</(?:{'|'.join(_XML_TOPIC_TAGS)})>", re.IGNORECASE)
_ROOTLESS_PATTERN = re.compile(r"<(?:topic|query)[\s>]", re.IGNORECASE)


def is_topic_file(file: InputFile) -> bool:
    """Return whether `file` has `<top>` blocks or is XML."""
    return _is_xml(file) or _has_top_blocks(file)


def read_topic_rows(file: InputFile) -> list[Row]:
    """Return a row for each topic, with its `id` and its text fields.

    Raises:
        InputError: The file is too large or malformed, or a topic has no number.
    """
    return list(_read_xml_topics(file) if _is_xml(file) else _read_top_blocks(file))


def normalize_topic_number(number: str) -> str:
    """Return a topic's number as judgments write it: `51` for `051`."""
    match = _NUMBER_PATTERN.fullmatch(number)
    return str(int(match[1])) if match else number


def normalize_field_name(name: str) -> str:
    """Return one name for the spellings of a field: `description` for `desc` and for CLEF's `EN-desc`."""
    name = normalize_column_name(re.sub(r"^[A-Za-z]{1,2}-(?=title|desc|narr)", "", name))
    return _FIELD_BY_TAG.get(name, name)


def _has_top_blocks(file: InputFile) -> bool:
    return not file.head.lstrip().startswith(("{", "[")) and bool(_TOP_LINE_PATTERN.search(file.head))


def _is_xml(file: InputFile) -> bool:
    head = file.head.lstrip()
    if head.startswith("<?xml"):
        return True
    if not head.startswith("<") or _has_top_blocks(file):
        return False
    return detection.get_format_suffix(file.path) == ".xml" or bool(_XML_TOPIC_PATTERN.search(head))


def _create_size_error(file: InputFile) -> InputError:
    return InputError(f"{file.name}: a topic file is limited to 64 MB; convert it to `id<TAB>text` lines")


def _read_top_blocks(file: InputFile) -> Iterator[Row]:
    chunks, character_count = [], 0
    for chunk in file.read_chunks():
        chunks.append(chunk)
        if (character_count := character_count + len(chunk)) > MAX_RECORD_CHARACTERS:
            raise _create_size_error(file)
    text = "".join(chunks) + "</top>"
    line_number, counted_offset = 1, 0
    location = ""
    fields: list[tuple[str, str]] | None = None
    tags = [*_find_structural_tags(text), None]
    for tag, next_tag in pairwise(tags):
        assert tag is not None
        line_number += text.count(file.newline, counted_offset, tag.start())
        counted_offset = tag.start()
        name = normalize_field_name(tag["name"])
        if name == "top":
            if fields is not None:
                yield _build_row(location, fields)
            location, fields = f"{file.name}:{line_number}", None if tag["slash"] else []
        elif not tag["slash"] and next_tag:
            if fields is not None:
                fields.append((name, _clean_field_text(text[tag.end() : next_tag.start()])))
            elif name == "number":
                raise InputError(f"{file.name}:{line_number}: <{tag['name']}> is outside a <top> block")


def _find_structural_tags(text: str) -> Iterator[re.Match[str]]:
    """Yield the tags that delimit fields. An unknown tag in the middle of a field's line is text."""
    open_name, previous_end = "", 0
    for tag in _TAG_PATTERN.finditer(text):
        name = normalize_field_name(tag["name"])
        is_line_start = text[previous_end : tag.start()].rstrip(" \t").endswith(("\n", "\r"))
        previous_end = tag.end()
        if is_line_start or open_name in ("", "top", name) or name in _STRUCTURAL_NAMES:
            open_name = "" if tag["slash"] else name
            yield tag


def _clean_field_text(text: str) -> str:
    if label := _LABEL_PATTERN.match(text):
        text = text[label.end() :].strip() or ("" if ":" in label[0] else text)
    # `html.unescape` alone would also replace `&copy` in `cut&copy`.
    return _CHARACTER_REFERENCE_PATTERN.sub(lambda match: html.unescape(match[0]), text)


def _read_xml_topics(file: InputFile) -> Iterator[Row]:
    elements = list(_parse_xml(file).iter())
    for tag in _XML_TOPIC_TAGS:
        if topics := [element for element in elements if _get_local_name(element) == tag]:
            break
    else:
        raise InputError(f"{file.name}: the XML has no <topic>, <top> or <query> element")
    for position, topic in enumerate(topics, 1):
        fields = [
            (field_name, value)
            for name, value in topic.attrib.items()
            if (field_name := normalize_field_name(name)) in _ID_NAMES
        ]
        fields += [
            (normalize_field_name(_get_local_name(child)), "".join(child.itertext())) for child in topic
        ]
        own_text = " ".join([topic.text or "", *(child.tail or "" for child in topic)])
        if own_text.strip():
            fields.append(("text", own_text))
        yield _build_row(f"{file.name}, topic {position}", fields)


def _parse_xml(file: InputFile) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    # Bytes, so that the parser applies the declared encoding.
    try:
        with file.open_binary() as stream:
            content = stream.read(MAX_RECORD_CHARACTERS + 1)
    except (OSError, EOFError) as error:
        raise InputError(f"{file.name}: the file is corrupt: {format_exception_line(error)}") from None
    if len(content) > MAX_RECORD_CHARACTERS:
        raise _create_size_error(file)
    if _ROOTLESS_PATTERN.match(file.head.lstrip()):
        content = b"<topics>" + content + b"</topics>"
    try:
        root: Element = ElementTree.fromstring(content.lstrip())
    except DefusedXmlException:
        raise InputError(f"{file.name}: XML entity declarations are not supported; remove them") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{file.name}: invalid XML: {format_exception_line(error)}") from None
    return root


def _get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()


def _build_row(location: str, fields: Iterable[tuple[str, str]]) -> Row:
    """Join the texts of a repeated field, such as `subtopic`, and normalize their whitespace."""
    texts_by_name: dict[str, list[str]] = {}
    for name, text in fields:
        if words := text.split():
            texts_by_name.setdefault(name, []).append(" ".join(words))
    numbers = set(texts_by_name.pop(find_column(texts_by_name, _ID_NAMES) or "", ()))
    if len(numbers) != 1:
        raise InputError(f"{location}: a topic must have one number, found {len(numbers)}")
    number = numbers.pop().removeprefix("Number:").strip()
    if " " in number:
        raise InputError(f"{location}: the topic number {number[:40]!r} contains a space")
    texts = {name: " ".join(texts) for name, texts in texts_by_name.items() if name not in _ID_NAMES}
    return Row(location, {"id": normalize_topic_number(number)} | texts)
