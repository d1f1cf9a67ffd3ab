"""Decodes with the graphs that `export_t5_graphs` wrote."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from plait.models.runtimes.base import DecodeStep
from plait.models.runtimes.onnx.session import open_session
from plait.models.storage.model_cache import FAST_DIRECTORY

ENCODER_GRAPH, STEP_GRAPH = Path(FAST_DIRECTORY, "encoder.onnx"), Path(FAST_DIRECTORY, "step.onnx")
#: A decoding step reads every weight from memory whatever its row count, so it serves several passages.
MAX_PASSAGES_PER_STEP = 8


class CpuDecoder:
    """Runs the T5 graphs of the converted model in `directory`."""

    def __init__(self, directory: Path) -> None:
        self._encoder_session = open_session(directory / ENCODER_GRAPH)
        self._step_session = open_session(directory / STEP_GRAPH)
        inputs = self._step_session.get_inputs()
        self._memory_names = [node.name for node in inputs if node.name.startswith("memory")]
        self._past_shapes = {node.name: node.shape for node in inputs if node.name.startswith("past")}

    def start(self, passages: Sequence[list[int]]) -> DecodeStep:
        """Encode up to `MAX_PASSAGES_PER_STEP` passages, and return the function that decodes one step."""
        memories = [self._encoder_session.run(None, {"ids": np.array(ids, np.int64)}) for ids in passages]
        # An unused slot has no rows, so any encoder output can fill it.
        memories += memories[:1] * (MAX_PASSAGES_PER_STEP - len(passages))
        memory_tensors = (tensor for by_slot in zip(*memories, strict=True) for tensor in by_slot)
        feed = dict(zip(self._memory_names, memory_tensors, strict=True))
        for name, (_, head_count, _, head_size) in self._past_shapes.items():
            feed[name] = np.empty((len(passages), head_count, 0, head_size), np.float32)
        row_slots = np.arange(len(passages))

        def decode_step(active_rows: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            nonlocal row_slots
            row_slots = row_slots[active_rows]
            rows_per_slot = np.bincount(row_slots, minlength=MAX_PASSAGES_PER_STEP)
            feed.update(tokens=tokens, kept=active_rows, slot_rows=rows_per_slot)
            logits, candidates, *past = self._step_session.run(None, feed)
            feed.update(zip(self._past_shapes, past, strict=True))
            return logits, candidates

        return decode_step
