"""Separates YAML or TOML front matter from a text, as JSON values."""

import json
import re
import tomllib
from contextlib import suppress
from typing import Any

import yaml

from plait.formats.readers.base import MAX_NESTING_DEPTH, NESTING_TOO_DEEP_MESSAGE
from plait.formats.readers.documents.base import InvalidDocumentError, require_size_at_most

MAX_FRONT_MATTER_CHARACTERS = 256 * 2**10

_OPENING_PATTERN = re.compile(r"\s*(---|\+\+\+)[ \t]*\n")
_CLOSING_PATTERNS = {
    "---": re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE),
    "+++": re.compile(r"^\+\+\+[ \t]*$", re.MULTILINE),
}
#: Prose between two horizontal rules can be a valid mapping, but its keys are sentences.
_FIRST_KEY_PATTERN = re.compile(r"""(?:\s|#.*\n)*+(?:[\[{"']|[\w$@./:-]+(?: [\w-]+){0,2}[ \t]*[:=])""")


def split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Return the front matter and the rest of `text`. A block that is not a valid mapping stays text.

    Raises:
        InvalidDocumentError: The front matter is too large, with its aliases expanded, or too deeply nested.
    """
    opening = _OPENING_PATTERN.match(text)
    closing = opening and _CLOSING_PATTERNS[opening[1]].search(text, opening.end())
    if not (opening and closing):
        return {}, text
    source, body = text[opening.end() : closing.start()], text[closing.end() :]
    if not source.strip():
        return {}, body
    if not _FIRST_KEY_PATTERN.match(source):
        return {}, text
    require_size_at_most(len(source), MAX_FRONT_MATTER_CHARACTERS, "the front matter")
    try:
        values = _parse_toml(source) if opening[1] == "+++" else _YamlConverter().parse_source(source)
    except tomllib.TOMLDecodeError, yaml.YAMLError:
        return {}, text
    return (values, body) if isinstance(values, dict) else ({}, text)


def _parse_toml(source: str) -> Any:
    serialized = json.dumps(tomllib.loads(source), default=lambda date: date.isoformat())
    return json.loads(serialized, parse_constant=lambda _: None)


class _YamlConverter:
    """Converts YAML nodes to JSON values. `yaml.safe_load` reads `no` as false and `1.10` as 1.1."""

    def __init__(self) -> None:
        self._expanded_size = 0
        self._constructor = yaml.constructor.SafeConstructor()

    def parse_source(self, source: str) -> Any:
        root = yaml.compose(source, yaml.SafeLoader)
        return root and self._convert_node(root, depth=0)

    def _convert_node(self, node: yaml.Node, depth: int) -> Any:
        self._expanded_size += 1 + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        require_size_at_most(
            self._expanded_size, MAX_FRONT_MATTER_CHARACTERS, "the front matter, with its aliases expanded,"
        )
        if depth > MAX_NESTING_DEPTH:
            raise InvalidDocumentError(f"in the front matter, {NESTING_TOO_DEEP_MESSAGE}")
        if isinstance(node, yaml.ScalarNode):
            return self._convert_scalar(node)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert_node(item, depth + 1) for item in node.value]
        members: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, value = self._convert_node(key_node, depth + 1), self._convert_node(value_node, depth + 1)
            if key == "<<" and isinstance(value, dict):
                members = value | members
            else:
                members[key_node.value if isinstance(key_node, yaml.ScalarNode) else str(key)] = value
        return members

    def _convert_scalar(self, node: yaml.ScalarNode) -> Any:
        """Return a number only if it is spelled as written, so that `007` and `12:30` stay text."""
        with suppress(ValueError, AttributeError):
            match node.tag.rpartition(":")[2]:
                case "null":
                    return None
                case "bool" if node.value.lower() in ("true", "false"):
                    return node.value.lower() == "true"
                case "int" if str(int(node.value)) == node.value:
                    return int(node.value)
                case "float" if str(float(node.value)) == node.value:
                    return float(node.value)
                case "timestamp":
                    return self._constructor.construct_yaml_timestamp(node).isoformat()
        return node.value
