"""The peers' encoders and cross-encoders, all on the same weights as Plait's."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_INT8 = "onnx/model_int8.onnx"
_SENTENCE_TRANSFORMERS: dict[str, dict[str, Any]] = {
    "torch": {},
    "torch bf16": {"model_kwargs": {"dtype": "bfloat16"}},
    "ONNX int8": {"backend": "onnx", "model_kwargs": {"file_name": _INT8}},
    "OpenVINO": {"backend": "openvino", "model_kwargs": {"file_name": "openvino/openvino_model.xml"}},
    "OpenVINO int8": {
        "backend": "openvino",
        "model_kwargs": {"file_name": "openvino/openvino_model_int8.xml"},
    },
}
RUNTIMES = list(_SENTENCE_TRANSFORMERS)
Scorer = Callable[[str, Sequence[str], int], Any]


def get_runtime_options(runtime: str) -> dict[str, Any]:
    return {**_SENTENCE_TRANSFORMERS[runtime]}


def load_model(model_type: str, directory: str, runtime: str) -> Any:
    from sentence_transformers import CrossEncoder, SentenceTransformer

    return (SentenceTransformer if model_type == "encoder" else CrossEncoder)(
        directory, device="cpu", **get_runtime_options(runtime)
    )


def create_scorer(model_type: str, directory: str, runtime: str) -> Scorer:
    if runtime in ("fastembed", "FlashRank"):
        return _batch_by_length((_load_fastembed if runtime == "fastembed" else _load_flashrank)(directory))
    import torch

    model = load_model(model_type, directory, runtime)
    # The logit, so that a sigmoid in low precision makes no ties.
    options = {"activation_fn": torch.nn.Identity(), "show_progress_bar": False}
    return lambda query, texts, batch: model.predict(
        [(query, text) for text in texts], batch_size=batch, **options
    )


def create_rerank_runner(**model: str) -> Callable[..., list[list[float]]]:
    score = create_scorer(**model)
    return lambda work, batch=32: [list(map(float, score(query, texts, batch))) for query, texts in work]


def create_embed_runner(**model: str) -> Callable[..., list[list[float]]]:
    encoder = load_model(**model)
    return lambda texts, batch=32: encoder.encode(texts, batch_size=batch)[:50].tolist()


def _batch_by_length(score: Callable[[str, list[str]], Sequence[float]]) -> Scorer:
    """These two pad what they are given as it comes, so do for them what sentence-transformers does."""

    def score_in_batches(query: str, texts: Sequence[str], batch: int) -> np.ndarray:
        order, scores = np.argsort([len(text) for text in texts]), np.empty(len(texts))
        for start in range(0, len(texts), batch):
            part = order[start : start + batch]
            scores[part] = score(query, [texts[position] for position in part])
        return scores

    return score_in_batches


def _load_fastembed(directory: str) -> Callable[[str, list[str]], Sequence[float]]:
    from fastembed.common.model_description import ModelSource
    from fastembed.rerank.cross_encoder import TextCrossEncoder

    TextCrossEncoder.add_custom_model("local/model", sources=ModelSource(hf="local/model"), model_file=_INT8)
    model = TextCrossEncoder("local/model", specific_model_path=directory)
    return lambda query, texts: list(model.rerank(query, texts, batch_size=len(texts)))


def _load_flashrank(directory: str) -> Callable[[str, list[str]], Sequence[float]]:
    from flashrank import Ranker, RerankRequest
    from flashrank.Config import model_file_map

    # It loads only models from its own list, so the same weights go in under one of those names.
    name = "ms-marco-MiniLM-L-12-v2"
    with tempfile.TemporaryDirectory() as cache:
        shutil.copytree(
            directory, Path(cache, name), ignore=shutil.ignore_patterns("onnx", "openvino", "*.safetensors")
        )
        shutil.copy(Path(directory, _INT8), Path(cache, name, model_file_map[name]))
        ranker = Ranker(name, cache_dir=cache)

    def score(query: str, texts: list[str]) -> list[float]:
        results = ranker.rerank(
            RerankRequest(query, [{"id": position, "text": text} for position, text in enumerate(texts)])
        )
        return [result["score"] for result in sorted(results, key=lambda result: result["id"])]

    return score
