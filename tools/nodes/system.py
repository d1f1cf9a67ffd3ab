"""Ports, users and process groups."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

LOOPBACK = "127.0.0.1"

_ports_given_out: set[int] = set()


def find_free_port() -> int:
    # A node binds its ports seconds later, and until then the system may offer them again.
    while True:
        with socket.create_server((LOOPBACK, 0)) as test_socket:
            port = test_socket.getsockname()[1]
        if port not in _ports_given_out:
            _ports_given_out.add(port)
            return port


def is_listening(port: int) -> bool:
    with socket.socket() as test_socket:
        return test_socket.connect_ex((LOOPBACK, port)) == 0


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


def signal_group(leader: int, number: signal.Signals) -> None:
    """Signal a whole group, because Elasticsearch's launcher runs the server as its child."""
    with suppress(ProcessLookupError):
        os.killpg(leader, number)


def get_start_time(pid: int) -> str | None:
    """When the process began, or None if it has ended."""
    command = ["ps", "-o", "state=", "-o", "lstart=", "-p", str(pid)]
    environment = os.environ | {"LC_ALL": "C", "TZ": "UTC"}
    fields = subprocess.run(command, capture_output=True, text=True, env=environment).stdout.split()
    return " ".join(fields[1:]) if fields and not fields[0].startswith("Z") else None


def prepare_unprivileged_user(directory: Path) -> dict[str, object]:
    """Popen options for a user who is not root, whom the engines refuse, and who may write to `directory`."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    for path in (directory, *directory.rglob("*")):
        shutil.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
