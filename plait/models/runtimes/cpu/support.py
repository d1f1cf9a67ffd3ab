"""The values of `TransformerSpec` that the CPU runtime implements."""

from collections.abc import Callable

import numpy as np

from plait.models.architectures.spec import TransformerSpec, UnknownArchitectureError

_SUPPORTED_VALUES: dict[str, tuple[object, ...]] = {
    "norm_placement": ("post",),
    "activation": ("gelu",),
    "position_encoding": ("absolute",),
    "attention_bias": ("none", "relative"),
    "attention_window": (None,),
    "pooling": ("cls", "mean", "max", "none"),
}
HEAD_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Tanh": np.tanh,
    "Relu": lambda x: np.maximum(x, 0),
    "Normalize": lambda x: x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12),
    "Identity": lambda x: x,
}


def require_cpu_support(spec: TransformerSpec) -> None:
    """Check that the CPU runtime implements every part of `spec`.

    Raises:
        UnknownArchitectureError: It does not; the message names each such field and its value.
    """
    unsupported = [
        f"{field}={getattr(spec, field)!r}"
        for field, values in _SUPPORTED_VALUES.items()
        if getattr(spec, field) not in values
    ]
    if not set(spec.head_activations).issubset(HEAD_ACTIVATIONS):
        unsupported.append(f"head_activations={spec.head_activations!r}")
    if unsupported:
        raise UnknownArchitectureError(", ".join(unsupported))
