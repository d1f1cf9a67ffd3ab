"""Start-up, concurrency and the standard streams of the `plait mcp` process."""

import asyncio
import json
import socket
import subprocess
import sys

import plait
from tests.mcp.helpers import call_tool, create_client, get_tool_error
from tests.support.helpers import ROOT, run_python

#: Makes a search write to stdout, and block while the file in the first argument exists.
FAULTY_SEARCH = """
import os, pathlib, sys, time
import plait, plait.cli

lock_path, search_passages = pathlib.Path(sys.argv.pop(1)), plait.Index.search_passages

def search_with_faults(*arguments, **options):
    print("buffered progress", end="")
    os.write(1, b"native progress")
    lock_path.with_suffix(".started").touch()
    while lock_path.exists():
        time.sleep(0.01)
    return search_passages(*arguments, **options)

plait.Index.search_passages = search_with_faults
plait.cli.main()
"""
RECORDS = [{"id": "a", "text": "Rain falls from clouds."}]


async def test_server_during_blocked_search_answers_other_calls(tmp_path):
    plait.Index(dir=tmp_path).ingest(RECORDS, lexical_only=True)
    (lock_path := tmp_path / "search.lock").touch()
    async with create_client("--dir", tmp_path, entry_point=("-c", FAULTY_SEARCH, str(lock_path))) as client:
        search = asyncio.create_task(call_tool(client, "search_passages", query="rain", pipeline="bm25"))
        async with asyncio.timeout(60):
            while not lock_path.with_suffix(".started").exists():
                await asyncio.sleep(0.01)
        assert (await call_tool(client, "get_document", id="a"))["text"] == RECORDS[0]["text"]
        assert not search.done()
        lock_path.unlink()
        assert (await search)["passages"][0]["id"] == "a"


def test_server_library_prints_stdout_has_only_protocol(tmp_path):
    plait.Index(dir=tmp_path).ingest(RECORDS, lexical_only=True)
    handshake = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    search = {"name": "search_passages", "arguments": {"query": "rain", "pipeline": "bm25"}}
    command = [sys.executable, "-c", FAULTY_SEARCH, tmp_path / "search.lock", "mcp", "--dir", tmp_path]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, cwd=ROOT) as process:
        for message in (
            {"id": 1, "method": "initialize", "params": handshake},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": search},
        ):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)
            if "id" in message:
                assert json.loads(process.stdout.readline())["id"] == message["id"]
        remaining_output, log = process.communicate(timeout=60)
    assert (process.returncode, remaining_output) == (0, "")
    assert "buffered progress" in log
    assert "native progress" in log


async def test_server_unloadable_model_starts_and_fails_only_the_search(tmp_path):
    plait.Index(dir=tmp_path).ingest(RECORDS, lexical_only=True)
    model_directory = tmp_path / "missing-model"
    async with create_client("--dir", tmp_path, "--reranker", model_directory, HF_HUB_OFFLINE="1") as client:
        assert (await call_tool(client, "get_document", id="a"))["total_characters"] == 23
        message = await get_tool_error(client, "search_passages", query="rain", pipeline="rerank(bm25)")
    assert "missing-model" in message


async def test_server_unreachable_cluster_error_has_no_credentials():
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved_socket.getsockname()[1]}"
        async with create_client("--timeout=1", PLAIT_URL=f"http://reader:hunter2@{address}") as client:
            message = await get_tool_error(client, "search_passages", query="rain")
    assert address in message
    assert "hunter2" not in message


def test_command_without_extra_prints_install_command():
    result = run_python("-c", "import sys, plait.cli; sys.modules['mcp'] = None; plait.cli.main()", "mcp")
    assert (result.returncode, result.stdout) == (1, "")
    assert "pip install" in result.stderr
    assert "[mcp]" in result.stderr
    assert "Traceback" not in result.stderr
