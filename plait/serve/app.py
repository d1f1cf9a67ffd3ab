"""The FastAPI application and its routes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.security import HTTPBearer

from plait.serve.auth import AuthConfig
from plait.serve.error_handlers import EXPECTED_ERRORS, handle_error
from plait.serve.middleware import create_middleware
from plait.serve.request_queue import RequestQueue
from plait.serve.schemas import (
    ClickRequest,
    ErrorResponse,
    PipelinesResponse,
    SearchRequest,
    SearchResponse,
    StatusResponse,
)
from plait.serve.service import SearchService
from plait.serve.static_files import load_static_files
from plait.serve.updates import create_update_router

#: These paths return no index data, and browsers and health checks send no token to them.
_PUBLIC_API_PATHS = ("/openapi.json", "/health", "/ready")
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorResponse, "description": "The request was rejected. Retry only a 408 or a 429."},
    503: {"model": ErrorResponse, "description": "The index or a model is unavailable."},
}


def create_app(service: SearchService, auth_config: AuthConfig) -> FastAPI:
    """Return the ASGI application that exposes `service` to the clients that `auth_config` allows."""
    queue = RequestQueue()
    static_files = load_static_files()

    @asynccontextmanager
    async def manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
        service.readiness.start()
        yield
        service.readiness.stop()
        queue.close()

    app = FastAPI(
        title="Plait",
        version=version("plait"),
        # FastAPI's default documentation pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=_ERROR_RESPONSES,
        lifespan=manage_lifespan,
        middleware=create_middleware(auth_config, public_paths={*static_files, *_PUBLIC_API_PATHS}),
        exception_handlers=dict.fromkeys((*EXPECTED_ERRORS, Exception), handle_error),
    )
    # This only declares the token in the OpenAPI schema; the middleware verifies it.
    security = [Depends(HTTPBearer(auto_error=False))] if auth_config.token else []

    # `name` determines the operation ID, from which generated clients take their method names.
    @app.post("/search", name="search", response_model=SearchResponse, dependencies=security)
    async def search_index(search: SearchRequest, request: Request) -> Response:
        """Return a page of hits, in the format of `plait search --json`."""
        body = await queue.run_job(request, service.create_search_job(search))
        return Response(body, media_type="application/json")

    @app.post("/click", name="click", dependencies=security)
    def log_click(click: ClickRequest) -> StatusResponse:
        """Log a click on a hit of the running experiment."""
        if service.experiment_log is None:
            raise HTTPException(404, "No experiment is running, so clicks are not logged.")
        if not service.experiment_log.add_click(click.impression, click.id):
            raise HTTPException(404, "impression is unknown, or does not contain a document with this id.")
        return StatusResponse(status="logged")

    if auth_config.allow_updates:
        app.include_router(create_update_router(service.index), dependencies=security)

    @app.get("/pipelines", name="pipelines", dependencies=security)
    async def list_pipelines() -> PipelinesResponse:
        """Return the index name, its default pipeline, and the pipelines that the server was started with."""
        return PipelinesResponse(
            index=service.index.name,
            default=str(service.readiness.get_default_pipeline()),
            pipelines=[pipeline.expression for pipeline in service.allowed_pipelines],
        )

    @app.get("/health", name="health")
    async def check_health() -> StatusResponse:
        """Return 200 while the process is running, regardless of the index."""
        return StatusResponse(status="up")

    @app.get("/ready", name="ready")
    async def check_readiness() -> StatusResponse:
        """Return 200 if the models are loaded and the index responds, otherwise 503."""
        service.readiness.get_default_pipeline()  # Raises the 503.
        return StatusResponse(status="ready")

    async def get_static_file(request: Request) -> Response:
        file = static_files[request.scope["path"]]
        return Response(file.content, headers=file.headers, media_type=file.media_type)

    for path in static_files:
        app.add_route(path, get_static_file, include_in_schema=False)
    return app
