"""One engine process, with ports and a data directory of its own."""

import base64
import json
import os
import secrets
import shutil
import signal
import ssl
import subprocess
import tempfile
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from typing import Any, Self
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from . import security
from .engines import ENGINES
from .errors import NodeError
from .install import install_engine
from .packages import install_jdk
from .service import Service
from .settings import get_default_settings
from .system import (
    LOOPBACK,
    find_free_port,
    is_listening,
    prepare_unprivileged_user,
    signal_group,
    wait_until,
)

START_SECONDS = 300
STOP_SECONDS = 60


class Node(Service):
    """A real node on the loopback address. `settings` override the defaults, and None removes one.

    `stop` and `kill` keep the port and the data for the next `start`. `close`, or leaving a `with`
    block, deletes the data.
    """

    def __init__(
        self,
        engine: str,
        *,
        secure: bool = False,
        settings: Mapping[str, object] | None = None,
        heap: str = "1g",
    ) -> None:
        self.engine = ENGINES[engine]
        if secure and not self.engine.has_x_pack:
            raise ValueError(f"{engine} has no security module here; use elasticsearch8")
        self.secure = secure
        self.settings = dict(settings or {})
        self.heap = heap
        self.port, self.transport_port = find_free_port(), find_free_port()
        self.url = f"{'https' if secure else 'http'}://{LOOPBACK}:{self.port}"
        self.directory = Path(tempfile.mkdtemp(prefix=f"plait-{engine}-"))
        self.log_file = self.directory / "console.log"
        self._config = self.directory / "config"
        self.ca_file = str(self._config / "ca.crt") if secure else None
        self.username = security.USERNAME if secure else None
        self.password = secrets.token_hex(12) if secure else None
        self.process: subprocess.Popen | None = None

    def start(self) -> Self:
        self.launch()
        self.wait_until_healthy()
        return self

    def stop(self) -> None:
        self._terminate_process(signal.SIGTERM)

    def kill(self) -> None:
        self._terminate_process(signal.SIGKILL)

    def restart(self) -> Self:
        self.stop()
        return self.start()

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def request(self, method: str, path: str, body: object = None) -> Any:
        """The node's JSON response. A status of 400 or more raises urllib's HTTPError."""
        headers = {"Content-Type": "application/json"}
        handlers = [ProxyHandler({})]
        if self.secure:
            token = base64.b64encode(f"{self.username}:{self.password}".encode()).decode()
            headers["Authorization"] = f"Basic {token}"
            handlers.append(HTTPSHandler(context=ssl.create_default_context(cafile=self.ca_file)))
        data = None if body is None else json.dumps(body).encode()
        request = Request(self.url + path, data, headers, method=method)
        with build_opener(*handlers).open(request, timeout=60) as response:
            return json.load(response)

    def launch(self) -> None:
        """Start the process, unless it is running, without waiting for it."""
        if self.process and self.process.poll() is None:
            return
        home = install_engine(self.engine)
        if not self._config.exists():
            self._create_directories(home)
        # JSON is YAML.
        (self._config / f"{self.engine.product}.yml").write_text(json.dumps(self._merge_settings(), indent=2))
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [home / "bin" / self.engine.product],
                cwd=self.directory,
                env=self._build_environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **prepare_unprivileged_user(self.directory),
            )

    def wait_until_healthy(self, nodes: int = 1) -> None:
        wait_until(lambda: self.process.poll() is not None or self._is_healthy(nodes), START_SECONDS)
        if not self._is_healthy(nodes):
            self.kill()
            log = self.log_file.read_text(errors="replace")[-6000:]
            raise NodeError(f"{self.engine.product} {self.engine.version} did not start:\n{log}")

    def _is_healthy(self, nodes: int) -> bool:
        try:
            self.request(
                "GET",
                f"/_cluster/health?wait_for_status=yellow&wait_for_nodes=ge({nodes})"
                "&wait_for_no_initializing_shards=true&timeout=1s",
            )
            # The licence is issued a moment after the cluster forms.
            if self.engine.has_x_pack:
                self.request("GET", "/_license")
        except OSError, HTTPException:
            return False
        return True

    def _terminate_process(self, number: signal.Signals) -> None:
        if self.process is None:
            return
        signal_group(self.process.pid, number)
        try:
            self.process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            signal_group(self.process.pid, signal.SIGKILL)
            self.process.wait()
        # A killed launcher can be gone before its server is.
        wait_until(lambda: not is_listening(self.port), STOP_SECONDS)
        self.process = None

    def _create_directories(self, home: Path) -> None:
        for name in ("data", "logs", "tmp"):
            (self.directory / name).mkdir()
        shutil.copytree(home / "config", self._config)
        # The stock options write GC logs and heap dumps to the shared home. The rest are kept.
        options = self._config / "jvm.options"
        lines = options.read_text().splitlines(keepends=True)
        options.write_text("".join(line for line in lines if "gc.log" not in line and "HeapDump" not in line))
        if self.secure:
            security.write_certificates(self._config)
            security.add_superuser(home, self.password, self._build_environment())

    def _merge_settings(self) -> dict[str, object]:
        own = {
            "network.host": LOOPBACK,
            "http.port": self.port,
            "transport.port": self.transport_port,
            "path.data": str(self.directory / "data"),
            "path.logs": str(self.directory / "logs"),
        }
        merged = get_default_settings(self.engine) | own | (security.SETTINGS if self.secure else {})
        return {key: value for key, value in (merged | self.settings).items() if value is not None}

    def _build_environment(self) -> dict[str, str]:
        prefix = "ES" if self.engine.product == "elasticsearch" else "OPENSEARCH"
        return {
            "PATH": os.environ["PATH"],
            f"{prefix}_JAVA_HOME": str(install_jdk()),
            f"{prefix}_JAVA_OPTS": f"-Xms{self.heap} -Xmx{self.heap}",
            f"{prefix}_PATH_CONF": str(self._config),
            f"{prefix}_TMPDIR": str(self.directory / "tmp"),
        }
