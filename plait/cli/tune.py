"""The `plait tune` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from plait.cli.evaluate import IgnoreIdenticalIdsOption, QrelsOption, QueryFieldOption
from plait.cli.options import IndexOptions, JsonFlag, add_index_options
from plait.cli.output import print_json, print_lines, show_progress


@add_index_options
def tune_pipeline(
    index_options: IndexOptions,
    queries: Annotated[str, Option(help="A file of queries, a BEIR directory or an ir_datasets id.")],
    qrels: QrelsOption,
    pipeline: Annotated[str, Option("--pipeline", "-p", help="An additional candidate.")] = "default",
    measure: Annotated[str, Option("--measure", "-m", help="The measure to maximize.")] = "nDCG@10",
    budget_ms: Annotated[float | None, Option(help="The maximum median latency, in milliseconds.")] = None,
    max_queries: Annotated[int, Option(help="Use a random sample of this many queries.")] = 300,
    seed: Annotated[int, Option(help="Seeds the sample, the folds and ltr.")] = 0,
    bm25: Annotated[
        bool | None,
        Option(help="Tune k1 and b on temporary copies. Default: only for a small corpus on a cluster."),
    ] = None,
    ltr: Annotated[Path | None, Option(help="Train a learned ranker too, and write it to this file.")] = None,
    ltr_input: Annotated[str | None, Option(help="The pipeline whose stages supply ltr's features.")] = None,
    ltr_fields: Annotated[
        list[str] | None,
        Option("--ltr-field", help="A numeric or date field for ltr; repeatable. Default: detect them."),
    ] = None,
    save: Annotated[
        bool, Option("--save", help="Save the selected pipeline as this index's default.")
    ] = False,
    query_field: QueryFieldOption = None,
    ignore_identical_ids: IgnoreIdenticalIdsOption = None,
    json: JsonFlag = False,
) -> None:
    """Find the best pipeline for this index from training judgments."""
    from plait import tuning
    from plait.eval.outputs import validate_outputs

    validate_outputs({"--ltr": ltr}, [queries, qrels, index_options.ca_file])
    index = index_options.open_index()
    with show_progress() as progress:
        result = tuning.tune(
            index,
            queries,
            qrels,
            pipeline=pipeline,
            measure=measure,
            budget_ms=budget_ms,
            max_queries=max_queries,
            seed=seed,
            bm25=bm25,
            ltr=ltr,
            ltr_input=ltr_input,
            ltr_fields=ltr_fields,
            save=save,
            query_field=query_field,
            ignore_identical_ids=ignore_identical_ids,
            progress=progress,
        )
    if json:
        print_json(result.to_json())
    else:
        print_lines(repr(result))
