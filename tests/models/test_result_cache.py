import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import batched

import numpy as np
import pytest

from plait.models.storage.model_cache import get_cache_directory
from plait.models.storage.result_cache import ResultCache, create_cache_key
from tests.models.helpers import (
    CORRUPTIONS,
    ENFORCE_PERMISSIONS,
    remove_write_permission,
    run_script,
    zero_middle_bytes,
)


@pytest.fixture(autouse=True)
def _use_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path))


@pytest.fixture
def cached_entries():
    entries = {create_cache_key(number): np.random.default_rng(number).bytes(10_000) for number in range(20)}
    ResultCache("results").put_many(entries)
    return entries


@pytest.mark.parametrize("corrupt_file", [*CORRUPTIONS.values(), zero_middle_bytes])
def test_result_cache_corrupt_file_returns_no_wrong_value_and_recovers(cached_entries, corrupt_file):
    cache = ResultCache("results")
    corrupt_file(cache.path)

    assert cache.get_many(cached_entries).items() < cached_entries.items()
    cache.put_many(cached_entries)
    assert cache.get_many(cached_entries) == cached_entries


def test_result_cache_corrupt_value_in_valid_database_is_a_miss(cached_entries):
    cache = ResultCache("results")
    with closing(sqlite3.connect(cache.path)) as database, database:
        database.execute("UPDATE results SET value = zeroblob(length(value)) WHERE rowid = 1")

    assert list(cache.get_many(cached_entries)) == list(cached_entries)[1:]
    cache.put_many(cached_entries)
    assert cache.get_many(cached_entries) == cached_entries


def test_result_cache_read_only_serves_reads_and_skips_writes(cached_entries):
    remove_write_permission(get_cache_directory())
    script = """
from plait.models.storage.result_cache import ResultCache, create_cache_key
for name in ("results", "absent"):
    ResultCache(name).put_many({create_cache_key(20): b"new"})
    print(len(ResultCache(name).get_many(map(create_cache_key, range(21)))))
"""
    assert run_script(script, command_prefix=ENFORCE_PERMISSIONS) == ("20\n0\n", "")


def test_result_cache_beyond_max_bytes_evicts_oldest_entries():
    cache, keys = ResultCache("bounded", 1_000_000), [create_cache_key(number) for number in range(300)]
    for batch in batched(keys, 10, strict=True):
        cache.put_many(dict.fromkeys(batch, bytes(10_000)))

    remaining_keys = list(cache.get_many(keys))
    assert 70 < len(remaining_keys) < 100
    assert remaining_keys == keys[-len(remaining_keys) :]
    assert cache.path.stat().st_size < 1_150_000


def test_result_cache_concurrent_processes_lose_no_entry():
    script = """
import sys
from plait.models.storage.result_cache import ResultCache, create_cache_key
for number in range(30):
    entries = {create_cache_key(sys.argv[1], number): b"unique", create_cache_key(number): b"shared"}
    ResultCache("shared").put_many(entries)
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert (
        len(
            ResultCache("shared").get_many(
                create_cache_key(name, number) for name in "abc" for number in range(30)
            )
        )
        == 90
    )
