"""The README and the manual agree with the code."""

import re
from pathlib import Path

import pytest

from tests.compatibility.examples import (
    extract_code_blocks,
    load_released_examples,
    parse_examples,
    run_examples,
)
from tests.conftest import ENGINES
from tools.generate_reference import OUTPUT_DIRECTORY, generate_pages

ROOT = Path(__file__).parents[1]
MANUAL_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ALL_PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
RELEASED_EXAMPLES = load_released_examples()
#: tests/compatibility already runs the pages whose examples have not changed since the release.
CHANGED_EXAMPLES = {
    page.name: examples
    for page in MANUAL_PAGES
    if (examples := parse_examples(extract_code_blocks(page.read_text("utf-8"))))
    and examples != RELEASED_EXAMPLES.get(page.name)
}


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", CHANGED_EXAMPLES)
def test_examples_on_cluster_succeed(page, get_engine_url, tmp_path):
    run_examples(CHANGED_EXAMPLES[page], get_engine_url(ENGINES[0]), tmp_path)


def test_readme_example_in_empty_directory_prints_documented_output(tmp_path, monkeypatch, capsys):
    readme = (ROOT / "README.md").read_text("utf-8")
    code, expected_output = re.search(r"```python\n([^`]*)```\n\n```text\n([^`]*)```", readme).groups()
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    # The example prints no scores, because their last digits depend on the CPU.
    assert capsys.readouterr().out == expected_output


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_relative_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in list_anchors(target), target


def test_reference_pages_regenerated_are_unchanged():
    committed_pages = {page.name: page.read_text("utf-8") for page in OUTPUT_DIRECTORY.iterdir()}
    assert committed_pages == generate_pages(), "Run python -m tools.generate_reference"


def test_installation_page_variables_in_source_are_listed():
    paths = [path for package in ("plait", "tools", "benchmarks") for path in (ROOT / package).rglob("*.py")]
    paths += [*(ROOT / "scripts").iterdir(), ROOT / "tests" / "conftest.py", ROOT / "docker-compose.yml"]
    source = "\n".join(path.read_text("utf-8") for path in paths)
    variables = set(re.findall(r"\bPLAIT_[A-Z][A-Z_]*", source))
    # The connection options derive their variable names from their parameter names.
    variables |= {f"PLAIT_{name.upper()}" for name in re.findall(r'\b_get_env\w*\("([a-z_]+)"\)', source)}
    page = (ROOT / "docs" / "installation.md").read_text("utf-8")
    assert variables == set(re.findall(r"^\| `(PLAIT_\w+)` \|", page, re.MULTILINE))


def test_pre_commit_ruff_version_matches_constraints():
    [version] = re.findall(r"^ruff==(\S+)", (ROOT / "constraints.txt").read_text("utf-8"), re.MULTILINE)
    assert f"rev: v{version}\n" in (ROOT / ".pre-commit-config.yaml").read_text("utf-8")
