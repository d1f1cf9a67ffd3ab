"""Post-training quantization of weights. Unless stated, a `weight` has shape (outputs, input channels)."""

import numpy as np

#: GPTQ applies the corrections for this many channels in one matrix product.
_GPTQ_BLOCK_CHANNELS = 64


def compute_weight_scales(weight: np.ndarray, max_weight: int) -> np.ndarray:
    """Return the scale at which each output's weights fill [-max_weight, max_weight]."""
    return np.maximum(np.abs(weight).max(axis=1), 1e-12) / np.float32(max_weight)


def compute_smoothing_divisors(abs_max: np.ndarray, weight: np.ndarray, strength: float) -> np.ndarray:
    """Return the divisor of each input channel, which multiplies its weights (SmoothQuant, Xiao et al. 2023).

    A few outlier channels would otherwise leave the rest only a few quantization levels.

    Args:
        abs_max: The maximum magnitude of each input channel on the calibration samples.
        weight: The layer's weights.
        strength: The fraction of a channel's range that moves into the weights.
    """
    # A channel that is small on the calibration samples may be large on other text.
    abs_max = np.maximum(abs_max, np.median(abs_max) + 1e-3)
    return abs_max**strength / (np.abs(weight).max(axis=0) + 1e-6) ** (1 - strength)


def apply_hadamard(matrix: np.ndarray, stride: int, *, inverse: bool = False) -> np.ndarray:
    """Apply an 8-point Hadamard transform to channels `stride` apart, in blocks of `8 * stride` columns.

    Columns after the last whole block are unchanged.
    """
    from scipy.linalg import hadamard

    end = matrix.shape[1] // (8 * stride) * (8 * stride)
    blocks = hadamard(8, np.float32) @ matrix[:, :end].reshape(-1, 8, stride) / (8 if inverse else 1)
    return np.hstack([blocks.reshape(len(matrix), end), matrix[:, end:]])


def quantize_gptq(weights: np.ndarray, inputs: np.ndarray, max_weight: int) -> np.ndarray:
    """Round `weights` to int8 so that the errors cancel on `inputs` (GPTQ, Frantar et al. 2023).

    Channels are rounded from last to first, and each compensates for the errors of those before it.

    Args:
        weights: Shape (input channels, outputs), already divided by their scales.
        inputs: Calibration activations of shape (samples, input channels).
        max_weight: The maximum magnitude of the result.
    """
    hessian = (inputs.T @ inputs).astype(np.float64)
    # There are few samples, so the damping weights them equally with round-to-nearest.
    np.fill_diagonal(hessian, hessian.diagonal() + hessian.diagonal().mean() + 1e-12)
    cholesky = np.linalg.cholesky(hessian)
    feedback = (cholesky / cholesky.diagonal()).T.astype(np.float32, order="C")
    quantized, errors = np.empty(weights.shape, np.int8), np.zeros(weights.shape, np.float32)
    for start in reversed(range(0, len(weights), _GPTQ_BLOCK_CHANNELS)):
        end = min(start + _GPTQ_BLOCK_CHANNELS, len(weights))
        block_targets = weights[start:end] + feedback[start:end, end:] @ errors[end:]
        for channel in reversed(range(start, end)):
            target = block_targets[channel - start] + feedback[channel, channel:end] @ errors[channel:end]
            quantized[channel] = target.round().clip(-max_weight, max_weight)
            errors[channel] = weights[channel] - quantized[channel]
    return quantized
