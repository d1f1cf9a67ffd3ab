"""Compiles and caches kernels. It is the only module that uses Numba's private API.

With PLAIT_BOUNDS_CHECK=1, every element, vector and tile access raises `IndexError` when it is out of bounds.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, cgutils, compiler, runtime, serialize, typeconv

from plait.errors import ModelError
from plait.models.runtimes.cpu import cpu_features
from plait.models.storage.integrity import add_checksum, verify_payload
from plait.models.storage.model_cache import get_cache_directory
from plait.utils.atomic_write import write_atomically

if numba.config.DISABLE_JIT:
    raise ModelError("Models on the CPU need Numba's compiler; unset NUMBA_DISABLE_JIT.")

# Every value that changes the generated code must be in `_KernelCache._get_path`.
CHECKS_BOUNDS = os.environ.get("PLAIT_BOUNDS_CHECK") == "1"
TILE_ROWS = cpu_features.get_tile_rows()
HAS_VNNI = cpu_features.has_vnni_instructions()
_SOURCE_BYTES = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
_JIT_OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True, "boundscheck": CHECKS_BOUNDS}
_CACHE_LINE_BYTES = 64

# Numba's helpers for generating LLVM IR, for the modules that define intrinsics.
SAFE_CONVERSION = typeconv.Conversion.safe
allocate_variable = cgutils.alloca_once_value
declare_function = cgutils.get_or_insert_function
emit_range_loop = cgutils.for_range
unpack_tuple = cgutils.unpack_tuple


class _KernelCache(caching.NullCache):
    """Stores each compiled signature in a file of its own.

    Numba's cache misses a change to a called function's file, can confuse two signatures that are saved
    concurrently, and imports the whole compiler to read an entry, which takes 0.25 s.
    """

    def __init__(self, kernel_name: str) -> None:
        self._kernel_name = kernel_name

    def load_overload(self, signature: Any, context: Any) -> Any:
        path = self._get_path(signature, context.codegen())
        try:
            payload = verify_payload(path.read_bytes(), path.name.encode())
        except OSError:
            return None
        if payload is None:
            return None
        runtime.rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        path = self._get_path(signature, result.codegen)
        # If the cache is not writable, each process compiles the kernel.
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, add_checksum(serialize.dumps(result._reduce()), path.name.encode()))

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        versions = numba.__version__, np.__version__, sys.version
        options = TILE_ROWS, HAS_VNNI, CHECKS_BOUNDS, numba.config.BOUNDSCHECK
        key = str((signature, codegen.magic_tuple(), versions, options))
        digest = hashlib.sha256(key.encode() + _SOURCE_BYTES).hexdigest()[:16]
        return get_cache_directory() / "kernels" / f"{self._kernel_name}-{digest}"


def jit_entry_point(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache its machine code on disk."""
    kernel = numba.njit(**_JIT_OPTIONS)(function)
    kernel._cache = _KernelCache(function.__name__)
    return kernel


def jit_internal(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, _nrt=True, **_JIT_OPTIONS)(function)


def jit_inline(function: Callable[..., Any]) -> Any:
    """Inline a function without atomic reference counting, so it may not allocate or return an array."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_JIT_OPTIONS)(function)


def emit_element_pointer(
    context: Any, builder: Any, matrix_type: Any, matrix: Any, indexes: list[Any], element_count: int
) -> Any:
    """Emit the pointer to `element_count` consecutive elements of a row, from `indexes` = [row, column]."""
    array = context.make_array(matrix_type)(context, builder, matrix)
    if CHECKS_BOUNDS:
        (row, column), (row_count, column_count) = indexes, unpack_tuple(builder, array.shape)
        last_column = builder.add(column, column.type(element_count - 1))
        is_invalid = cgutils.false_bit
        # An unsigned comparison also rejects a negative index.
        for index, size in ((row, row_count), (column, column_count), (last_column, column_count)):
            is_invalid = builder.or_(is_invalid, builder.icmp_unsigned(">=", index, size))
        with cgutils.if_unlikely(builder, is_invalid):
            message = f"Access to {element_count} elements is out of bounds for {matrix_type}."
            context.call_conv.return_user_exc(builder, IndexError, (message,))
    return cgutils.get_item_pointer(context, builder, matrix_type, array, indexes)


@jit_internal
def allocate_aligned(row_count: int, column_count: int, dtype: Any) -> np.ndarray:
    """Allocate a matrix of a 4-byte `dtype` on a cache line, since a load across two lines costs double."""
    buffer = np.empty(row_count * column_count + _CACHE_LINE_BYTES // 4, dtype)
    offset = -np.intp(buffer.ctypes.data) % _CACHE_LINE_BYTES // 4
    return buffer[offset : offset + row_count * column_count].reshape(row_count, column_count)


def copy_aligned(matrix: np.ndarray) -> np.ndarray:
    """Copy a matrix of a 4-byte dtype to memory that starts on a cache line."""
    copy = allocate_aligned.py_func(*matrix.shape, matrix.dtype)
    copy[:] = matrix
    return copy
