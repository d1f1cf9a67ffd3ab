"""The description of a transformer encoder, apart from its weights and from any runtime."""

from dataclasses import dataclass


class UnknownArchitectureError(Exception):
    """No model family describes the model, or a runtime does not implement a part of its spec."""


@dataclass(frozen=True, kw_only=True)
class TransformerSpec:
    """What a forward pass computes. A runtime must reject each value that it does not implement.

    Attributes:
        hidden_size: Number of components of each token's hidden state.
        layer_count: Number of transformer layers.
        head_count: Number of attention heads; it divides `hidden_size`.
        max_positions: Maximum sequence length, in tokens.
        norm_epsilon: The term that layer normalization adds to the variance.
        norm_placement: "post": each sublayer's output is added to the residual, then normalized.
        activation: The feed-forward activation under its `transformers` name, such as "gelu".
        position_encoding: "absolute": a learned embedding of the position is added to each token's.
        attention_bias: "none", or "relative": each head adds a learned bias for the distance between
            the query and the key.
        attention_window: Maximum distance between a query and a key, or None for global attention.
        pooling: A sentence-transformers pooling mode, such as "cls", "mean" or "max"; "none" keeps one
            vector for each token.
        head_activations: The activation after each linear layer that follows pooling, such as "Tanh",
            "Relu", "Normalize" (L2) or "Identity".
        masks_second_segment: The second segment is ColBERT's query padding: it has the first segment's
            token type, and no token attends to it.
    """

    hidden_size: int
    layer_count: int
    head_count: int
    max_positions: int
    norm_epsilon: float
    norm_placement: str = "post"
    activation: str = "gelu"
    position_encoding: str = "absolute"
    attention_bias: str = "none"
    attention_window: int | None = None
    pooling: str = "none"
    head_activations: tuple[str, ...] = ()
    masks_second_segment: bool = False
