"""The crawler process's isolation from its caller."""

import os
import signal
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest

import plait
from plait.ingest.crawl.source import CrawlCorpus
from tests.ingest.crawl.sites import Page, Site, create_page

UNGUARDED_SCRIPT = """
import asyncio, sys
import plait
from plait.ingest.crawl.source import CrawlCorpus

def count_pages():
    return len(list(CrawlCorpus(plait.Crawl(sys.argv[1], requests_per_second=1000))))

async def main():
    thread_result = asyncio.get_running_loop().run_in_executor(None, count_pages)
    print(count_pages(), await thread_result, "twisted" in sys.modules)

asyncio.run(main())
"""
requires_procfs = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def list_child_ids(process_id):
    return [int(id) for id in Path(f"/proc/{process_id}/task/{process_id}/children").read_text().split()]


def list_listening_sockets(process_id):
    open_files = {os.readlink(link) for link in Path(f"/proc/{process_id}/fd").iterdir()}
    tables = Path(f"/proc/{process_id}/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in open_files]


def is_running(process_id):
    try:
        return "zombie" not in Path(f"/proc/{process_id}/status").read_text()
    except OSError:
        return False


def test_crawl_in_event_loop_and_thread_ignores_scrapy_project(site, other_site, tmp_path):
    site.pages = {"/": create_page("home", "/a"), "/a": create_page("a")}
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    project = tmp_path / "project"
    project.mkdir()
    (project / "scrapy.cfg").write_text("[settings]\ndefault = project_settings\n")
    for name in ("project_settings.py", "scrapy.py"):
        (project / name).write_text("raise SystemExit(9)")
    variables = {"SCRAPY_SETTINGS_MODULE": "project_settings", "http_proxy": other_site.url, "no_proxy": ""}
    result = subprocess.run(
        [sys.executable, tmp_path / "script.py", site.url],
        cwd=project,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert (result.stdout, result.stderr) == ("2 2 False\n", "")


@requires_procfs
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_crawler_process_listens_on_no_port_and_ends_with_parent(site, signal_number):
    site.pages = {"/": Page(delay_seconds=600)}
    code = (
        "import plait, signal; from plait.ingest.crawl.source import CrawlCorpus;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"list(CrawlCorpus(plait.Crawl({site.url!r})))"
    )
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as parent:
        try:
            wait_until(site.list_paths)
            [child_id] = list_child_ids(parent.pid)
            assert list_listening_sockets(child_id) == []
            parent.send_signal(signal_number)
            assert parent.wait(10) == -signal_number
        finally:
            parent.kill()
    wait_until(lambda: not is_running(child_id))
    assert site.list_paths() == ["/"]


@requires_procfs
def test_crawl_with_killed_process_is_partial(site):
    site.pages = {"/": create_page("home", "/slow"), "/slow": Page(delay_seconds=600)}
    earlier_ids = set(list_child_ids(os.getpid()))

    def kill_crawler(*progress):
        [child_id] = set(list_child_ids(os.getpid())) - earlier_ids
        os.kill(child_id, signal.SIGKILL)

    corpus = CrawlCorpus(site.create_crawl())
    corpus.progress = kill_crawler
    assert [record.document.text for record in corpus] == ["home"]
    assert corpus.partial_reason == "the crawler process was interrupted by signal 9"


@pytest.mark.slow
def test_crawl_https_requires_trusted_certificate(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with Site({"/": create_page("home")}, context) as site:
        with pytest.raises(plait.InputError, match="certificate verify failed"):
            list(CrawlCorpus(site.create_crawl()))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert [record.document.text for record in CrawlCorpus(site.create_crawl())] == ["home"]
