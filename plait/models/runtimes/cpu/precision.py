"""The number formats in which the CPU runtimes multiply activations by weights."""

from typing import NamedTuple


class Precision(NamedTuple):
    #: Stored in a model's manifest, and the name of the directory of its layers.
    name: str
    #: Maximum magnitude of an int8 weight; 0 for float32 weights.
    max_weight: int
    #: Maximum value of a uint8 activation; 0 for float32 activations.
    max_activation: int

    @property
    def is_quantized(self) -> bool:
        return self.max_weight > 0

    @property
    def allows_winograd(self) -> bool:
        """Whether the sum of a weight and an activation fits in a byte; see `kernels/gemm_vnni.py`."""
        return self.is_quantized and self.max_weight <= 63 and self.max_activation <= 127


FP32 = Precision("fp32", max_weight=0, max_activation=0)
W8A8 = Precision("int8", max_weight=127, max_activation=255)
#: x86 without VNNI adds pairs of products in 16 bits, which 8-bit weights overflow.
W7A8 = Precision("int7", max_weight=63, max_activation=255)
W7A7 = Precision("int7x7", max_weight=63, max_activation=127)
PRECISIONS = {precision.name: precision for precision in (FP32, W8A8, W7A8, W7A7)}
