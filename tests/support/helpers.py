"""Corpora, index inspection and subprocess helpers for all tests."""

import json
import os
import random
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import urllib3

import plait
from tests.conftest import skip_or_fail_in_ci
from tests.support.fake_models import HashEncoder
from tools.nodes import MissingToolError, Node

ROOT = Path(__file__).parents[2]
_WORDS = ["rain", "cloud", "river", "stone", "bread", "engine", "violin", "planet", "fever", "loan"]


class CountingEncoder(HashEncoder):
    def __init__(self, identity=HashEncoder.identity):
        self.identity = identity
        self.texts = []

    def encode_documents(self, texts):
        self.texts += texts
        return super().encode_documents(texts)


def create_corpus(size, edition=0):
    """Every third text differs between editions, and one in twenty has several passages."""

    def create_record(number):
        rng = random.Random(f"{number} {edition if number % 3 == 0 else 0}")
        text = " ".join(rng.choices(_WORDS, k=300 if number % 20 == 0 else 8))
        return {"id": f"d{number}", "title": f"Title {number}", "text": text, "number": number}

    return [create_record(number) for number in range(size)]


def write_jsonl(file, records):
    lines = (
        create_record if isinstance(create_record, str) else json.dumps(create_record)
        for create_record in records
    )
    file.write_text("".join(f"{line}\n" for line in lines))
    return file


def read_stored_documents(index):
    generation = index.backend.get_active_generation(bypass_cache=True)
    return generation.get_documents(
        [version.id for versions in generation.scan_versions() for version in versions]
    )


def read_contents(index, is_committed=True):
    """The stored values that an ingest with injected errors must share with one without."""
    documents = read_stored_documents(index)
    # A cluster counts a deleted document until the next refresh, but no longer returns it.
    assert len(documents) == index.count() if is_committed else len(documents) <= index.count()
    return {
        id: (
            document.title,
            document.text,
            document.metadata,
            document.spans,
            document.packed_vectors,
            document.expansions,
        )
        for id, document in documents.items()
    }


def build_reference_contents(directory, *sources, **options):
    """The contents of a new embedded index ingested without injected errors."""
    index = plait.Index("clean", dir=directory)
    index.drop()
    assert index.ingest(*sources, **options).rejected == 0
    return read_contents(index)


def get_counts(report):
    """Indexed, unchanged and rejected, which must add up."""
    assert report.read == report.indexed + report.unchanged + report.rejected
    return report.indexed, report.unchanged, report.rejected


def get_ids(hits):
    return [hit.id for hit in hits]


def send_request(url, method, path, body=None):
    """A request to a node that does not go through Plait."""
    return urllib3.request(method, url + path, json=body, timeout=60).json()


def run_python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, cwd=ROOT)


def run_plait(*arguments, **environment):
    return run_python("-m", "plait", *arguments, **environment)


def build_index_flags(index, backend_options):
    """The command line's way to name a test's index."""
    return ["--index", index.name, *(f"--{name}={value}" for name, value in backend_options.items())]


@contextmanager
def start_node(engine, service_class=Node, **options):
    """A node, or a `Cluster`, that a test may stop or reconfigure."""
    with ExitStack() as stack:
        try:
            node = stack.enter_context(service_class(engine, heap="512m", **options))
        except MissingToolError as error:
            skip_or_fail_in_ci(str(error))
        yield node


@contextmanager
def search_in_background(index, pipeline, limit):
    """Searches in another thread meanwhile. Gives each search's number of hits, or its exception."""
    outcomes, done = [], threading.Event()

    def search_repeatedly():
        while not done.wait(0.005):
            try:
                outcomes.append(len(index.search("rain", pipeline, limit=limit)))
            except Exception as error:
                outcomes.append(error)

    index.search("rain", pipeline)
    thread = threading.Thread(target=search_repeatedly)
    thread.start()
    try:
        yield outcomes
    finally:
        done.set()
        thread.join()
