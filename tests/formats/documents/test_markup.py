"""Markdown, front matter, reStructuredText and notebooks."""

import json

import pytest
from docutils.parsers.rst import directives

from plait.formats.readers.documents import InvalidDocumentError

from .helpers import list_blocks, list_headings, list_table_headers, parse_text


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('+++\ntitle = "Pump care"\n+++\n\nText\n\n## Tools', "Pump care"),
        ("---\ntitle: >-\n  Pump\n  care\n---\n# Other", "Pump care"),
        ("\ufeff---\r\nTitle: 1984\r\n---\r\nText", "1984"),
        ("---\ntitle: Pumps: a guide\n---\nText", "Pumps: a guide"),
        ("```\n# comment\n```\n\n# The *real* `title` #", "The real title"),
        ("## Sponsors\n\nPump\n====", "Pump"),
        ("<!-- license -->\n[![CI](a.svg)](b)\n\n## Pump", "Pump"),
        ("Oil the seals.\n\n## Tools", ""),
    ],
)
def test_markdown_title_is_found(source, expected):
    assert parse_text(source, "markdown").title == expected


def test_front_matter_yaml_values_keep_their_spelling():
    document = parse_text(
        "---\nlang: no\nversion: 1.10\nzip: 01234\ntime: 12:30\nweight: 3\nscore: 0.5\ndraft: false\n"
        "date: 2024-03-01\nbad: 2024-13-45\nnan: .nan\n7: [a, {b: ~}]\nbase: &base {x: 1}\n"
        "merged: {<<: *base, y: 2}\ncall: !!python/name:os.getcwd text\n---\n\nText\n",
        "markdown",
    )
    assert document.text == "Text"
    assert document.metadata == {
        **{"lang": "no", "version": "1.10", "zip": "01234", "time": "12:30", "weight": 3, "score": 0.5},
        **{"draft": False, "date": "2024-03-01", "bad": "2024-13-45", "nan": ".nan", "7": ["a", {"b": None}]},
        **{"base": {"x": 1}, "merged": {"x": 1, "y": 2}, "call": "text"},
    }


def test_front_matter_toml_values_are_json():
    document = parse_text("+++\ndate = 2024-03-01\nx = nan\n[extra]\ntags = ['a']\n+++\nText", "markdown")
    assert document.metadata == {"date": "2024-03-01", "x": None, "extra": {"tags": ["a"]}}


@pytest.mark.parametrize(
    "source",
    [
        "---\n\nFirst part.\n\n---\n\nSecond part.",
        "---\n# Heading\n---\nText",
        "---\n- a\n- b\n---\nText",
        "---\nRemember this when you start: oil it.\n---\nText",
        "---\nkey: value\n\nNo closing line.",
    ],
)
def test_front_matter_horizontal_rules_stay_text(source):
    document = parse_text(source, "markdown")
    assert (document.text, document.metadata) == (source, {})


def test_front_matter_alias_expansion_is_limited():
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    with pytest.raises(InvalidDocumentError, match="aliases expanded, exceeds the limit of 256 KB"):
        parse_text(f"---\na0: &a0 text\n{aliases}---\n", "markdown")
    with pytest.raises(InvalidDocumentError, match="nested"):
        parse_text("---\na: &a [*a]\n---\n", "markdown")


SPHINX_SOURCE = """
:author: Ada

.. _pump-care:

=========
Pump care
=========

.. |version| replace:: 1.2
.. A comment.

Version |version| of :class:`~pumps.Pump` runs at 10\\ :sup:`3` rpm; see :ref:`the guide <guide>`.

.. note:: Wear *gloves*.

Tools
-----

.. code-block:: python
   :linenos:

   if ready:
       start()

.. class:: Pump(size)

   Moves water.

.. unknown-directive::

   - A rag
   - Oil

.. list-table::
   :header-rows: 1

   * - Part
     - mm
   * - Seal
     - 12
"""


def test_rst_sphinx_source_is_rendered_as_plain_text():
    document = parse_text(SPHINX_SOURCE, "rst")
    assert (document.title, document.metadata) == ("Pump care", {"author": "Ada"})
    assert document.text.split("\n\n") == [
        *("Pump care", "Version 1.2 of Pump runs at 10^3 rpm; see the guide.", "Note: Wear gloves.", "Tools"),
        *("if ready:\n    start()", "Pump(size)", "Moves water.", "- A rag\n- Oil", "Part | mm\nSeal | 12"),
    ]
    assert list_headings(document) == [
        (1, "Pump care", "pump-care"),
        (2, "Tools", "tools"),
        (3, "Pump", "tools"),
    ]
    assert list_blocks(document, "code") == ["if ready:\n    start()"]
    assert list_table_headers(document) == ["Part | mm\n"]
    assert "unknown-directive" not in directives._directives


@pytest.mark.parametrize(
    "directive",
    [
        ".. include:: {path}",
        ".. literalinclude:: {path}",
        ".. raw:: html\n   :file: {path}",
        ".. csv-table::\n   :file: {path}",
        ".. csv-table::\n   :url: file://{path}",
    ],
)
def test_rst_directive_reads_no_other_file(directive, tmp_path):
    path = tmp_path / "other.txt"
    path.write_text("confidential")
    text = parse_text(f"Start\n\n{directive.format(path=path)}\n\nEnd", "rst").text
    assert "confidential" not in text
    assert text.endswith("End")


def test_rst_invalid_markup_is_kept_and_prints_nothing(capsys):
    text = parse_text(f"An *open marker.\n\n=== ===\nbroken table\n\n{'long ' * 5000}end", "rst").text
    assert all(part in text for part in ("An *open marker.", "broken table", "long end"))
    assert capsys.readouterr() == ("", "")


def test_notebook_has_cells_and_short_text_outputs():
    outputs = [
        {"output_type": "stream", "text": ["10%\r", "\x1b[32m100%\x1b[0m\n"]},
        {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": ["<Figure 640x480>"]}},
        {"output_type": "execute_result", "data": {"text/plain": "42"}},
        {"output_type": "error", "ename": "KeyError", "evalue": "'a'", "traceback": ["frame"]},
    ]
    cells = [
        {"cell_type": "raw", "source": "---\nauthor: Ada\n---"},
        {"cell_type": "markdown", "source": ["# Pumps\n", "![Plot](data:image/png;base64,AAAA)"]},
        {"cell_type": "code", "source": ["# comment\n", "run()"], "outputs": outputs},
        {"cell_type": "markdown", "source": "## Log"},
        {"cell_type": "code", "source": "", "outputs": [{"output_type": "stream", "text": "line\n" * 9000}]},
    ]
    document = parse_text(json.dumps({"cells": cells}), "notebook")
    assert (document.title, document.metadata) == ("Pumps", {"author": "Ada"})
    assert list_blocks(document, "heading") == ["# Pumps", "## Log"]
    assert list_blocks(document, "code") == [
        "# comment\nrun()",
        "100%\n42\nKeyError: 'a'",
        "\n".join(["line"] * 400),
    ]
    assert "AAAA" not in document.text


def test_notebook_format_3_is_read():
    cells = [
        {"cell_type": "heading", "level": 1, "source": "Pumps"},
        {"cell_type": "code", "input": ["run()"]},
    ]
    document = parse_text(json.dumps({"worksheets": [{"cells": cells}]}), "notebook")
    assert (document.title, document.text) == ("Pumps", "Pumps\n\nrun()")
