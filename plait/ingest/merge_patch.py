"""JSON Merge Patch (RFC 7396), and the patches that a rebuild must repeat in its generation."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import orjson

from plait.backends.base import IndexGeneration
from plait.backends.documents import DocumentVersion, StoredDocument
from plait.errors import BackendError


def apply_merge_patch(target: object, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `target` with `changes` merged into it, as RFC 7396 defines."""
    merged = dict(target) if isinstance(target, Mapping) else {}
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = apply_merge_patch(merged.get(key), value) if isinstance(value, Mapping) else value
    return merged


def encode_rebuild_patches(
    version: DocumentVersion, patches: Sequence[Mapping[str, Any]], pending_names: Iterable[str]
) -> str:
    """Return `version.rebuild_patches` with `patches` added for each generation in `pending_names`."""
    earlier = _decode_rebuild_patches(version)
    composed = {name: reduce(_compose_patches, patches, earlier.get(name, {})) for name in pending_names}
    return orjson.dumps(composed).decode() if composed else ""


def replay_rebuild_patches(active: IndexGeneration, pending: IndexGeneration) -> None:
    """Apply to `pending` the updates that `active` received while `pending` existed.

    A rebuild's records lack them. Copying those documents instead would restore their old text.

    Raises:
        BackendError: `pending` rejected a document.
    """
    for versions in active.scan_versions():
        patches = {
            version.id: patch
            for version in versions
            if (patch := _decode_rebuild_patches(version).get(pending.name))
        }
        if patches and (rejections := pending.modify_documents(list(patches), partial(_patch_copy, patches))):
            id, reason = next(iter(rejections.items()))
            raise BackendError(f"The old index stays live; the new one cannot hold {id!r}: {reason}.")
    pending.commit()


def _patch_copy(patches: Mapping[str, Any], id: str, copy: StoredDocument | None) -> StoredDocument | None:
    return copy and copy.replace_metadata(apply_merge_patch(copy.metadata, patches[id]))


def _decode_rebuild_patches(version: DocumentVersion) -> dict[str, Any]:
    return orjson.loads(version.rebuild_patches) if version.rebuild_patches else {}


def _compose_patches(first: object, second: Mapping[str, Any]) -> dict[str, Any]:
    """Unlike `apply_merge_patch`, this keeps each None."""
    composed = dict(first) if isinstance(first, Mapping) else {}
    for key, value in second.items():
        composed[key] = _compose_patches(composed.get(key), value) if isinstance(value, Mapping) else value
    return composed
