"""Fails if modules of a package import each other in a cycle, function-level and typing imports included.

import-linter's layers constrain packages; this check also covers the modules inside each layer.
"""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp


def find_import_cycle(package: str) -> list[str]:
    """Return one cycle, with each module followed by one that it imports, or an empty list."""
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in sorted(graph.modules)}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


if __name__ == "__main__":
    if cycle := find_import_cycle(sys.argv[1]):
        sys.exit(f"Import cycle: {' -> '.join(cycle)}")
    print("No import cycles.")
