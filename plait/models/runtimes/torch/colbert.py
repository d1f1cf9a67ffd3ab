"""Runs ColBERT through sentence-transformers."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
import torch
from sentence_transformers import MultiVectorEncoder

from plait.errors import ModelError
from plait.models.storage.hub import get_hub_revision, wrap_model_load
from plait.models.tokenization.tokenizer import TokenizedInput
from plait.utils.fork_barrier import delay_fork

_GPU_BATCH_SIZE = 64
_COLBERT_MODULES = ["Transformer", "Dense", "MultiVectorMask", "Normalize"]


def load_colbert(name: str, revision: str, device: str = "cpu") -> MultiVectorEncoder:
    """Load the reference model in float32, or raise `ModelError` if it is not a ColBERT checkpoint."""
    with wrap_model_load(name):
        model = MultiVectorEncoder(name, revision=get_hub_revision(name, revision), device=device)
    # Any other transformer loads too, but with a random projection and no query padding.
    if [type(module).__name__ for module in model] != _COLBERT_MODULES or not model[0].query_expansion:
        raise ModelError(f"The model {name!r} is not a ColBERT checkpoint, such as colbert-ir/colbertv2.0.")
    return model.float().eval()


class TorchColbert:
    """A `Runtime` that returns one vector for each token."""

    def __init__(self, model: MultiVectorEncoder) -> None:
        self._model = model

    def run(self, inputs: Sequence[TokenizedInput]) -> list[np.ndarray]:
        # Padding changes torch's results slightly, which is acceptable only for a GPU's speed.
        batch_size = 1 if self._model.device.type == "cpu" else _GPU_BATCH_SIZE
        batches = batched(inputs, batch_size, strict=False)
        return [vectors for batch in batches for vectors in self._run_batch(batch)]

    @delay_fork()
    def _run_batch(self, inputs: Sequence[TokenizedInput]) -> list[np.ndarray]:
        device, transformer, projection = self._model.device, self._model[0].auto_model, self._model[1]
        tensors = [torch.tensor(sequence.ids) for sequence in inputs]
        ids = torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)
        mask = torch.arange(ids.shape[1]) < torch.tensor([[sequence.second_segment] for sequence in inputs])
        with torch.inference_mode():
            output = transformer(input_ids=ids.to(device), attention_mask=mask.to(device))
            features = projection({"token_embeddings": output.last_hidden_state})
            vectors = features["token_embeddings"].cpu().numpy()
        return [rows[: len(sequence.ids)] for rows, sequence in zip(vectors, inputs, strict=True)]
