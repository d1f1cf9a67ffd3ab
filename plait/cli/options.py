"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import orjson
from typer import Option

from plait.cli.output import enable_debug_log, print_message
from plait.errors import InputError

if TYPE_CHECKING:
    from plait.index import Index

JsonFlag = Annotated[bool, Option("--json", help="Print the result as JSON.")]
PipelineOption = Annotated[
    str, Option("--pipeline", "-p", help='Pipeline expression, such as "rrf(bm25, dense)".')
]
FilterOption = Annotated[
    str | None, Option(help='Metadata filter in JSON, such as {"lang": "en", "year": {"gte": 2020}}.')
]
VerboseFlag = Annotated[bool, Option("--verbose", help="Log each engine request to stderr.")]


def create_panel_option(panel: str, help: str, *flags: str) -> Any:
    """Return a Typer option that `--help` lists under the heading `panel`."""
    return Option(*flags, help=help, rich_help_panel=panel)


_index_option = partial(create_panel_option, "Index")


@dataclass(frozen=True)
class IndexOptions:
    """The arguments of `Index`, which reads omitted connection options from the environment."""

    index: Annotated[str, _index_option("Index name.", "--index", "-i")] = "plait"
    url: Annotated[
        str | None, _index_option("Cluster URL (PLAIT_URL). Without it, the index is embedded.")
    ] = None
    dir: Annotated[Path | None, _index_option("Directory of embedded indexes. Default: ./.plait.")] = None
    api_key: Annotated[str | None, _index_option("Cluster API key. PLAIT_API_KEY is safer.")] = None
    username: Annotated[str | None, _index_option("Basic authentication user (PLAIT_USERNAME).")] = None
    password: Annotated[str | None, _index_option("Password of --username. PLAIT_PASSWORD is safer.")] = None
    ca_file: Annotated[Path | None, _index_option("CA certificate of the cluster (PLAIT_CA_FILE).")] = None
    cloud_id: Annotated[str | None, _index_option("Elastic Cloud ID (PLAIT_CLOUD_ID). Replaces --url.")] = (
        None
    )
    client_cert: Annotated[Path | None, _index_option("PEM client certificate (PLAIT_CLIENT_CERT).")] = None
    client_key: Annotated[Path | None, _index_option("Key of --client-cert (PLAIT_CLIENT_KEY).")] = None
    ssl_assert_fingerprint: Annotated[
        str | None,
        _index_option("SHA-256 certificate fingerprint (PLAIT_SSL_ASSERT_FINGERPRINT). Replaces --ca-file."),
    ] = None
    http_compress: Annotated[
        bool | None, _index_option("Gzip requests and responses (PLAIT_HTTP_COMPRESS).")
    ] = None
    timeout: Annotated[
        float | None, _index_option("Cluster timeout per search, in seconds (PLAIT_TIMEOUT). Default: 10.")
    ] = None
    model: Annotated[str | None, _index_option("Name or directory of the sentence-transformers model.")] = (
        None
    )
    reranker: Annotated[str | None, _index_option("Name or directory of the cross-encoder.")] = None

    def create_index(self) -> Index:
        """Validate the options and return the index, without accessing it."""
        from plait.index import Index

        options = vars(self).copy()
        return Index(options.pop("index"), **options)

    def open_index(self, must_exist: bool = True) -> Index:
        """Connect to the index, then print its location, so that a connection error is the only output."""
        index = self.create_index()
        if must_exist:
            index.resolve_pipeline()
        else:
            index.exists()
        print_message(f"Index {index.name}: {index.backend.location}")
        return index


def add_index_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the `IndexOptions` fields to `command` as options, passed together as its first argument."""
    index_parameters = inspect.signature(IndexOptions).parameters
    command_parameters = list(inspect.signature(command).parameters.values())[1:]

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        index_options = IndexOptions(**{name: arguments.pop(name) for name in index_parameters})
        command(index_options, **arguments)

    parameters = [*command_parameters, *index_parameters.values()]
    return set_signature(run_command, parameters)


def add_verbose_option(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command accept `--verbose` after its name."""

    @wraps(command)
    def run_command(verbose: bool, **arguments: Any) -> None:
        if verbose:
            enable_debug_log()
        command(**arguments)

    option = inspect.Parameter(
        "verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=VerboseFlag
    )
    parameters = [*inspect.signature(command, eval_str=True).parameters.values(), option]
    return set_signature(run_command, parameters)


def set_signature(command: Callable[..., None], parameters: list[inspect.Parameter]) -> Callable[..., None]:
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def parse_json_option(text: str | bytes | None, name: str) -> Any:
    """Parse the JSON in `text`, if any. `name` identifies the option or file in the `InputError`."""
    try:
        return None if text is None else orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InputError(f"{name} is not valid JSON: {error}. Keys and strings need double quotes.") from None
