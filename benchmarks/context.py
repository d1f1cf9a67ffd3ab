"""What every benchmark needs: the collections, a node, the peers' environment and a scratch directory."""

import subprocess
import sys
import venv
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import plait
from benchmarks.runner import ROOT, BenchmarkTarget
from plait.formats import open_corpus
from plait.types import Document, Qrels, Query, Record
from tools.nodes import Node

#: Corpus, queries and judgments of each collection, under the data directory.
_FILES = {
    "dl19": (
        "msmarco-passage/collection.tsv.gz",
        "msmarco-passage/dl19.queries.tsv",
        "msmarco-passage/dl19.qrels",
    ),
    "scifact": ("scifact", "scifact/queries.jsonl", "scifact/qrels/test.tsv"),
    "nfcorpus": ("nfcorpus", "nfcorpus/queries.jsonl", "nfcorpus/qrels/test.tsv"),
    "msmarco-doc": (
        "msmarco-doc/msmarco-docs.tsv.gz",
        "msmarco-doc/msmarco-doctrain-queries.tsv",
        "msmarco-doc/msmarco-doctrain-qrels.tsv",
    ),
}
COLLECTIONS = list(_FILES)


@dataclass(frozen=True)
class Collection:
    name: str
    corpus: Path
    #: Only those that are judged.
    queries: list[Query]
    qrels: Qrels

    @cached_property
    def documents(self) -> dict[str, Document]:
        return {
            record.document.id: record.document
            for record in open_corpus(self.corpus)
            if isinstance(record, Record)
        }

    def compute_ndcg(self, run: dict[str, dict[str, float]]) -> float:
        """nDCG@10 over the queries in the run."""
        report = plait.evaluate(
            None, None, {id: self.qrels[id] for id in run}, {"run": run}, measures=["nDCG@10"]
        )
        return report.to_json()["systems"]["run"]["nDCG@10"]


@dataclass(eq=False)
class BenchmarkContext:
    data_directory: Path
    #: Kept between runs: the peers' environment and models, and the embedded indexes.
    work_directory: Path
    cleanup: ExitStack
    cluster_url: str | None
    #: The collections to use, if not each benchmark's usual ones.
    collection_names: list[str] | None
    pipelines: list[str] | None
    embedded: bool
    #: For the benchmarks that can take any model.
    encoders: list[str]
    rerankers: list[str]

    def get_collections(self, *default_names: str) -> list[Collection]:
        return [self.load_collection(name) for name in self.collection_names or default_names]

    @cache  # noqa: B019 (there is one context in a process)
    def load_collection(self, name: str) -> Collection:
        corpus, queries, qrels = (self.data_directory / file for file in _FILES[name])
        judgments = plait.read_qrels(qrels)
        return Collection(
            name, corpus, [query for query in plait.read_queries(queries) if query.id in judgments], judgments
        )

    @cached_property
    def url(self) -> str:
        return self.cluster_url or self.cleanup.enter_context(Node("elasticsearch8", heap="4g")).url

    def build_index(self, collection: Collection, embedded: bool = False) -> plait.Index:
        """The collection, ingested with default settings. An index from an earlier run is reused."""
        index = plait.Index(
            f"bench-{collection.name}", None if embedded else self.url, dir=self.work_directory
        )
        index.ingest(collection.corpus)
        return index

    @cached_property
    def peer_python(self) -> str:
        directory, requirements = self.work_directory / "peers", ROOT / "benchmarks" / "peers.txt"
        python, installed = directory / "bin" / "python", directory / requirements.name
        if not installed.exists() or installed.read_text() != requirements.read_text():
            print("Installing the peers; this is done once.", file=sys.stderr)
            venv.create(directory, with_pip=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", requirements], check=True)
            installed.write_text(requirements.read_text())
        return str(python)

    def create_peer(
        self, name: str, target: str, variants: Any = ({},), /, **arguments: Any
    ) -> BenchmarkTarget:
        return BenchmarkTarget(name, f"peers.{target}", arguments, variants, self.peer_python)

    def export_peer_model(self, model_type: str, name: str, runtime: str) -> dict[str, str]:
        """Exports a model as the peers' docs advise, once, and returns how a peer loads it."""
        directory = self.work_directory / "models" / name.replace("/", "--")
        if not (directory / "exported").exists():
            texts = [
                document.text for document in list(self.load_collection("nfcorpus").documents.values())[:150]
            ]
            queries = [query.text for query in self.load_collection("nfcorpus").queries[:150]]
            with self.create_peer(
                "export", "export:create_exporter", model_type=model_type, name=name, directory=str(directory)
            ) as exporter:
                exporter.warm_up((queries, texts))
            (directory / "exported").touch()
        return {"model_type": model_type, "directory": str(directory), "runtime": runtime}
