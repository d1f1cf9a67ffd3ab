"""The crawl options of `plait ingest`."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from plait.cli.options import IndexOptions, create_panel_option, set_signature
from plait.errors import InputError, format_option

if TYPE_CHECKING:
    from plait.ingest.crawl.options import Crawl

_crawl_option = partial(create_panel_option, "Crawling")


@dataclass(frozen=True)
class CrawlOptions:
    """`--crawl`, and the arguments of `Crawl`. None selects the default."""

    crawl: Annotated[bool, _crawl_option("Crawl each source that is a URL.", "--crawl")] = False
    strategy: Annotated[
        str | None, _crawl_option("breadth-first (default), depth-first, or focused on --topic.")
    ] = None
    topic: Annotated[str | None, _crawl_option("Words that describe the pages to fetch first.")] = None
    max_pages: Annotated[int | None, _crawl_option("Maximum number of pages. Default: 10,000.")] = None
    max_depth: Annotated[int | None, _crawl_option("Maximum number of links from the first page.")] = None
    max_response_bytes: Annotated[
        int | None, _crawl_option("Maximum size of a response. Default: 50,000,000.")
    ] = None
    requests_per_second: Annotated[float | None, _crawl_option("Maximum request rate. Default: 5.")] = None
    request_timeout: Annotated[
        float | None, _crawl_option("Timeout of each request, in seconds. Default: 60.")
    ] = None
    cache_directory: Annotated[
        Path | None, _crawl_option("Keep responses here, and download only changed pages next time.")
    ] = None

    def convert_urls(self, sources: Sequence[str]) -> list[str | Crawl]:
        """Return `sources`, with a `Crawl` in place of each URL if `--crawl` is set.

        Raises:
            InputError: A crawl option lacks `--crawl`, `--crawl` lacks a URL, or `Crawl` rejects an option.
        """
        options = {name: value for name, value in vars(self).items() if value is not None and name != "crawl"}
        if not self.crawl:
            if options:
                raise InputError(f"{format_option(next(iter(options)))} requires --crawl.")
            return list(sources)
        from plait.ingest.crawl.options import Crawl

        if not any("://" in source for source in sources):
            raise InputError("--crawl requires a source that starts with http:// or https://.")
        return [Crawl(source, **options) if "://" in source else source for source in sources]


def add_crawl_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the `CrawlOptions` fields to `command` as options, passed together as its second argument."""
    crawl_parameters = inspect.signature(CrawlOptions).parameters
    index_parameter, _, *command_parameters = inspect.signature(command).parameters.values()

    @wraps(command)
    def run_command(index_options: IndexOptions, **arguments: Any) -> None:
        crawl_options = CrawlOptions(**{name: arguments.pop(name) for name in crawl_parameters})
        command(index_options, crawl_options, **arguments)

    return set_signature(run_command, [index_parameter, *command_parameters, *crawl_parameters.values()])
