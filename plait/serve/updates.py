"""The route that updates metadata. A server has it only if it was started with `allow_updates`."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from plait.index import Index
from plait.types import Rejection


class UpdateRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    updates: dict[str, Any] = Field(
        description="A JSON Merge Patch of the metadata, by document ID. null removes a key.",
        examples=[{"d1": {"views": 120, "draft": None}}],
    )


class UpdateResponse(BaseModel):
    read: int = Field(description="The sum of updated, unchanged and rejected.")
    updated: int
    unchanged: int
    rejected: int
    rejections: list[Rejection] = Field(description="The unknown IDs and invalid patches.")


def create_update_router(index: Index) -> APIRouter:
    """Return the router of `POST /update`, which writes to `index`."""
    router = APIRouter()

    # Not in the search queue: an update that waits for the index's lock would occupy a search worker.
    @router.post("/update", name="update")
    def update_metadata(request: UpdateRequest) -> UpdateResponse:
        """Merge patches into the metadata of existing documents. The next search sees them."""
        return UpdateResponse.model_validate(index.update_metadata(request.updates), from_attributes=True)

    return router
