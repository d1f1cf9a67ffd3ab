"""A loopback proxy in front of a real node. It only records requests and injects errors.

An injector takes the request's body and a function that sends a body on to the node, and returns the status
and JSON to respond with, or None to close the connection.
"""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

ALWAYS = float("inf")
_FORWARDED_HEADERS = ("Accept", "Content-Type", "Content-Encoding")


class Proxy:
    def __init__(self, target, ssl_context=None):
        self.target = target
        #: Method and path of every request.
        self.requests = []
        self.request_headers = []
        self.injected = 0
        self._rules = []
        self._lock = threading.Lock()
        self._pool = urllib3.PoolManager(maxsize=16, retries=False)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        if ssl_context:
            self._server.socket = ssl_context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def inject(self, marker, inject_error, times=1, after=0):
        """Apply `inject_error` to requests whose method and path contain `marker`, skipping `after`."""
        self._rules.append(
            {"marker": marker, "inject_error": inject_error, "from": after, "to": after + times, "seen": 0}
        )

    def clear_injectors(self):
        self._rules = []

    def handle_request(self, method, path, body, headers):
        def forward(body):
            response = self._pool.request(method, self.target + path, body=body or None, headers=headers)
            return response.status, json.loads(response.data)

        inject_error = self._select_injector(f"{method} {path}")
        return inject_error(body, forward) if inject_error else forward(body)

    def _select_injector(self, request):
        with self._lock:
            self.requests.append(request)
            for rule in self._rules:
                if rule["marker"] in request:
                    rule["seen"] += 1
                    if rule["from"] < rule["seen"] <= rule["to"]:
                        self.injected += 1
                        return rule["inject_error"]
        return None


class _Handler(BaseHTTPRequestHandler):
    def relay_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: self.headers[name] for name in _FORWARDED_HEADERS if name in self.headers}
        self.server.proxy.request_headers.append(self.headers)
        if result := self.server.proxy.handle_request(self.command, self.path, body, headers):
            status, response = result
            content = response if isinstance(response, bytes) else json.dumps(response).encode()
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(content)))
                self.send_header("Connection", "close")
                # Elastic's client talks to nothing that lacks this.
                self.send_header("X-Elastic-Product", "Elasticsearch")
                self.end_headers()
                self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = relay_request

    def log_message(self, *arguments):
        pass


BUSY = {"type": "es_rejected_execution_exception", "reason": "the queue is full"}


def respond_overloaded(body, forward):
    return 429, {"error": BUSY, "status": 429}


def drop_response(body, forward):
    forward(body)


def delay_response(seconds):
    return run_before_request(lambda: time.sleep(seconds))


def reject_above_size(size):
    return lambda body, forward: (413, b"") if len(body) > size else forward(body)


def fail_bulk_items(should_fail, status, error):
    """Withholds the documents that `should_fail(position, id)` selects, and reports them as failed."""

    def inject_error(body, forward):
        lines = body.splitlines(keepends=True)
        pairs = list(zip(lines[::2], lines[1::2], strict=True))
        fails = [
            should_fail(position, json.loads(action)["index"]["_id"])
            for position, (action, _) in enumerate(pairs)
        ]
        passed = b"".join(b"".join(pair) for pair, failed in zip(pairs, fails, strict=True) if not failed)
        real = iter(forward(passed)[1]["items"] if passed else [])
        failure = {"index": {"status": status, "error": error}}
        return 200, {"items": [failure if failed else next(real) for failed in fails]}

    return inject_error


def edit_response(edit):
    """Lets `edit` change the node's response in place."""

    def inject_error(body, forward):
        status, response = forward(body)
        edit(response)
        return status, response

    return inject_error


def run_before_request(action):
    """Runs `action` while the request is on its way."""

    def inject_error(body, forward):
        action()
        return forward(body)

    return inject_error
