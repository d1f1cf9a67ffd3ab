"""A docutils parser that accepts any directive and role, and reads no other file or URL.

docutils registers directives and roles for the whole process, so this overrides its parser states instead.
"""

import re
from functools import cache
from types import SimpleNamespace
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser, states

from plait.formats.readers.base import MAX_RECORD_CHARACTERS

_DOCUTILS_DIRECTIVES = frozenset(("table", "list-table", "csv-table", "replace", "unicode"))
_CODE_DIRECTIVES = frozenset(
    (
        *("code", "code-block", "sourcecode", "parsed-literal", "math", "doctest", "testcode", "testoutput"),
        *("productionlist", "ipython", "console", "prompt", "plot", "graphviz", "mermaid", "jupyter-execute"),
    )
)
_OMITTED_DIRECTIVES = frozenset(
    (
        *("toctree", "contents", "index", "meta", "raw", "include", "literalinclude", "image", "highlight"),
        *("role", "default-role", "default-domain", "currentmodule", "sectnum", "tabularcolumns", "header"),
        *("footer", "testsetup", "testcleanup"),
    )
)
_OPTION_PATTERN = re.compile(r":([\w-]+):(?: +(.*))?$")
_EXPLICIT_TARGET_PATTERN = re.compile(r"(?<=\S)\s+<[^<>]*>$")
_SCRIPT_NODES = {"sup": nodes.superscript, "superscript": nodes.superscript}
_SCRIPT_NODES |= {"sub": nodes.subscript, "subscript": nodes.subscript}  # type: ignore[dict-item]
#: Matching inline markup takes quadratic time, so a longer paragraph keeps its markup.
_MAX_INLINE_CHARACTERS = 10_000
_NO_REPORT_LEVEL = 5


class Directive(nodes.General, nodes.Element):
    """A directive's parsed content, with the attributes `name` and `argument`."""


def parse_rst(source: str) -> nodes.document:
    """Return the tree of `source`. Markup that is invalid stays in it, inside a `system_message`."""
    inliner = states.Inliner()
    parse_inline = inliner.parse
    # `Inliner` cannot be subclassed: it builds its patterns from the attributes of its own class.
    vars(inliner).update(
        interpreted=_parse_role,
        parse=lambda text, *context: (
            parse_inline(text, *context) if len(text) <= _MAX_INLINE_CHARACTERS else ([nodes.Text(text)], [])
        ),
    )
    parser = Parser(inliner=inliner)
    parser.state_classes = _STATE_CLASSES
    document = utils.new_document("", _create_settings().copy())
    parser.parse(source, document)
    return document


@cache
def _create_settings() -> Any:
    settings = frontend.get_default_settings(Parser)
    settings.file_insertion_enabled = settings.raw_enabled = False
    settings.report_level = settings.halt_level = _NO_REPORT_LEVEL
    settings.line_length_limit = MAX_RECORD_CHARACTERS
    return settings


def _parse_role(source: str, text: str, role: str, line_number: int) -> tuple[list[nodes.Node], list[Any]]:
    """Return the text that Sphinx shows for a role: `title <target>` is `title`, and `~a.b` is `b`."""
    if role in _SCRIPT_NODES:
        return [_SCRIPT_NODES[role](source, text)], []
    if role in ("math", "code", "literal"):
        text = utils.unescape(text, restore_backslashes=True)
    elif role in ("pep", "rfc") and text[:1].isdigit():
        text = f"{role.upper()} {text}"
    elif role:
        text = _EXPLICIT_TARGET_PATTERN.sub("", text).removeprefix("!")
        text = text[1:].rpartition(".")[2] if re.fullmatch(r"~[\w.()]+", text) else text
    return [nodes.Text(text)], []


class _TolerantState(states.RSTState):
    nested_sm_cache: list[Any] = []  # noqa: RUF012 (docutils shares this among states)

    def __init__(self, state_machine: Any, debug: bool = False) -> None:
        super().__init__(state_machine, debug)
        self.nested_sm_kwargs = {"state_classes": _STATE_CLASSES, "initial_state": "Body"}

    def directive(self: Any, match: re.Match[str], **presets: Any) -> tuple[list[nodes.Node], bool]:
        name = match[1].lower().rpartition(":")[2]
        if name in _DOCUTILS_DIRECTIVES:
            return super().directive(match, **presets)  # type: ignore[misc]
        lines, _, offset, has_blank_end = self.state_machine.get_first_known_indented(
            match.end(), strip_top=False
        )
        if name in _OMITTED_DIRECTIVES:
            return [], has_blank_end
        # The first paragraph is the argument and the options; in an admonition it is content.
        header_length = next((index for index, line in enumerate(lines) if index and not line), len(lines))
        argument_lines, content_start = [], header_length
        for line in lines[:header_length]:
            if option := _OPTION_PATTERN.match(line):
                argument_lines += [option[2]] if option[1] == "caption" and option[2] else []
            else:
                argument_lines.append(line)
        if name in _CODE_DIRECTIVES:
            # The argument of `math` is a formula; that of the others is a language or a name.
            code = "\n".join([*argument_lines[name != "math" :], *lines[content_start:]])
            return [nodes.literal_block(code, code)], has_blank_end
        argument = "\n".join(argument_lines).strip()
        node = Directive(name=name, argument=argument)
        node += nodes.paragraph("", "", *self.inline_text(argument, offset)[0])
        self.nested_parse(lines[content_start:], offset + content_start, node)
        return [node], has_blank_end

    # docutils dispatches explicit markup through this table of functions, not through the methods.
    explicit = SimpleNamespace(
        patterns=states.Body.explicit.patterns,
        constructs=[
            (
                (lambda state, match: state.directive(match)) if parse is states.Body.directive else parse,
                pattern,
            )
            for parse, pattern in states.Body.explicit.constructs
        ],
    )


_STATE_CLASSES = tuple(type(state.__name__, (_TolerantState, state), {}) for state in states.state_classes)
