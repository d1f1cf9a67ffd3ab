"""Pipelines: retrievers, fusion, rerankers and filters."""

from types import ModuleType

from plait.utils.lazy_import import import_submodule


def __getattr__(name: str) -> ModuleType:
    return import_submodule(__name__, name)
