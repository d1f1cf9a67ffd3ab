"""Extracts and runs the manual's examples, both the current ones and those of release 0.1.0."""

import ast
import gzip
import json
import re
import shlex
from importlib.resources import files

import pytest
import urllib3
from typer.main import get_command
from typer.testing import CliRunner

import plait
from plait.cli import app
from tests.compatibility import RELEASE_DIRECTORY

#: The indexes that the examples name.
INDEX_NAMES = ("plait", "live", "docs", "weather", "shop", "manuals", "msmarco")
RESULT_KINDS = ("runs", "queries", "misses", "scores")
#: Commands whose arguments are parsed but which are not run, because they never exit or need Kibana, another
#: host, the doc2query model or files exported from a browser. Each has tests of its own, as has the demo.
PARSE_ONLY_PATTERN = re.compile(r"^(serve|experiment|kibana|demo)\b|--url|--crawl|--expand( |$)|qrels\.jsonl")


def extract_code_blocks(markdown):
    """Return the language and the code of each Python or shell block."""
    return re.findall(r"^```(python|sh)\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE)


def parse_examples(code_blocks):
    """Return each Python block as a string and each `plait` command as an argument list, in order.

    Comments and formatting are removed, so equal examples compare equal. A Python block that passes `...` as
    a placeholder for its arguments is omitted.
    """
    examples = []
    for language, code in code_blocks:
        if language == "sh":
            lines = code.replace("\\\n", " ").splitlines()
            examples += [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("plait ")]
        elif "(...)" not in code:
            examples.append(ast.unparse(ast.parse(code)))
    return examples


def load_released_examples():
    """Return the examples of release 0.1.0 by page name."""
    code_blocks_by_page = json.loads((RELEASE_DIRECTORY / "examples.json").read_text("utf-8"))
    return {
        page: examples for page, blocks in code_blocks_by_page.items() if (examples := parse_examples(blocks))
    }


def run_command(arguments):
    """Run a `plait` command and return its stdout. It runs in this process, which saves the startup time."""
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"plait {shlex.join(arguments)}\n{result.output}"
    return result.stdout


def delete_published_evaluations(url, index_name):
    for kind in RESULT_KINDS:
        urllib3.request("DELETE", f"{url}/{index_name}-plait-{kind}-1", timeout=60)


def run_examples(examples, url, directory):
    """Run one page's examples in order, in `directory` and on the cluster at `url`."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("PLAIT_URL", url)
        monkeypatch.chdir(directory)
        _write_input_files(directory)
        if existing_names := [name for name in INDEX_NAMES if plait.Index(name).exists()]:
            pytest.fail(f"The examples would overwrite the indexes {existing_names}; use a scratch cluster.")
        try:
            plait.Index("live").ingest("corpus.jsonl", lexical_only=True)
            # Examples may use these names without defining them.
            report = plait.evaluate(None, None, "qrels.txt", ["bm25.run"])
            namespace = {"plait": plait, "index": plait.Index(), "report": report}
            for example in examples:
                _run_example(example, namespace)
        finally:
            for name in INDEX_NAMES:
                plait.Index(name).drop()
            delete_published_evaluations(url, "plait")


def _run_example(example, namespace):
    if isinstance(example, list) and PARSE_ONLY_PATTERN.search(" ".join(example)):
        command_name, *arguments = example
        get_command(app).commands[command_name].make_context(command_name, arguments)
        return
    # Most examples assume that the default index exists, and one deletes it.
    if not plait.Index().exists():
        plait.Index().ingest("corpus.jsonl")
    if isinstance(example, str):
        exec(example, namespace)
    else:
        run_command(example)


def _write_input_files(directory):
    """Write the demo's data under every file name that the examples use."""
    demo_directory = files("plait.cli") / "demo_data"
    corpus_text, queries_text, qrels_text = (
        (demo_directory / name).read_text("utf-8") for name in ("corpus.jsonl", "queries.tsv", "qrels.txt")
    )
    queries = plait.read_queries(str(demo_directory / "queries.tsv"))
    qrels = plait.read_qrels(str(demo_directory / "qrels.txt"))
    judged_ids = {document_id for grades in qrels.values() for document_id in grades}
    documents = [
        document
        for document in map(json.loads, corpus_text.splitlines())
        if document["id"] in judged_ids and len(document["text"]) < 500
    ]
    first_id = documents[0]["id"]
    run_text = "\n".join(
        f"{query.id} Q0 {document['id']} {rank} {-rank} x"
        for query in queries
        for rank, document in enumerate(documents[:5], 1)
    )
    qrels_names = [
        "qrels.txt",
        "qrels.tsv",
        "dl19.qrels",
        "qrels.dev.small.tsv",
        "scifact/qrels/train.tsv",
        "scifact/qrels/test.tsv",
    ]
    contents = {
        "corpus.jsonl": "\n".join(
            map(
                json.dumps,
                [
                    *documents,
                    {"id": "d7", "text": "a", "views": 12, "published": "2024-03-15"},
                    {"id": "d8", "text": "b"},
                ],
            )
        ),
        "more/note.md": "# A note\n\nSome text.",
        "docs/guide.md": "# A guide\n\nSome text.",
        "top1000.dev": "".join(
            f"{query.id}\t{document['id']}\t{query.text}\t{' '.join(document['text'].split())}\n"
            for query in queries
            for document in documents[:3]
        ),
        "products.csv": "sku,blurb,details\n007,A kettle,It boils water",
        "views.csv": f"id,views\n{first_id},120",
        "predictions.tsv": f"{first_id}\ta question\n{first_id}\tanother one",
        "query.json": '{"match": {"text": "{{query}}"}}',
        "scifact/queries.jsonl": "\n".join(
            json.dumps({"_id": query.id, "text": query.text}) for query in queries
        ),
        **dict.fromkeys(["queries.tsv", "dl19.queries.tsv"], queries_text),
        **dict.fromkeys(qrels_names, qrels_text),
        **dict.fromkeys(["bm25.run", "splade.run", "old.run", "new.run"], run_text),
    }
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content, "utf-8")
    passages = "".join(f"{document['id']}\t{' '.join(document['text'].split())}\n" for document in documents)
    (directory / "collection.tsv.gz").write_bytes(gzip.compress(passages.encode()))
