"""The time to read and split each document format, as a share of ingest and at ten times the size."""

import tempfile
import time
from collections.abc import Sequence
from functools import partial
from itertools import batched, islice
from pathlib import Path
from timeit import repeat

import plait
from benchmarks.context import BenchmarkContext
from benchmarks.document_files import WRITERS_BY_SUFFIX, Section
from plait.formats import open_corpus
from plait.ingest.embedding import create_embedding_config, split_documents
from plait.models.encoder import Encoder
from plait.types import Record

#: About 25,000 characters, or 10 pages.
_SECTIONS_PER_FILE = 15
_FILE_COUNT = 5
_SIZE_FACTOR = 10
_ROUND_COUNT = 3


def benchmark_documents(context: BenchmarkContext) -> None:
    """Reading and splitting each document format, as a share of ingest and at ten times the size."""
    abstracts = context.load_collection("scifact").documents.values()
    sections = [
        Section(f"{abstract.title[:60].strip()} {number}", " ".join(abstract.text.split()))
        for number, abstract in enumerate(islice(abstracts, _SECTIONS_PER_FILE * _SIZE_FACTOR))
    ]
    encoder = Encoder(context.encoders[0])
    print(f"\n### Reading and splitting documents ({encoder.name}, embedded)\n")
    print("| Format | File KB | Read ms | Split ms | Ingest ms | Share | Time at 10 times the size |")
    print(f"|{'---|' * 7}")
    for suffix in WRITERS_BY_SUFFIX:
        with tempfile.TemporaryDirectory(dir=context.work_directory) as directory:
            print(_measure_format(suffix, sections, encoder, Path(directory)), flush=True)


def _measure_format(suffix: str, sections: Sequence[Section], encoder: Encoder, directory: Path) -> str:
    """Return a table row, with times per file. One large file has the same sections as ten usual ones."""
    groups = list(batched(sections, _SECTIONS_PER_FILE, strict=True))
    usual_directory = _write_files(directory / "usual", suffix, groups)
    large_directory = _write_files(directory / "large", suffix, [sections])
    read_seconds, split_seconds = (
        seconds / len(groups) for seconds in _time_reading_and_splitting(usual_directory, encoder)
    )
    large_seconds = sum(_time_reading_and_splitting(large_directory, encoder))
    paths = sorted(usual_directory.iterdir())
    index = plait.Index("bench-documents", None, dir=directory / "index", model=encoder)
    index.ingest(["Loads the model and creates the index."])
    ingest_directory = _write_files(directory / "ingest", suffix, groups[:_FILE_COUNT])
    start_time = time.perf_counter()
    report = index.ingest(ingest_directory)
    ingest_seconds = (time.perf_counter() - start_time) / _FILE_COUNT
    index.drop()
    if report.indexed != _FILE_COUNT:
        raise SystemExit(f"Expected {_FILE_COUNT} indexed {suffix} files: {report}")
    usual_seconds = read_seconds + split_seconds
    return (
        f"| {suffix} | {sum(path.stat().st_size for path in paths) / len(paths) / 1024:,.0f} "
        f"| {read_seconds * 1000:.1f} | {split_seconds * 1000:.1f} | {ingest_seconds * 1000:,.0f} "
        f"| {usual_seconds / ingest_seconds:.1%} | {large_seconds / usual_seconds:.1f}x |"
    )


def _write_files(directory: Path, suffix: str, files: Sequence[Sequence[Section]]) -> Path:
    directory.mkdir()
    for number, sections in enumerate(files):
        (directory / f"{number}{suffix}").write_bytes(WRITERS_BY_SUFFIX[suffix](sections))
    return directory


def _time_reading_and_splitting(directory: Path, encoder: Encoder) -> tuple[float, float]:
    """Return the least seconds of `_ROUND_COUNT` rounds, for each step. Splitting includes tokenization."""
    corpus = open_corpus(directory)
    documents = [record.document for record in corpus if isinstance(record, Record)]
    passage_tokens = create_embedding_config(encoder, None).passage_tokens
    steps = partial(list, corpus), partial(split_documents, documents, encoder, passage_tokens)
    # `timeit` disables garbage collection by default, which an ingest does not.
    read_seconds, split_seconds = (
        min(repeat(step, "import gc; gc.enable()", repeat=_ROUND_COUNT, number=1)) for step in steps
    )
    return read_seconds, split_seconds
