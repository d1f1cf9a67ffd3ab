"""Imports on first use, for a package's `__getattr__`."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def import_fork_safely(module_name: str) -> ModuleType:
    """Import a module, and delay any fork meanwhile: the child would inherit a held import lock."""
    # Imported here so that a package does not load the barrier's dependencies just to define `__getattr__`.
    from plait.utils.fork_barrier import delay_fork

    with delay_fork(may_block=True):
        return import_module(module_name)


def import_submodule(package_name: str, name: str) -> ModuleType:
    """Import the public submodule `name` of a package.

    Raises:
        AttributeError: The package has no such submodule.
    """
    if name.isidentifier() and not name.startswith("_") and find_spec(f"{package_name}.{name}"):
        return import_fork_safely(f"{package_name}.{name}")
    raise AttributeError(f"module {package_name!r} has no attribute {name!r}")
