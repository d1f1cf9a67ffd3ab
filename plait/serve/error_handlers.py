"""Converts exceptions to JSON responses. Details that could reveal an address or a path are only logged."""

import json
import logging

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from plait.backends.cluster.client import HttpStatusError
from plait.errors import InputError, MissingIndexError, ModelError, PlaitError, UnavailableError

#: Exceptions that do not indicate a bug in the server.
EXPECTED_ERRORS = (HTTPException, RequestValidationError, PlaitError)
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
_MAX_FIELD_NAME_CHARACTERS = 80


def describe_server_error(error: Exception) -> str:
    """Return a message about a server-side `error` that is safe to send to a client."""
    match error:
        case MissingIndexError():
            return "The index does not exist yet."
        case UnavailableError():
            return "The cluster is unreachable or overloaded; try again."
        case ModelError():
            return "A model is unavailable. See the server log."
    return "The index returned an error or a partial response. See the server log."


def create_error_response(error: Exception) -> Response:
    """Return the `{"error": message}` response for `error`."""
    exception = _to_http_exception(error)
    headers = {**(exception.headers or {}), **_HEADERS_BY_STATUS.get(exception.status_code, {})}
    # json, unlike orjson, can serialize the lone surrogates that a message may quote.
    body = json.dumps({"error": exception.detail})
    return Response(body, exception.status_code, headers, media_type="application/json")


async def handle_error(request: Request, error: Exception) -> Response:
    return create_error_response(error)


def _to_http_exception(error: Exception) -> HTTPException:
    match error:
        case HTTPException():
            return error
        case RequestValidationError():
            first_error = error.errors()[0]
            field_name = ".".join(map(str, first_error["loc"][1:]))[:_MAX_FIELD_NAME_CHARACTERS] or "body"
            return HTTPException(422, f"{field_name}: {first_error['msg']}.")
        case InputError():
            return HTTPException(422, str(error))
        case PlaitError():
            logging.getLogger("plait").warning("%s", error)
            if isinstance(error, HttpStatusError) and error.status == 400:
                return HTTPException(422, "The cluster rejected the search. Simplify query or filter.")
            return HTTPException(503, describe_server_error(error))
    return HTTPException(500, "Internal server error. See the server log.")
