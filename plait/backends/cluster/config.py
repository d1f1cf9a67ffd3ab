"""Connection options, resolved from arguments, the URL and the environment."""

import base64
import math
import os
import re
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from plait.errors import InputError

DEFAULT_TIMEOUT_SECONDS = 10.0
MAX_TIMEOUT_SECONDS = 86_400
_BOOLEANS = {"1": True, "true": True, "0": False, "false": False}

type OptionalPath = str | os.PathLike[str] | None


@dataclass(frozen=True)
class ClusterConfig:
    """How to connect to a cluster. `urls` is empty for an embedded index and for a caller's own client."""

    #: Node URLs, without credentials.
    urls: tuple[str, ...] = ()
    api_key: str | None = field(default=None, repr=False)
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    #: Whether the system's CAs are trusted in addition to `ca_file`. Without `ca_file` they always are.
    trust_system_cas: bool = False
    client_cert: str | None = None
    client_key: str | None = None
    ssl_assert_fingerprint: str | None = None
    http_compress: bool = False
    timeout: float = DEFAULT_TIMEOUT_SECONDS

    def __post_init__(self) -> None:
        if not self.urls:
            return
        if self.api_key and not (self.api_key.isascii() and self.api_key.strip().isprintable()):
            raise InputError("api_key contains non-ASCII or control characters; copy its encoded form again.")
        for name in ("ca_file", "client_cert", "client_key"):
            if (path := getattr(self, name)) and not Path(path).is_file():
                raise InputError(f"{name}={path!r} (PLAIT_{name.upper()}) does not exist or is not a file.")
        if self.client_key and not self.client_cert:
            raise InputError(f"client_key={self.client_key!r} requires client_cert.")
        for name in ("client_cert", "ssl_assert_fingerprint"):
            if getattr(self, name) and not all(url.startswith("https:") for url in self.urls):
                raise InputError(f"{name} requires https:// URLs, got {', '.join(self.urls)}.")
        if fingerprint := self.ssl_assert_fingerprint:
            if not re.fullmatch("[0-9a-fA-F]{64}", fingerprint.replace(":", "")):
                raise InputError(
                    f"ssl_assert_fingerprint must be a SHA-256 digest in hex, got {fingerprint!r}."
                )
            if self.ca_file:
                raise InputError("ssl_assert_fingerprint and ca_file are mutually exclusive; set one.")

    @classmethod
    def resolve(
        cls,
        url: str | None = None,
        *,
        cloud_id: str | None = None,
        use_environment_address: bool = True,
        api_key: str | None = None,
        username: str | None = None,
        password: str | None = None,
        ca_file: OptionalPath = None,
        client_cert: OptionalPath = None,
        client_key: OptionalPath = None,
        ssl_assert_fingerprint: str | None = None,
        http_compress: bool | None = None,
        timeout: float | None = None,
    ) -> Self:
        """Combine `Index`'s connection arguments with their `PLAIT_*` environment variables.

        Alternatives (`url` or `cloud_id`, the kinds of login, `ca_file` or `ssl_assert_fingerprint`) are read
        from the environment only if no argument sets any of them. Sends no request.

        Args:
            use_environment_address: Whether `PLAIT_URL` and `PLAIT_CLOUD_ID` apply.

        Raises:
            InputError: A value is invalid, or two values conflict.
        """
        if use_environment_address and not (url or cloud_id):
            url, cloud_id = _get_env("url"), _get_env("cloud_id")
        if url and cloud_id:
            raise InputError("url (PLAIT_URL) and cloud_id (PLAIT_CLOUD_ID) are mutually exclusive; set one.")
        urls, userinfo = _parse_urls(_decode_cloud_id(cloud_id) if cloud_id else url)
        if not (api_key or username or userinfo):
            api_key, username = _get_env("api_key"), _get_env("username")
        password = password or _get_env("password")
        if userinfo and not username:
            username, password = _parse_userinfo(userinfo, password)
        if not (ca_file or ssl_assert_fingerprint):
            ca_file, ssl_assert_fingerprint = _get_env("ca_file"), _get_env("ssl_assert_fingerprint")
        if not client_cert:
            client_cert, client_key = _get_env("client_cert"), client_key or _get_env("client_key")
        return cls(
            urls,
            api_key,
            username,
            password,
            ca_file=_to_absolute_path(ca_file),
            client_cert=_to_absolute_path(client_cert),
            client_key=_to_absolute_path(client_key),
            ssl_assert_fingerprint=ssl_assert_fingerprint,
            # The official client also compresses by default on Elastic Cloud.
            http_compress=_resolve_http_compress(http_compress, default=bool(cloud_id)),
            timeout=_resolve_timeout(timeout),
        )

    def derive_for_url(self, url: str, share_login: bool = False) -> ClusterConfig:
        """Return the configuration for another server, which inherits only `ca_file` and `timeout`.

        Args:
            url: The other server's URL, with its own login if it has one.
            share_login: Whether this configuration's login applies when `url` contains none.
        """
        urls, userinfo = _parse_urls(url)
        config = ClusterConfig(urls, ca_file=self.ca_file, trust_system_cas=True, timeout=self.timeout)
        if userinfo:
            username, password = _parse_userinfo(userinfo, self.password if share_login else None)
            return replace(config, username=username, password=password)
        if share_login:
            return replace(config, api_key=self.api_key, username=self.username, password=self.password)
        return config

    def build_auth_headers(self) -> dict[str, str]:
        """Return the Authorization header, or an empty dict if there is no login."""
        if self.api_key:
            key = self.api_key.strip()
            return {"authorization": f"ApiKey {_encode_base64(key) if ':' in key else key}"}
        if self.username:
            return {"authorization": f"Basic {_encode_base64(f'{self.username}:{self.password or ""}')}"}
        return {}


def _get_env(name: str) -> str | None:
    return os.environ.get(f"PLAIT_{name.upper()}") or None


def _to_absolute_path(path: OptionalPath) -> str | None:
    # The file is read on first use in each process, possibly after a change of working directory.
    return os.path.abspath(path) if path else None


def _encode_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _resolve_timeout(timeout: Any) -> float:
    name, seconds = "timeout", timeout
    if timeout is None:
        name, timeout = "PLAIT_TIMEOUT", _get_env("timeout") or DEFAULT_TIMEOUT_SECONDS
        try:
            seconds = float(timeout)
        except ValueError:
            seconds = math.nan
    if (
        isinstance(seconds, bool)
        or not isinstance(seconds, Real)
        or not 0 < float(seconds) <= MAX_TIMEOUT_SECONDS
    ):
        raise InputError(
            f"{name} must be a number of seconds > 0 and <= {MAX_TIMEOUT_SECONDS}, got {timeout!r}."
        )
    return float(seconds)


def _resolve_http_compress(http_compress: bool | None, default: bool) -> bool:
    if http_compress is not None:
        return bool(http_compress)
    if (text := _get_env("http_compress")) is None:
        return default
    if text.lower() not in _BOOLEANS:
        raise InputError(f"PLAIT_HTTP_COMPRESS must be one of {', '.join(_BOOLEANS)}, got {text!r}.")
    return _BOOLEANS[text.lower()]


def _decode_cloud_id(cloud_id: str) -> str:
    from elastic_transport.client_utils import parse_cloud_id

    try:
        address = parse_cloud_id(cloud_id).es_address
    except ValueError:
        address = None
    if address is None:
        # The value is omitted because an API key is easily pasted in its place.
        raise InputError("cloud_id is not a valid Elastic Cloud ID; expected the form NAME:BASE64.")
    return "https://{}:{}".format(*address)


def _parse_userinfo(userinfo: str, default_password: str | None) -> tuple[str, str | None]:
    username, colon, password = map(unquote, userinfo.partition(":"))
    return username, password if colon else default_password


def _parse_urls(text: str | None) -> tuple[tuple[str, ...], str | None]:
    """Split comma-separated URLs into the URLs without credentials and the first one's userinfo."""
    if not text:
        return (), None
    # Imported here so that an embedded index does not load urllib3.
    from urllib3.util import parse_url

    # The value is omitted because it may contain a password.
    invalid_url = InputError(
        "url is invalid; expected the form http://localhost:9200, with any password %-escaped."
    )
    try:
        urls = [
            parse_url(url if "://" in url else f"http://{url}") for url in map(str.strip, text.split(","))
        ]
    except ValueError:
        raise invalid_url from None
    for url in urls:
        # An "@" after the host indicates an unescaped "/", "?" or "#" in a password, and userinfo on only a
        # later URL indicates an unescaped comma. Part of the password would be reported as an address.
        has_split_password = "@" in url._replace(auth=None).url or (url.auth and not urls[0].auth)
        if url.scheme not in ("http", "https") or not url.host or has_split_password:
            raise invalid_url
    base_urls = tuple(url._replace(auth=None, query=None, fragment=None).url.rstrip("/") for url in urls)
    return base_urls, urls[0].auth
