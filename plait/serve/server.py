"""The listening socket and the Uvicorn server."""

import socket

import uvicorn

from plait.errors import InputError, format_option
from plait.serve import limits
from plait.serve.app import create_app
from plait.serve.auth import AuthConfig
from plait.serve.service import SearchService

#: Longer than the idle timeout of common proxies, so that they never reuse a connection that is closing.
_KEEP_ALIVE_TIMEOUT_SECONDS = 75


class Server(uvicorn.Server):
    """An HTTP server that binds its socket on construction, so that `url` is known even if `port` is 0.

    Raises:
        InputError: The socket cannot be bound to `auth_config.host` and `port`.
    """

    def __init__(self, service: SearchService, auth_config: AuthConfig, port: int) -> None:
        config = uvicorn.Config(
            create_app(service, auth_config),
            ws="none",
            log_level="warning",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=limits.MAX_CONNECTIONS,
            timeout_keep_alive=_KEEP_ALIVE_TIMEOUT_SECONDS,
        )
        super().__init__(config)
        host = auth_config.host
        family, url_host = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        try:
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {url_host}:{port}: {error.strerror}. "
                f"Change {format_option('port')} or {format_option('host')}."
            ) from None
        # asyncio sets TCP_NODELAY only on sockets that it creates; without it each response is 40 ms late.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{url_host}:{self._socket.getsockname()[1]}"

    def run_until_stopped(self) -> None:
        """Serve requests until a termination signal arrives or `should_exit` is set."""
        with self._socket:
            self.run([self._socket])
