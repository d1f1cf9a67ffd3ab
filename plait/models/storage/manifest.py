"""The description of a converted model."""

from dataclasses import asdict, dataclass
from pathlib import Path

import orjson

_MANIFEST_FILE = "manifest.json"
#: The `Manifest.precision` of a model that has no fast CPU path.
TORCH_PRECISION = "torch"


@dataclass(frozen=True)
class Manifest:
    """The settings of the reference model, and the result of its conversion."""

    #: The hub's commit, or a digest of a local model's files.
    revision: str
    #: The precision of the fast CPU path, or "torch" if there is none that passed validation.
    precision: str
    #: The lowest cosine or correlation between that path's outputs and the reference model's.
    agreement: float
    #: The length limit of an input, including special tokens.
    max_tokens: int
    dimension: int = 1
    #: Whether an encoder's vectors are scaled to unit length.
    normalized: bool = False
    query_prompt: str = ""
    document_prompt: str = ""


@dataclass(frozen=True)
class ConvertedModel:
    """The converted files of one revision of a model."""

    #: A hub name, or the absolute path of a local model.
    name: str
    directory: Path
    manifest: Manifest


def read_manifest(directory: Path) -> Manifest:
    return Manifest(**orjson.loads((directory / _MANIFEST_FILE).read_bytes()))


def write_manifest(directory: Path, manifest: Manifest) -> None:
    (directory / _MANIFEST_FILE).write_bytes(orjson.dumps(asdict(manifest)))
