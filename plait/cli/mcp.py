"""The `plait mcp` command."""

from importlib.util import find_spec
from typing import Annotated

from typer import Option

from plait.cli.options import IndexOptions, add_index_options
from plait.cli.output import print_message
from plait.errors import PlaitError, describe_missing_extra


@add_index_options
def serve_mcp(
    index_options: IndexOptions,
    pipeline: Annotated[
        list[str] | None,
        Option("--pipeline", "-p", help="Pipeline to allow although it opens a file or a model. Repeatable."),
    ] = None,
) -> None:
    """Give coding agents read-only passage search and document lookup, over MCP on stdio."""
    if find_spec("mcp") is None:
        raise PlaitError(describe_missing_extra("plait mcp", "mcp"))
    from plait.mcp.server import create_server
    from plait.mcp.tools import IndexTools

    # Many clients hide a failed start, so a missing index or an unreachable cluster is a tool error instead.
    with index_options.create_index() as index:
        server = create_server(IndexTools(index, pipeline or ()))
        print_message(f"Serving {index.name} over MCP on standard input and output.")
        server.run("stdio")
