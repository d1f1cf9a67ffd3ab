"""The writer's process dies, or meets another. After a second run the index is as after a clean one."""

import json
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import plait
from tests.support.fake_models import HashEncoder
from tests.support.helpers import (
    ROOT,
    build_index_flags,
    build_reference_contents,
    create_corpus,
    get_counts,
    read_contents,
    run_plait,
    run_python,
    write_jsonl,
)
from tests.support.proxy import ALWAYS, respond_overloaded

OLD, NEW = create_corpus(40), create_corpus(60, edition=1)[10:]
OTHER = [{"id": "other", "text": "From another source."}]


@pytest.fixture(scope="module")
def reference_contents(tmp_path_factory):
    """Contents before and after the ingest that is cut short, with the real model."""
    return [
        build_reference_contents(tmp_path_factory.mktemp("clean"), records, OTHER) for records in (OLD, NEW)
    ]


def assert_searchable(index, expected):
    """Both retrievers find every document, and each vector is nearest to its own text."""
    assert read_contents(index) == expected
    for pipeline in ("bm25", "dense"):
        assert {hit.id for hit in index.search("title source", pipeline, limit=99)} == expected.keys()
    short = {f"{title} {text}": id for id, (title, text, _, spans, *_) in expected.items() if len(spans) == 1}
    assert [ranking[0][0] for ranking in index.run(list(short), "dense", limit=1)] == list(short.values())


@pytest.mark.parametrize(
    ("signal_number", "total_signals"),
    [
        (signal.SIGKILL, 2),
        (signal.SIGINT, 1),
        *(
            pytest.param(*values, marks=pytest.mark.slow)
            for values in [(signal.SIGKILL, 20), (signal.SIGINT, 6)]
        ),
    ],
    ids=["2 kills", "Ctrl-C", "20 kills", "6 Ctrl-Cs"],
)
def test_ingest_after_signal_at_seeded_step_recovers(
    create_index, backend_options, reference_contents, tmp_path, signal_number, total_signals
):
    before, after = reference_contents
    file, index = tmp_path / "corpus.jsonl", create_index()

    def run_crash_worker(options, **signal_options):
        index.drop()
        index.ingest(write_jsonl(file, OLD), OTHER)
        index_options = {"name": index.name, **backend_options}
        arguments = {
            "index": index_options,
            "file": write_jsonl(file, NEW),
            "options": options,
            **signal_options,
        }
        return run_python("-m", "tests.ingest.crash_worker", json.dumps(arguments, default=str))

    rng = random.Random(total_signals)
    option_sets = [{"prune": True}, {"prune": True, "rebuild": True}][:total_signals]
    for options in option_sets:
        steps, signal_count = int(run_crash_worker(options).stdout), total_signals // len(option_sets)
        for interval in range(signal_count):
            # One signal in each interval. Threads vary the step count a little, so the last 2% is skipped.
            step = int((interval + rng.random()) / signal_count * steps * 0.98)
            process = run_crash_worker(options, signal_number=signal_number, step=step)
            assert process.returncode == -signal_number, process.stderr
            remaining = read_contents(index, is_committed="url" not in backend_options)
            assert all(document in (before.get(id), after.get(id)) for id, document in remaining.items())
            assert remaining.keys() >= before.keys() & after.keys()
            assert "rebuild" not in options or remaining in (before, after)
            report = index.ingest(file, **options)
            assert (sum(get_counts(report)), report.rejected, index.backend.list_pending_generations()) == (
                50,
                0,
                [],
            )
            assert_searchable(index, after)


def test_ingest_interrupted_during_thread_start_leaves_no_writer(tmp_path, monkeypatch):
    interrupted, late_writes, started, start = threading.Event(), [], [], threading.Thread.start

    def start_then_interrupt(thread):
        start(thread)
        if thread.name.startswith("plait-ingest"):
            started.append(thread)
            time.sleep(0.05)
            raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", start_then_interrupt)
    monkeypatch.setattr(
        "plait.ingest.batch_indexer.BatchIndexer.index_batch",
        lambda *_: late_writes.append(interrupted.wait(2)),
    )
    with pytest.raises(KeyboardInterrupt):
        plait.Index("docs", dir=tmp_path).ingest(OLD, lexical_only=True)
    interrupted.set()
    started[0].join(5)
    assert not any(late_writes)


def test_ingest_command_interrupted_during_retry_exits_without_traceback(direct_index, proxy, tmp_path):
    is_retrying = threading.Event()
    proxy.inject("_bulk", lambda *request: is_retrying.set() or respond_overloaded(*request), ALWAYS)
    file = write_jsonl(tmp_path / "corpus.jsonl", OLD)
    command = [
        sys.executable,
        "-m",
        "plait",
        "ingest",
        file,
        "--lexical-only",
        *build_index_flags(direct_index, {"url": proxy.url}),
    ]
    # A shell's background jobs inherit an ignored SIGINT.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, preexec_fn=restore_sigint, stderr=subprocess.PIPE, text=True, cwd=ROOT
    ) as process:
        try:
            assert is_retrying.wait(60)
            process.send_signal(signal.SIGINT)
            assert (process.wait(30), "Traceback" in process.stderr.read()) == (130, False)
        finally:
            process.kill()
    assert get_counts(direct_index.ingest(file)) == (40, 0, 0)


@pytest.mark.usefixtures("small_batches")
def test_ingest_by_two_concurrent_writers_indexes_union(create_index, backend_options, tmp_path):
    name, start = create_index().name, threading.Barrier(2)

    def ingest_records(records):
        index = plait.Index(name, model=HashEncoder(), **backend_options)
        start.wait()
        return sum(get_counts(index.ingest(records))[:2])

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(ingest_records, [create_corpus(90)[:60], create_corpus(90)[30:]])) == [60, 60]
    assert read_contents(plait.Index(name, **backend_options)) == build_reference_contents(
        tmp_path, create_corpus(90), model=HashEncoder()
    )


def test_embedded_ingest_by_second_process_fails_while_search_works(tmp_path):
    index = plait.Index(dir=tmp_path)
    index.ingest(OLD, lexical_only=True)
    file = write_jsonl(tmp_path / "corpus.jsonl", OTHER)
    with index.backend.open_writer():
        second = run_plait("ingest", file, "--dir", tmp_path)
        assert run_plait("search", "rain", "--dir", tmp_path).returncode == 0
    assert (second.returncode, "Another writer" in second.stderr, index.count()) == (1, True, 40)
    assert run_plait("ingest", file, "--dir", tmp_path).returncode == 0


@pytest.mark.parametrize("max_file_bytes", [100, 3_000, 12_000, 40_000])
def test_embedded_ingest_on_full_disk_keeps_committed_documents(tmp_path, max_file_bytes):
    index = plait.Index(dir=tmp_path, model=HashEncoder())
    index.ingest(OLD)
    before, records = read_contents(index), create_corpus(500, edition=1)
    after = build_reference_contents(tmp_path, records, model=HashEncoder())
    # The system refuses to let any file grow past the limit, as a full disk would.
    script = f"""
import resource, plait
from tests.support.helpers import HashEncoder, create_corpus
index = plait.Index(dir={str(tmp_path)!r}, model=HashEncoder())
resource.setrlimit(resource.RLIMIT_FSIZE, ({max_file_bytes}, {max_file_bytes}))
try:
    index.ingest(create_corpus(500, edition=1))
except plait.PlaitError as error:
    print(error)
"""
    process = run_python("-B", "-c", script)
    assert ("Check disk space" in process.stdout, process.stderr) == (True, "")
    remaining = read_contents(index)
    assert remaining.keys() >= before.keys()
    assert all(document in (before.get(id), after[id]) for id, document in remaining.items())
    index.ingest(records)
    assert read_contents(index) == after
    assert index.search(f"Title 3 {records[3]['text']}", "dense")[0].id == "d3"
