"""Runs T5 through transformers."""

import inspect
from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM, PreTrainedModel

from plait.errors import ModelError
from plait.models.runtimes.base import DecodeStep
from plait.models.runtimes.sampling import END_TOKEN_ID, START_TOKEN_ID, TOP_K
from plait.models.storage.hub import get_hub_revision, wrap_model_load


def load_t5(name: str, revision: str, device: str = "cpu") -> PreTrainedModel:
    """Load the reference model in float32, or raise `ModelError` if it is not a T5."""
    hub_revision = get_hub_revision(name, revision)
    with wrap_model_load(name):
        config = AutoConfig.from_pretrained(name, revision=hub_revision)
        is_t5 = config.model_type in ("t5", "mt5")
        if not is_t5 or (config.pad_token_id, config.eos_token_id) != (START_TOKEN_ID, END_TOKEN_ID):
            raise ModelError(f"The model {name!r} is not a T5, so it cannot generate queries.")
        # T5 overflows in half precision.
        model = AutoModelForSeq2SeqLM.from_pretrained(name, revision=hub_revision, dtype=torch.float32)
        return model.to(device).eval().requires_grad_(False)


class TorchDecoder:
    """A `Decoder` for a model from `load_t5`."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        # The parameter was renamed between releases of transformers 5.
        parameters = inspect.signature(model.forward).parameters
        self._cache_parameter = "cache" if "cache" in parameters else "past_key_values"

    def start(self, passages: Sequence[list[int]]) -> DecodeStep:
        model, key_value_cache = self._model, None
        mask = self._pad_sequences([[1] * len(ids) for ids in passages])
        input_ids = self._pad_sequences(passages)
        encoder_states = model.encoder(input_ids=input_ids, attention_mask=mask).last_hidden_state

        def decode_step(kept_rows: np.ndarray, token_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            nonlocal mask, encoder_states, key_value_cache
            row_indexes = torch.as_tensor(kept_rows, device=model.device)
            mask, encoder_states = mask[row_indexes], encoder_states[row_indexes]
            if key_value_cache is not None:
                key_value_cache.reorder_cache(row_indexes)
            output = model(
                encoder_outputs=(encoder_states,),
                attention_mask=mask,
                decoder_input_ids=torch.as_tensor(token_ids[:, None], device=model.device),
                use_cache=True,
                **{self._cache_parameter: key_value_cache},
            )
            key_value_cache = output[self._cache_parameter]
            logits, candidate_ids = output.logits[:, -1].topk(TOP_K)
            return logits.cpu().numpy(), candidate_ids.cpu().numpy()

        return decode_step

    def _pad_sequences(self, sequences: Sequence[list[int]]) -> torch.Tensor:
        tensors = [torch.tensor(sequence) for sequence in sequences]
        return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True).to(self._model.device)
