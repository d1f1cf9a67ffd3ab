"""An embedded index in other processes: forked children, and readers without write permission."""

import multiprocessing
import os
import shutil
import stat
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

import plait
from plait.backends.embedded import segments
from plait.errors import BackendError
from plait.experiments import Experiment, ExperimentLog
from tests.support.helpers import HashEncoder, create_corpus, get_ids

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
TIMEOUT_SECONDS = 60
NOBODY_UID = 65534


@contextmanager
def fork_child(**functions):
    """Yield a callable that runs one of `functions`, by name, in a forked child."""
    context = multiprocessing.get_context("fork")
    parent_connection, child_connection = context.Pipe()

    def serve_calls():
        while True:
            name = child_connection.recv()
            try:
                child_connection.send(functions[name]())
            except Exception as error:
                child_connection.send(error)

    def call_child(name):
        parent_connection.send(name)
        assert parent_connection.poll(TIMEOUT_SECONDS), f"{name} blocked in the child"
        if isinstance(result := parent_connection.recv(), Exception):
            raise result
        return result

    child = context.Process(target=serve_calls)
    child.start()
    try:
        yield call_child
    finally:
        child.kill()
        child.join()


@contextmanager
def hold_in_thread(context_manager):
    """Keep another thread inside `context_manager`. Yields a callable that makes it leave."""
    entered, released = threading.Event(), threading.Event()

    def hold_context():
        with context_manager:
            entered.set()
            released.wait()

    def release_thread():
        released.set()
        thread.join()

    thread = threading.Thread(target=hold_context)
    thread.start()
    try:
        assert entered.wait(TIMEOUT_SECONDS)
        yield release_thread
    finally:
        release_thread()


@pytest.fixture
def directory():
    """Not under `tmp_path`, which other users cannot enter."""
    umask = os.umask(0o022)
    path = Path(tempfile.mkdtemp())
    path.chmod(0o755)
    yield path
    os.umask(umask)
    subprocess.run(["chmod", "-R", "u+w", path], check=True)
    shutil.rmtree(path)


@pytest.fixture
def index(directory):
    index = plait.Index("docs", dir=directory, model=HashEncoder())
    index.ingest(create_corpus(20))
    return index


def search_snow(index):
    return get_ids(index.search("snow", "rrf(bm25, dense)", limit=1))


def test_fork_during_another_threads_write_both_processes_can_write(index):
    @contextmanager
    def write_document():
        with index.backend.open_writer() as writer:
            generation = writer.get_active_generation()
            generation.delete_documents(["d0"])
            yield
            generation.commit()

    search_snow(index)
    functions = {
        "count": index.count,
        "delete": lambda: index.delete("d1"),
        "search": lambda: search_snow(index),
    }
    with hold_in_thread(write_document()) as release_thread, fork_child(**functions) as call_child:
        assert call_child("count") == 20
        with pytest.raises(BackendError, match="Another writer"):
            call_child("delete")
        release_thread()
        index.ingest([{"id": "new", "text": "snow"}])
        assert call_child("search") == ["new"]
        assert call_child("delete") == 1
        assert index.count() == 19
        index.ingest(rebuild=True)
        assert call_child("count") == 19


def test_fork_during_another_threads_reload_neither_process_blocks(index, directory):
    import fcntl

    generation = index.backend.get_active_generation()

    @contextmanager
    def hold_reload_locks():
        with (
            generation._reader_state.get().lock,
            next(directory.rglob(".tantivy-meta.lock")).open("w") as stream,
        ):
            fcntl.flock(stream, fcntl.LOCK_EX)
            yield

    with hold_in_thread(hold_reload_locks()) as release_thread, fork_child(count=index.count) as call_child:
        release_thread()
        assert call_child("count") == 20
        assert index.delete("d0") == 1


def test_experiment_log_parent_closes_after_fork_keeps_childs_impressions(tmp_path):
    path = tmp_path / "experiment.db"
    log = ExperimentLog(path, Experiment("interleave", ("bm25", "dense")))
    log.add_impression("parent", "rain", [])
    with fork_child(add=lambda: log.add_impression("child", "rain", [])) as call_child:
        call_child("add")
        log.add_impression("parent", "rain", [])
        log.close()
        call_child("add")
    reopened = ExperimentLog(path)
    assert [user.impressions for user in reopened.list_user_summaries()] == [2, 2]
    reopened.close()


def test_ingest_usual_umask_makes_every_file_readable(index, directory):
    index.delete("d0")
    assert [path for path in directory.rglob("*") if not path.stat().st_mode & stat.S_IROTH] == []


def test_search_without_write_permission_follows_commits_and_rebuilds(index, directory, monkeypatch):
    link_directory = directory / "links"
    link_directory.mkdir()
    link_directory.chmod(0o777)
    monkeypatch.setattr(segments, "_SHARED_MEMORY_DIRECTORY", str(link_directory))
    # This also imports every module, which the other user may be unable to read.
    expected = search_snow(index)
    reader = plait.Index("docs", dir=directory, model=HashEncoder())
    functions = {
        "drop_privileges": lambda: os.setuid(NOBODY_UID) if os.geteuid() == 0 else None,
        "search": lambda: search_snow(reader),
        "delete": lambda: reader.delete("d0"),
        "ingest": lambda: reader.ingest(create_corpus(1)),
    }

    def call_read_only(name):
        subprocess.run(["chmod", "-R", "a-w", directory / "docs"], check=True)
        try:
            return call_child(name)
        finally:
            subprocess.run(["chmod", "-R", "u+w", directory / "docs"], check=True)

    with fork_child(**functions) as call_child:
        call_child("drop_privileges")
        assert call_read_only("search") == expected
        index.ingest([{"id": "new", "text": "snow"}])
        assert call_read_only("search") == ["new"]
        index.delete("new")
        assert call_read_only("search") == expected
        index.ingest([{"id": "rebuilt", "text": "snow"}], rebuild=True)
        assert call_read_only("search") == ["rebuilt"]
        for name in ("delete", "ingest"):
            with pytest.raises(BackendError, match="write permission"):
                call_read_only(name)
    assert list(link_directory.iterdir()) == []
