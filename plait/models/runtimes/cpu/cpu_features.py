"""Detects CPU features, and makes every choice that depends on them.

ONNX Runtime uses the host's features. Numba compiles for the target's, which are the host's unless
`NUMBA_CPU_NAME`, `NUMBA_CPU_FEATURES` or `NUMBA_ENABLE_AVX` overrides them. llvmlite and Numba are imported
on first use, so that a process that runs no model does not load LLVM.
"""

import platform
from functools import cache


def list_precisions(allows_int7x7: bool) -> list[str]:
    """Return the names of the precisions to try on this CPU, fastest first."""
    if platform.machine().lower() in ("x86_64", "amd64") and "avx512vnni" not in _get_host_features():
        return ["int7", "fp32"]
    if allows_int7x7 and _is_winograd_faster():
        return ["int7x7", "int8", "fp32"]
    return ["int8", "fp32"]


def get_tile_rows() -> int:
    """Return the number of rows of a GEMM tile whose accumulators fit in the target's vector registers."""
    return 8 if "avx512f" in _get_target_features() else 2


def has_vnni_instructions() -> bool:
    """Return whether Numba compiles for AVX-512 VNNI."""
    return "avx512vnni" in _get_target_features()


def is_vnni_gemm_fastest() -> bool:
    """Return whether the VNNI kernel outperforms ONNX Runtime, which uses AMX where the CPU has it."""
    return has_vnni_instructions() and "amx-int8" not in _get_target_features()


def _is_winograd_faster() -> bool:
    """See `kernels/gemm_vnni.py`. Intel's cores add and multiply on the same ports, so they gain nothing."""
    from llvmlite.binding import get_host_cpu_name

    return get_host_cpu_name() == "znver5"


@cache
def _get_host_features() -> frozenset[str]:
    from llvmlite.binding import get_host_cpu_features

    try:
        return frozenset(name for name, is_enabled in get_host_cpu_features().items() if is_enabled)
    except RuntimeError:  # LLVM cannot list the features on some ARM platforms
        return frozenset()


def _get_target_features() -> frozenset[str]:
    from numba import config

    if config.CPU_FEATURES is not None:
        return frozenset(flag[1:] for flag in config.CPU_FEATURES.split(",") if flag.startswith("+"))
    return frozenset(name for name in _get_host_features() if config.ENABLE_AVX or not name.startswith("avx"))
