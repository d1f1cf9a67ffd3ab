"""The `plait serve` and `plait experiment` commands."""

import os
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from plait.cli.options import IndexOptions, JsonFlag, add_index_options, create_panel_option
from plait.cli.output import print_json, print_message, replace_control_characters
from plait.errors import InputError

if TYPE_CHECKING:
    from plait.experiments import ExperimentLog, ExperimentResult

_experiment_option = partial(create_panel_option, "Experiment")


@add_index_options
def serve_index(
    index_options: IndexOptions,
    host: Annotated[
        str, Option(help="Address to bind. A non-loopback one requires PLAIT_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="Port to bind. 0 selects a free port.")] = 8000,
    pipeline: Annotated[
        list[str] | None,
        Option("--pipeline", "-p", help="Pipeline to preload and exempt from the limits. Repeatable."),
    ] = None,
    allow_updates: Annotated[
        bool,
        Option("--allow-updates", help="Accept metadata updates at POST /update. Requires PLAIT_TOKEN."),
    ] = False,
    experiment: Annotated[
        Path | None, _experiment_option("Run an experiment and log it to this SQLite file.")
    ] = None,
    a: Annotated[str | None, _experiment_option("Pipeline of variant A, the baseline.", "--a")] = None,
    b: Annotated[str | None, _experiment_option("Pipeline of variant B, the candidate.", "--b")] = None,
    split: Annotated[
        bool,
        _experiment_option("Assign each user to one variant (A/B test) instead of interleaving.", "--split"),
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Serve the index over HTTP, with a page for inspecting and grading hits."""
    from plait.eval.outputs import validate_outputs
    from plait.search.pipelines import parse
    from plait.serve.auth import AuthConfig
    from plait.serve.server import Server
    from plait.serve.service import SearchService

    auth_config = AuthConfig(host, os.environ.get("PLAIT_TOKEN"), allow_updates)
    # open_index() would fail while the cluster is down.
    index = index_options.create_index()
    with ExitStack() as cleanup:
        log = None
        if experiment or a or b or split:
            stages = [parse(expression) for expression in (a, b, *(pipeline or ())) if expression]
            validate_outputs({"--experiment": experiment}, [index_options.ca_file], index, stages)
            log = cleanup.enter_context(closing(_open_experiment_log(experiment, a, b, split)))
        server = Server(SearchService(index, pipeline or (), log), auth_config, port)
        print_message(f"Serving {index.name} at {server.url}; the API documentation is at {server.url}/docs.")
        if json:
            print_json({"url": server.url, "index": index.name})
        server.run_until_stopped()


def report_experiment(
    log: Annotated[Path, Argument(help="Log file written by plait serve --experiment.")],
    alpha: Annotated[float, Option(help="Significance level.")] = 0.05,
    json: JsonFlag = False,
) -> None:
    """Report which variant of an online experiment users prefer."""
    from plait.experiments import ExperimentLog, analyze_experiment

    with closing(ExperimentLog(log)) as experiment_log:
        result = analyze_experiment(experiment_log, alpha)
    if json:
        print_json(asdict(result))
    else:
        _print_result(result)


def _open_experiment_log(path: Path | None, a: str | None, b: str | None, split: bool) -> ExperimentLog:
    from plait.experiments import Experiment, ExperimentLog
    from plait.search.pipelines import parse

    if not (path and a and b):
        raise InputError(
            "An experiment requires a log file and two pipelines: --experiment FILE --a P --b P."
        )
    pipelines = parse(a).expression, parse(b).expression
    return ExperimentLog(path, Experiment("ab" if split else "interleave", pipelines))


def _print_result(result: ExperimentResult) -> None:
    from plait.experiments.analysis import MIN_USER_COUNT

    is_ab_test = result.design == "ab"
    print(f"A: {replace_control_characters(result.a)}\nB: {replace_control_characters(result.b)}")
    print(
        f"{'A/B split' if is_ab_test else 'Interleaving'}: {result.users:,} users "
        f"({result.users_who_clicked:,} clicked), {result.impressions:,} impressions, "
        f"{result.clicks:,} clicks."
    )
    if result.interval is None:
        variant_requirement = f", and {MIN_USER_COUNT} users in each variant" if is_ab_test else ""
        print(f"Not enough data: a test requires {MIN_USER_COUNT} users who clicked{variant_requirement}.")
        return
    low, high = result.interval
    print(
        f"Preference for B: {result.preference:+.3f}, {100 * (1 - result.alpha):g}% interval "
        f"{low:+.3f} to {high:+.3f}, p = {result.p:.2g}."
    )
    print(f"{result.winner.upper()} wins." if result.winner else "Neither is significantly better.")
