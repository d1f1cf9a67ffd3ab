"""Resolves revisions on the Hugging Face hub, and guards the libraries that load a reference model."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from plait.errors import ModelError
from plait.models.storage.model_cache import list_model_files
from plait.utils.fork import ForkSafeLock

#: Held while torch and transformers import or build a model, which patches their global state.
torch_load_lock = ForkSafeLock(reentrant=True)
_MAX_CAUSE_CHARACTERS = 160


@contextmanager
def wrap_model_load(name: str) -> Iterator[None]:
    """Hold `torch_load_lock`, silence the libraries, and raise their errors as `ModelError`."""
    with torch_load_lock, translate_load_errors(name), _silence_libraries():
        yield


@contextmanager
def translate_load_errors(name: str) -> Iterator[None]:
    """Raise any exception as a one-line `ModelError` about the model `name`."""
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:_MAX_CAUSE_CHARACTERS]
        raise ModelError(
            f"Cannot load the model {name!r}. Check its name on huggingface.co and the network connection, "
            f"or pass the path of a model directory. ({type(error).__name__}: {cause})"
        ) from error


def get_hub_revision(name: str, revision: str) -> str | None:
    """Return the `revision` argument for a library: None for a local model, whose revision is a digest."""
    return None if Path(name).is_dir() else revision


def resolve_revision(name: str, revision: str | None) -> str:
    """Return a hub model's commit, or a digest of a local model's files that is independent of their path."""
    if Path(name).is_dir():
        digest = hashlib.sha256()
        for path in list_model_files(Path(name)):
            with path.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        return digest.hexdigest()[:40]
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except RemoteEntryNotFoundError:
        # A static embedding model has no transformer, and so no config.json.
        return Path(hf_hub_download(name, "modules.json", revision=revision)).parent.name


@contextmanager
def _silence_libraries() -> Iterator[None]:
    """Disable warnings and progress bars, which are process-wide settings, until the block exits."""
    from huggingface_hub.utils.tqdm import disable_progress_bars, progress_bar_states
    from transformers.utils import logging

    # `disable_progress_bars` discards the settings of named groups, so all of them are saved.
    previous_verbosity, previous_states = logging.get_verbosity(), dict(progress_bar_states)
    previous_hook = logging.set_tqdm_hook(lambda _, args, kwargs: logging.EmptyTqdm(*args, **kwargs))
    try:
        logging.set_verbosity_error()
        disable_progress_bars()
        yield
    finally:
        logging.set_verbosity(previous_verbosity)
        logging.set_tqdm_hook(previous_hook)
        progress_bar_states.clear()
        progress_bar_states.update(previous_states)
