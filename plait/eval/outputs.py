"""Validates the output paths of a run, an evaluation, a tuning or an experiment before the work starts."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from plait.errors import BackendError, InputError
from plait.formats.output_paths import list_beir_files, require_distinct_outputs, require_not_input
from plait.types import FilePath

if TYPE_CHECKING:
    from plait.index import Index
    from plait.search.stages.base import Stage


def validate_outputs(
    outputs: Mapping[str, FilePath | None],
    inputs: Iterable[object] = (),
    index: Index | None = None,
    pipelines: Iterable[Stage] = (),
) -> None:
    """Reject an output that cannot be written, or that would overwrite an input or another output.

    Args:
        outputs: The path of each output option, by the option's name. None means that it was not given.
        inputs: Files and BEIR directories that are read. Values that are not paths are ignored.
        index: The index that is searched. Its own files and its local models are inputs.
        pipelines: The pipelines that run. The files and local models that their stages name are inputs.

    Raises:
        InputError: An output is rejected.
    """
    paths = {parameter: path for parameter, path in outputs.items() if path}
    if not paths:
        return
    input_files: list[object] = []
    for source in inputs:
        input_files += list_beir_files(source) if _is_directory(source) else [source]
    resources = [*_list_stage_resources(pipelines), *(_list_index_models(index) if index else ())]
    for resource in resources:
        input_files += _list_files(resource) if _is_directory(resource) else [resource]
    for parameter, path in paths.items():
        if os.path.isdir(path) or not Path(path).parent.is_dir():
            raise InputError(
                f"{parameter}={os.fspath(path)!r} cannot be written; name a file in a directory that exists."
            )
        require_not_input(parameter, path, input_files)
        if index:
            _require_outside_index(parameter, path, index)
    require_distinct_outputs(paths)


def _require_outside_index(parameter: str, output: FilePath, index: Index) -> None:
    from plait.backends.embedded.backend import EmbeddedBackend

    if isinstance(index.backend, EmbeddedBackend):
        for path in index.backend.list_owned_paths():
            if Path(output).resolve().is_relative_to(path.resolve()):
                raise InputError(
                    f"{parameter}={os.fspath(output)!r} is among the files of the index {index.name!r}; "
                    "choose another file."
                )
            # A hard link resolves to a path outside the index.
            require_not_input(parameter, output, _list_files(path) if path.is_dir() else [path])


def _list_stage_resources(pipelines: Iterable[Stage]) -> Iterator[object]:
    for pipeline in pipelines:
        for stage in pipeline.walk():
            if stage.opens_resources:
                yield from stage.get_options().values()


def _list_index_models(index: Index) -> Iterator[object]:
    for model in (index.models.selected_encoder, index.models.selected_reranker):
        yield model if isinstance(model, str | os.PathLike) else getattr(model, "name", None)
    # A server starts while its cluster is down. Other commands fail on their own first request.
    with suppress(BackendError):
        generation = index.backend.get_active_generation()
        if generation and generation.settings.embedding:
            yield generation.settings.embedding.model


def _is_directory(source: object) -> TypeGuard[FilePath]:
    return isinstance(source, str | os.PathLike) and os.path.isdir(source)


def _list_files(directory: FilePath) -> list[Path]:
    return [path for path in Path(directory).rglob("*") if path.is_file()]
