"""The files of the inspection page and of Swagger UI, and their Content-Security-Policy."""

import base64
import hashlib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from fastapi.openapi.docs import get_swagger_ui_html

_SHARED_DIRECTIVES = (
    "style-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; script-src 'self'; img-src 'self'; {_SHARED_DIRECTIVES}; "
    "require-trusted-types-for 'script'"
)
_ASSET_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class StaticFile(NamedTuple):
    content: bytes
    media_type: str
    headers: Mapping[str, str] | None = None


def load_static_files() -> dict[str, StaticFile]:
    """Return every static file by its URL path."""
    page_directory = resources.files("plait.serve") / "static"
    files = {
        "/": StaticFile((page_directory / "index.html").read_bytes(), "text/html"),
        "/docs": _render_swagger_page(),
    }
    for asset in (*page_directory.iterdir(), *resources.files("fastapi_swagger.resources").iterdir()):
        if media_type := _ASSET_MEDIA_TYPES.get(Path(asset.name).suffix):
            files[f"/page/{asset.name}"] = StaticFile(asset.read_bytes(), media_type)
    return files


def _render_swagger_page() -> StaticFile:
    response = get_swagger_ui_html(
        title="Plait API",
        openapi_url="openapi.json",
        swagger_js_url="page/swagger-ui-bundle.js",
        swagger_css_url="page/swagger-ui.css",
        swagger_favicon_url="page/icon.svg",
        # The default validator is an external service.
        swagger_ui_parameters={"validatorUrl": None},
    )
    html = bytes(response.body)
    inline_script = html.partition(b"<script>")[2].partition(b"</script>")[0]
    script_hash = base64.b64encode(hashlib.sha256(inline_script).digest()).decode()
    # Swagger UI starts from one inline script, has icons in data: URLs, and does not support Trusted Types.
    policy = (
        f"default-src 'none'; script-src 'self' 'sha256-{script_hash}'; img-src 'self' data:; "
        f"{_SHARED_DIRECTIVES}"
    )
    return StaticFile(html, "text/html", {"content-security-policy": policy})
