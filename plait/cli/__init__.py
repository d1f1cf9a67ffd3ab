"""The command-line interface: it parses arguments, calls the library and prints the result."""

import io
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from plait.cli import admin, demo, evaluate, ingest, kibana, mcp, search, serve, tune, update
from plait.cli.options import VerboseFlag, add_verbose_option
from plait.cli.output import EXIT_FAILURE, configure_logging, enable_debug_log, print_message
from plait.errors import PlaitError, use_command_line_names

app = typer.Typer(
    help="Hybrid search with BM25, kNN, rank fusion, cross-encoder reranking and evaluation.",
    no_args_is_help=True,
    add_completion=False,
    # Typer's tracebacks can show local variables, including credentials.
    pretty_exceptions_enable=False,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "ingest": ingest.ingest_documents,
    "update": update.update_metadata,
    "search": search.search_index,
    "run": search.run_queries,
    "tune": tune.tune_pipeline,
    "serve": serve.serve_index,
    "mcp": mcp.serve_mcp,
    "experiment": serve.report_experiment,
    "status": admin.show_status,
    "delete": admin.delete_documents,
    "kibana": kibana.install_dashboards,
    "eval": evaluate.evaluate_systems,
}
for name, command in _COMMANDS.items():
    app.command(name)(add_verbose_option(command))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"plait {version('plait')}")
        raise typer.Exit


@app.callback()
def _apply_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit."),
    ] = False,
    verbose: VerboseFlag = False,
) -> None:
    if verbose:
        enable_debug_log()


def main() -> None:
    """Run the command line. An expected error prints one line and exits with `EXIT_FAILURE`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    use_command_line_names()
    configure_logging()
    try:
        app(prog_name="plait")
    except PlaitError as error:
        print_message(f"Error: {error}")
        sys.exit(EXIT_FAILURE)
    except OSError as error:
        cause = error.strerror or error
        print_message(
            f"Error: cannot use {error.filename or 'a file'}: {cause}. Check the path and the disk."
        )
        sys.exit(EXIT_FAILURE)
