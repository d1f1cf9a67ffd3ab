"""The models alone, with no engine."""

import random
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, product
from statistics import mean

import numpy as np
from scipy.stats import kendalltau

import plait
from benchmarks.context import BenchmarkContext, Collection
from benchmarks.peers.models import RUNTIMES
from benchmarks.runner import BenchmarkTarget, run_benchmark
from plait.types import join_title_and_text

#: Short passages, abstracts and long documents.
COLLECTIONS_BY_LENGTH = ("dl19", "scifact", "msmarco-doc")
BATCHES = [{"batch": size} for size in (1, 4, 8, 16, 32)]
#: Every target reads 512 tokens; this spares them all from tokenizing the rest of a long document.
_MAX_TEXT_CHARACTERS = 4000
_GENERATOR = "google/flan-t5-base"


def split_into_rounds(items: list, count: int) -> list[list]:
    """`count` rounds of equal size. Any remainder is left out."""
    size = len(items) // count
    return [items[position * size : (position + 1) * size] for position in range(count)]


def list_peer_variants(runtimes: Sequence[str], batches: list[dict]) -> Iterator[tuple[str, list[dict]]]:
    """The usual winner runs at every batch size, since a warm-up often misjudges which is its best."""
    for runtime in runtimes:
        if runtime == "OpenVINO int8":
            yield from ((runtime, [batch]) for batch in batches)
        else:
            yield runtime, batches


def benchmark_rerank(context: BenchmarkContext) -> None:
    """Score 100 pairs with the cross-encoder."""
    for model, collection in product(context.rerankers, context.get_collections(*COLLECTIONS_BY_LENGTH)):
        candidates = _get_candidates(context, collection)
        warm_up, *timed = collection.queries[: 16 if collection.name == "dl19" else 6]
        work = {
            query.id: (query.text, _get_texts(collection, candidates[query.id]))
            for query in [warm_up, *timed]
        }

        def create_peer(
            name: str, runtime: str, variants: list = BATCHES, model: str = model
        ) -> BenchmarkTarget:
            return context.create_peer(
                name,
                "models:create_rerank_runner",
                variants,
                **context.export_peer_model("reranker", model, runtime),
            )

        targets = [
            BenchmarkTarget("Plait", "plait_targets:create_rerank_runner", {"model": model}),
            create_peer("sentence-transformers at its defaults (fp32)", "torch", [{}]),
            *(
                create_peer(f"sentence-transformers {runtime}", runtime, variants)
                for runtime, variants in list_peer_variants(RUNTIMES[1:], BATCHES)
            ),
            *(create_peer(f"{name} int8", name, BATCHES[:3]) for name in ("fastembed", "FlashRank")),
        ]
        rounds = split_into_rounds([work[query.id] for query in timed], 5)
        query, texts = work[warm_up.id]
        describe_quality = partial(
            _describe_ranking_quality,
            collection,
            {query.id: candidates[query.id] for query in timed},
            targets[1],
        )
        title = f"Score 100 pairs: {collection.name}, {model}"
        run_benchmark(
            title,
            targets,
            [(query, texts[: 100 if collection.name == "dl19" else 32])],
            rounds,
            len(rounds[0]),
            describe_quality,
        )


def _describe_ranking_quality(
    collection: Collection, candidates: dict, fp32_target: BenchmarkTarget, results: list
) -> str:
    scores = list(chain(*results))
    run = {
        id: dict(zip(hits, query_scores, strict=True))
        for (id, hits), query_scores in zip(candidates.items(), scores, strict=True)
    }
    tau = mean(
        kendalltau(*score_pair).statistic
        for score_pair in zip(scores, chain(*fp32_target.results), strict=True)
    )
    return (
        f"nDCG@10 {collection.compute_ndcg(run):.4f} on {len(run)} queries; Kendall's tau with fp32 {tau:.3f}"
    )


def benchmark_embed(context: BenchmarkContext) -> None:
    """Embed texts, to find the fastest peer encoder."""
    for model, collection in product(context.encoders, context.get_collections(*COLLECTIONS_BY_LENGTH)):
        size = 300 if collection.name == "dl19" else 100
        warm_up, *rounds = split_into_rounds(_get_texts(collection, sample_ids(collection, 6 * size)), 6)
        targets = [BenchmarkTarget("Plait", "plait_targets:create_embed_runner", {"model": model})]
        for runtime in RUNTIMES:
            model_arguments = context.export_peer_model("encoder", model, runtime)
            targets.append(
                context.create_peer(
                    f"sentence-transformers {runtime}",
                    "models:create_embed_runner",
                    BATCHES,
                    **model_arguments,
                )
            )

        def describe_quality(results: list, fp32_target: BenchmarkTarget = targets[1]) -> str:
            cosines = np.vecdot(np.concatenate(results), np.concatenate(fp32_target.results))
            return f"cosine to fp32: mean {cosines.mean():.4f}, least {cosines.min():.4f}"

        run_benchmark(
            f"Embed a text: {collection.name}, {model}",
            targets,
            warm_up[: size // 2],
            rounds,
            size,
            describe_quality,
        )


def benchmark_doc2query(context: BenchmarkContext) -> None:
    """Generate five queries for each passage."""
    for collection in context.get_collections("dl19"):
        warm_up, *rounds = split_into_rounds(_get_texts(collection, sample_ids(collection, 64)), 4)
        targets = [BenchmarkTarget("Plait", "doc2query:create_plait_runner", {"model": _GENERATOR})]
        for dtype in ("float32", "bfloat16"):
            arguments, batches = (
                {"model": _GENERATOR, "dtype": dtype},
                [{"batch": size} for size in (2, 4, 8)],
            )
            name = f"transformers {dtype}"
            targets.append(BenchmarkTarget(name, "doc2query:create_transformers_runner", arguments, batches))

        def describe_quality(results: list) -> str:
            return f"{mean(len(query.split()) for query in chain(*results)):.1f} words a query"

        run_benchmark(
            f"Expand a passage: {collection.name}, {_GENERATOR}",
            targets,
            warm_up[:8],
            rounds,
            16,
            describe_quality,
        )


def sample_ids(collection: Collection, count: int) -> list[str]:
    return random.Random(0).sample(sorted(collection.documents), count)


def _get_texts(collection: Collection, ids: list[str]) -> list[str]:
    return [
        join_title_and_text(collection.documents[id].title, collection.documents[id].text)[
            :_MAX_TEXT_CHARACTERS
        ]
        for id in ids
    ]


def _get_candidates(context: BenchmarkContext, collection: Collection) -> dict[str, list[str]]:
    if collection.name == "dl19":
        return {
            id: list(hits)
            for id, hits in plait.read_run(context.data_directory / "runs" / "dl19.bm25.top100.run").items()
        }
    rankings = context.build_index(collection, embedded=True).run(collection.queries, "rrf(bm25, dense)")
    return {
        str(query.id): [id for id, _ in hits]
        for query, hits in zip(collection.queries, rankings, strict=True)
    }
