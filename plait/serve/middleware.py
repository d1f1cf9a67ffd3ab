"""The ASGI middleware that validates requests and sets security headers on responses."""

import asyncio
from collections.abc import Collection

import orjson
from fastapi import HTTPException, Request
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from plait.serve import limits
from plait.serve.auth import AuthConfig
from plait.serve.error_handlers import create_error_response
from plait.serve.static_files import CONTENT_SECURITY_POLICY

_SECURITY_HEADERS = {
    "content-security-policy": CONTENT_SECURITY_POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}
#: Starlette's middleware sends plain-text errors with fixed statuses. The API sends these instead.
_ERRORS_BY_PLAIN_TEXT_STATUS = {
    400: HTTPException(403, "The Host header must be localhost or a loopback address."),
    413: HTTPException(413, f"The request body must be at most {limits.MAX_BODY_BYTES:,} bytes."),
}


def create_middleware(auth_config: AuthConfig, public_paths: Collection[str]) -> list[Middleware]:
    """Return the middleware stack, outermost first. Requests to `public_paths` need no token."""
    return [
        Middleware(_add_security_headers),
        Middleware(_convert_plain_text_errors),
        Middleware(SecurityMiddleware, auth_config, public_paths),
        Middleware(RequestBodyLimitMiddleware, max_body_size=limits.MAX_BODY_BYTES),
        Middleware(_require_json_body),
    ]


class SecurityMiddleware:
    """Checks the Host header, then the origin and the token, before the request body is read."""

    def __init__(self, app: ASGIApp, auth_config: AuthConfig, public_paths: Collection[str]) -> None:
        self._app = app
        self._auth_config = auth_config
        self._public_paths = public_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, app = Request(scope), self._app
        is_public = scope["path"] in self._public_paths
        try:
            self._auth_config.authorize_request(request.method, request.headers, is_public=is_public)
        except HTTPException as error:
            app = create_error_response(error)
        await TrustedHostMiddleware(app, self._auth_config.list_allowed_hosts(request))(scope, receive, send)


def _add_security_headers(app: ASGIApp) -> ASGIApp:
    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await app(scope, receive, send_with_headers)

    return handle_request


def _convert_plain_text_errors(app: ASGIApp) -> ASGIApp:
    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        error = None

        async def send_unless_replaced(message: Message) -> None:
            nonlocal error
            if (b"content-type", b"text/plain; charset=utf-8") in message.get("headers", ()):
                error = _ERRORS_BY_PLAIN_TEXT_STATUS.get(message["status"])
            if error is None:
                await send(message)

        await app(scope, receive, send_unless_replaced)
        if error is not None:
            await create_error_response(error)(scope, receive, send)

    return handle_request


def _require_json_body(app: ASGIApp) -> ASGIApp:
    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await app(scope, receive, send)
        try:
            pending_messages = [
                {"type": "http.request", "body": await _read_json_body(Request(scope, receive))}
            ]
        except HTTPException as error:
            return await create_error_response(error)(scope, receive, send)
        except ClientDisconnect:
            return None

        async def replay_body() -> Message:
            return pending_messages.pop() if pending_messages else await receive()

        await app(scope, replay_body, send)

    return handle_request


async def _read_json_body(request: Request) -> bytes:
    try:
        async with asyncio.timeout(limits.BODY_TIMEOUT_SECONDS):
            body = await request.body()
    except TimeoutError:
        raise HTTPException(
            408, f"Reading the request body timed out after {limits.BODY_TIMEOUT_SECONDS} seconds."
        ) from None
    if body:
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "Content-Type must be application/json.")
        try:
            # orjson also rejects NaN and lone surrogates, which FastAPI's parser accepts.
            _validate_json_depth(orjson.loads(body))
        except orjson.JSONDecodeError as error:
            raise HTTPException(400, f"The request body is not valid JSON: {error}.") from None
    return body


def _validate_json_depth(value: object) -> None:
    containers = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.MAX_JSON_DEPTH):
        containers = [
            child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
            if isinstance(child, dict | list)
        ]
    if containers:
        raise HTTPException(
            422, f"The request body must be nested at most {limits.MAX_JSON_DEPTH} levels deep."
        )
