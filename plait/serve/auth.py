"""The access rules: allowed Host headers, same-origin requests and the bearer token."""

import ipaddress
import re
import secrets
from dataclasses import dataclass, field

from fastapi import HTTPException, Request
from starlette.datastructures import Headers

from plait.errors import InputError, format_option


@dataclass(frozen=True)
class AuthConfig:
    """The address that the server binds to, the bearer token that it requires, and whether it writes.

    Raises:
        InputError: `token` is not printable ASCII, or is empty although `host` is not a loopback address or
            `allow_updates` is set.
    """

    host: str = "127.0.0.1"
    token: str | None = field(default=None, repr=False)
    allow_updates: bool = False

    def __post_init__(self) -> None:
        if not self.token and not _is_loopback(self.host):
            raise InputError(
                f"host={self.host!r} is not a loopback address, so it requires a token; "
                "set PLAIT_TOKEN to a long random string."
            )
        if not self.token and self.allow_updates:
            raise InputError(
                f"{format_option('allow_updates=True')} requires a token; "
                "set PLAIT_TOKEN to a long random string."
            )
        if self.token and not re.fullmatch(r"[!-~]+", self.token):
            raise InputError("PLAIT_TOKEN must consist of printable ASCII characters without spaces.")

    def list_allowed_hosts(self, request: Request) -> list[str]:
        """Return the `TrustedHostMiddleware` patterns for `request`.

        On loopback they prevent DNS rebinding, by which any web page could read the responses. A pattern
        cannot express 127.0.0.0/8, so the requested host is listed if it is a loopback address.
        """
        if not _is_loopback(self.host):
            return ["*"]
        hostname = request.base_url.hostname or ""
        return [hostname, f"[{hostname}]"] if _is_loopback(hostname) else []

    def authorize_request(self, method: str, headers: Headers, *, is_public: bool) -> None:
        """Check the origin of a request and, unless `is_public`, its token.

        Raises:
            HTTPException: 403 for a cross-origin request other than GET or HEAD; 401 for an invalid token.
        """
        if method not in ("GET", "HEAD") and _is_cross_origin(headers):
            raise HTTPException(403, "Cross-origin requests are not allowed. Call the API from your backend.")
        if self.token and not is_public:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            is_valid_token = secrets.compare_digest(token.encode(), self.token.encode())
            if not is_valid_token or scheme.lower() != "bearer":
                raise HTTPException(401, "The token is missing or invalid. Send Authorization: Bearer TOKEN.")


def _is_loopback(hostname: str) -> bool:
    try:
        return hostname.lower() == "localhost" or ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return False


def _is_cross_origin(headers: Headers) -> bool:
    # Sec-Fetch-Site takes precedence, because a proxy may have rewritten Host.
    if fetch_site := headers.get("sec-fetch-site"):
        return fetch_site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
