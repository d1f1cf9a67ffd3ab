"""Finds a model in the cache, converts it on a miss, and selects and loads its runtime."""

import logging
from collections.abc import Callable, Hashable
from pathlib import Path

from plait.errors import ModelError
from plait.models.conversion.convert import ConversionJob
from plait.models.model_types import ModelType
from plait.models.storage.hub import resolve_revision, torch_load_lock, translate_load_errors
from plait.models.storage.integrity import is_intact
from plait.models.storage.manifest import TORCH_PRECISION, ConvertedModel, Manifest, read_manifest
from plait.models.storage.model_cache import (
    get_model_root,
    get_pointer_path,
    is_commit,
    read_pointer,
    store_model,
    write_pointer,
)
from plait.models.tokenization.colbert import ColbertTokenizer
from plait.models.tokenization.tokenizer import Tokenizer
from plait.utils.fork_barrier import delay_fork
from plait.utils.keyed_cache import KeyedCache

_logger = logging.getLogger("plait")
#: Tokenizers and runtimes, which all indexes of a process share.
_loaded_components = KeyedCache()


@delay_fork(may_block=True)
def load_or_convert_model(model_type: ModelType, name: str, revision: str | None = None) -> ConvertedModel:
    """Find a converted model, converting it if it is missing or corrupt. Concurrent callers convert it once.

    Args:
        model_type: How to convert the model.
        name: A hub name or an absolute directory path.
        revision: A hub commit, branch or tag. A branch, a tag and None keep the commit that they first
            resolved to.

    Returns:
        The model, whose files match their checksums.

    Raises:
        ModelError: The model cannot be loaded, or it needs converting and the cache cannot be written.
    """
    is_local = Path(name).is_absolute()
    if is_local and not Path(name).is_dir():
        raise ModelError(f"The model directory {name} does not exist; restore it, or pass its new path.")
    root = get_model_root(model_type.name, name, model_type.list_precisions()[0])
    if not is_local and is_commit(revision):
        return _get_or_convert(model_type, name, root, revision)
    pointer = get_pointer_path(root, name, revision)
    model = _get_or_convert(model_type, name, root, read_pointer(pointer) or revision)
    write_pointer(pointer, model.manifest.revision)
    return model


def load_runtime[R](model_type: ModelType[R], model: ConvertedModel, device: str) -> R:
    """Return the runtime or decoder of `model` on `device`, which is loaded once in each process."""
    return _load_once(
        model_type, model, ("runtime", device), lambda current: _open_runtime(model_type, current, device)
    )


def load_tokenizer(model_type: ModelType, model: ConvertedModel) -> Tokenizer:
    """Return the tokenizer of `model`, which is loaded once in each process."""
    return _load_once(
        model_type,
        model,
        Tokenizer,
        lambda current: Tokenizer(current.directory, current.manifest.max_tokens),
    )


def load_colbert_tokenizer(model_type: ModelType, model: ConvertedModel) -> ColbertTokenizer:
    """Return the ColBERT tokenizer of `model`, which is loaded once in each process."""
    return _load_once(
        model_type, model, ColbertTokenizer, lambda current: ColbertTokenizer(current.directory)
    )


def _open_runtime[R](model_type: ModelType[R], model: ConvertedModel, device: str) -> R:
    """Select the runtime, for every model type. A runtime for another device is one more branch here."""
    if device == "cpu" and model.manifest.precision != TORCH_PRECISION:
        return model_type.open_cpu_runtime(model)
    with torch_load_lock:
        return model_type.open_torch_runtime(model, device)


def _load_once[T](
    model_type: ModelType, model: ConvertedModel, key: Hashable, loader: Callable[[ConvertedModel], T]
) -> T:
    """Memoize `loader`, which runs on verified files and blocks no other model."""

    def load_verified() -> T:
        with delay_fork(may_block=True):
            return loader(_ensure_intact(model_type, model))

    return _loaded_components.get_or_create((model, key), load_verified)


def _ensure_intact(model_type: ModelType, model: ConvertedModel) -> ConvertedModel:
    """Return `model`, converted again at the same revision if its files were corrupted or deleted."""
    revision = model.manifest.revision
    current = _get_or_convert(model_type, model.name, model.directory.parent, revision)
    if current.manifest.revision != revision:
        raise ModelError(f"The files of {model.name} changed after it was opened; create the model again.")
    return current


def _get_or_convert(model_type: ModelType, name: str, root: Path, revision: str | None) -> ConvertedModel:
    if is_commit(revision) and is_intact(root / revision):
        directory = root / revision
    else:
        with translate_load_errors(name):
            directory = root / resolve_revision(name, revision)
        if not is_intact(directory):
            store_model(name, directory, lambda path: _convert_model(model_type, name, directory.name, path))
    return ConvertedModel(name, directory, read_manifest(directory))


def _convert_model(model_type: ModelType, name: str, commit: str, output_directory: Path) -> Manifest:
    _logger.info("Preparing %s; this is done once.", name)
    job = ConversionJob(
        name=name,
        revision=commit,
        output_directory=output_directory,
        precisions=model_type.list_precisions(),
        int7x7_error_ratio=model_type.int7x7_error_ratio,
    )
    with torch_load_lock:
        return model_type.convert_model(job)
