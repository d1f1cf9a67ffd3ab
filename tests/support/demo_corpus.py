"""The demo's model-written corpus, as test data."""

import json
from importlib.resources import files


def read_demo_documents():
    """Returns the 100 documents as dicts, parsed without Plait's readers."""
    corpus = files("plait.cli") / "demo_data" / "corpus.jsonl"
    return [json.loads(line) for line in corpus.read_text("utf-8").splitlines()]
