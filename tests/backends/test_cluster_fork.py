"""Forked processes never share a connection to the cluster."""

import multiprocessing
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

import plait
from tests.support.helpers import ROOT, get_ids

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
TENANT_COUNT = 120


@pytest.fixture
def index_name(direct_index):
    records = [{"id": str(n), "text": f"token{n}", "tenant": f"t{n}"} for n in range(TENANT_COUNT)]
    direct_index.ingest(records, lexical_only=True)
    return direct_index.name


def assert_tenant_results(index, numbers):
    for number in numbers:
        assert get_ids(index.search(f"token{number}", "bm25", filter={"tenant": f"t{number}"})) == [
            str(number)
        ]


@pytest.mark.parametrize("use_client", [False, True])
def test_search_after_fork_returns_each_process_its_own_results(index_name, url, client_class, use_client):
    index = plait.Index(index_name, **({"client": client_class(url)} if use_client else {"url": url}))
    assert_tenant_results(index, [0])

    def search_and_close(numbers):
        with index:
            assert_tenant_results(index, numbers)

    context = multiprocessing.get_context("fork")
    children = [
        context.Process(target=search_and_close, args=[range(offset, TENANT_COUNT, 4)], daemon=True)
        for offset in (1, 2, 3)
    ]
    for child in children:
        child.start()
    assert_tenant_results(index, range(0, TENANT_COUNT, 4))
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert_tenant_results(index, [0])


@pytest.mark.parametrize(
    "worker_options", [["-k", "sync"], ["-k", "gthread", "--threads", "2"]], ids=["sync", "gthread"]
)
def test_search_under_gunicorn_preload_returns_each_tenant_its_own_results(index_name, url, worker_options):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--workers", "3", "--bind", f"fd://{listener.fileno()}", *worker_options]
        server = subprocess.Popen(
            [
                sys.executable,
                "-m",
                "gunicorn",
                "--no-control-socket",
                *options,
                "tests.backends.gunicorn_app",
            ],
            cwd=ROOT,
            env=os.environ | {"PLAIT_URL": url, "TEST_INDEX": index_name},
            pass_fds=[listener.fileno()],
        )
        port = listener.getsockname()[1]

    def request_search(number):
        path = f"http://127.0.0.1:{port}/{number}"
        return urllib3.request("GET", path, headers={"Connection": "close"}, timeout=60, retries=False).json()

    try:
        with ThreadPoolExecutor(8) as executor:
            # Workers start one after another, so the first rounds may reach only one.
            for _ in range(50):
                responses = list(executor.map(request_search, range(TENANT_COUNT)))
                assert [response["ids"] for response in responses] == [[str(n)] for n in range(TENANT_COUNT)]
                worker_pids = {response["pid"] for response in responses}
                if len(worker_pids) > 1:
                    break
    finally:
        server.terminate()
        server.wait()
    assert len(worker_pids) > 1
