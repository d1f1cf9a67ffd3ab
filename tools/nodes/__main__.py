"""Start a node that outlives this command and print its URL, or stop it and delete its data."""

import argparse
import json
import shutil
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock

from . import ENGINES, Node, NodeError
from .node import STOP_SECONDS
from .packages import get_cache_directory
from .system import get_start_time, is_listening, signal_group, wait_until


def start_node(engine: str, record: Path) -> None:
    if not (record.exists() and _is_running(json.loads(record.read_text()))):
        stop_node(record)
        with ExitStack() as on_failure:
            node = on_failure.enter_context(Node(engine))
            pid = node.process.pid
            facts = {"url": node.url, "port": node.port, "directory": str(node.directory)}
            record.write_text(json.dumps(facts | {"pid": pid, "started": get_start_time(pid)}))
            on_failure.pop_all()
    print(json.loads(record.read_text())["url"])


def stop_node(record: Path) -> None:
    if not record.exists():
        return
    node = json.loads(record.read_text())
    if _is_running(node):
        signal_group(node["pid"], signal.SIGKILL)
        wait_until(lambda: not is_listening(node["port"]), STOP_SECONDS)
    shutil.rmtree(node["directory"], ignore_errors=True)
    record.unlink()


def _is_running(node: dict) -> bool:
    # The process id alone may have passed to another program since.
    return get_start_time(node["pid"]) == node["started"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.nodes", description=__doc__)
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument("engine", choices=ENGINES)
    arguments = parser.parse_args()
    try:
        record = get_cache_directory() / f"running-{arguments.engine}.json"
        with FileLock(record.with_suffix(".lock")):
            if arguments.action == "start":
                start_node(arguments.engine, record)
            else:
                stop_node(record)
    except NodeError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
