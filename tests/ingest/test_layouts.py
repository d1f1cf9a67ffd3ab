"""The role of each column, in the report and on the command line."""

import json

import plait
from plait.cli.layouts import format_layouts
from tests.support.helpers import run_plait, write_jsonl


def ingest_layouts(directory, *sources):
    return plait.Index(dir=directory / "indexes").ingest(*sources, lexical_only=True).layouts


def test_ingest_command_prints_column_roles(tmp_path):
    path = tmp_path / "catalog.csv"
    path.write_text(',SKU,name,description,summary,embedding\n0,K0,Kettle,Boils,Short,"[1, 2]"\n')
    arguments = ["ingest", path, "--lexical-only", "--dir", tmp_path]
    expected = (
        "id = SKU; title = name; text = description; metadata = summary; ignored = Unnamed: 0, embedding"
    )
    assert f"catalog.csv: {expected}.\n" in run_plait(*arguments).stderr

    [layout] = json.loads(run_plait(*arguments, "--json", "--generate-ids").stdout)["layouts"]
    assert (layout["columns"]["SKU"], layout["has_generated_ids"]) == ("metadata", True)


def test_ingest_vector_column_has_vector_role(tmp_path, encoder):
    report = plait.Index(dir=tmp_path, model=encoder).ingest([{"id": 1, "text": "a", "vector": [1] * 16}])
    assert report.layouts[0].columns == {"id": "id", "text": "text", "vector": "vector"}


def test_format_layouts_equal_sources_share_a_line(tmp_path):
    paths = [write_jsonl(tmp_path / f"{number}.jsonl", [{"text": f"Text {number}"}]) for number in range(30)]
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "a.txt").write_text("A note")
    roles, advice, directory = format_layouts(ingest_layouts(tmp_path, *paths, tmp_path / "notes"))
    assert roles == "0.jsonl and 29 more: text = text."
    assert "ids are generated from the content" in advice
    assert "--id-column" in advice
    assert directory.startswith("notes: each file is a document")


def test_format_layouts_many_wide_sources_are_bounded(tmp_path):
    sources = [
        [{f"column {number} {index}": 1 for index in range(500)} | {"id": number, "text": "a"}]
        for number in range(8)
    ]
    layouts = ingest_layouts(tmp_path, *sources)
    assert (len(layouts[0].columns), layouts[0].omitted_column_count) == (102, 400)
    lines = list(format_layouts(layouts))
    assert (len(lines), lines[0].endswith("and 492 more."), max(map(len, lines)) < 200) == (6, True, True)
