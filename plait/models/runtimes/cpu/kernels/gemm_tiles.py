"""Integer GEMM microkernels, whose accumulators stay in vector registers.

Each multiplies TILE_ROWS x `depth` by `depth` x TILE_COLUMNS, from an origin (row, column) in each matrix.
All matrices are int32. An element of an operand packs several narrower integers, and the product of two
elements is their dot product.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from plait.models.runtimes.cpu.kernels.jit import (
    HAS_VNNI,
    TILE_ROWS,
    allocate_variable,
    declare_function,
    emit_element_pointer,
    emit_range_loop,
    unpack_tuple,
)
from plait.models.runtimes.cpu.kernels.simd import (
    IR_INT32_VECTOR,
    VECTOR_WIDTH,
    emit_broadcast,
    emit_vector_pointer,
)

TILE_COLUMNS = 2 * VECTOR_WIDTH
_ORIGIN = types.UniTuple(types.intp, 2)
#: The position of each matrix among an intrinsic's arguments. Its origin is the next argument.
_LEFT, _RIGHT, _OUTPUT, _ROW_TERMS, _COLUMN_TERMS = range(0, 10, 2)


class _TileEmitter:
    """Emits the LLVM IR of one tile. Rows and columns are offsets from a matrix's origin."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self._context, self._builder = context, builder
        self._argument_types, self._arguments = signature.args, arguments
        cells = product(range(TILE_ROWS), range(0, TILE_COLUMNS, VECTOR_WIDTH))
        self._accumulators = {cell: allocate_variable(builder, IR_INT32_VECTOR(None)) for cell in cells}

    def load_broadcast(self, operand: int, row: Any, column: Any) -> Any:
        pointer = emit_element_pointer(*self._locate_element(operand, row, column), element_count=1)
        return emit_broadcast(self._builder, self._builder.load(pointer))

    def load_vector(self, operand: int, row: Any, column: Any) -> Any:
        return self._builder.load(emit_vector_pointer(*self._locate_element(operand, row, column)), align=4)

    def update_accumulators(self, emit_update: Callable[[Any, int, int], Any]) -> None:
        """Replace each accumulator with `emit_update(accumulator, row, column)`."""
        for cell, variable in self._accumulators.items():
            self._builder.store(emit_update(self._builder.load(variable), *cell), variable)

    def accumulate_products(self, emit_dot_product: Callable[..., Any], depth_index: Any) -> None:
        self.update_accumulators(
            lambda accumulator, row, column: emit_dot_product(
                self._builder,
                accumulator,
                self.load_broadcast(_LEFT, row, depth_index),
                self.load_vector(_RIGHT, depth_index, column),
            )
        )

    def store_accumulators(self) -> None:
        for cell, variable in self._accumulators.items():
            accumulator = self._builder.load(variable)
            self._builder.store(
                accumulator, emit_vector_pointer(*self._locate_element(_OUTPUT, *cell)), align=4
            )

    def _locate_element(self, operand: int, *offsets: Any) -> tuple[Any, Any, Any, Any, list[Any]]:
        """Return the arguments of `emit_vector_pointer` for the element at `offsets`."""
        origin = unpack_tuple(self._builder, self._arguments[operand + 1])
        indexes = [
            self._builder.add(start, start.type(offset) if isinstance(offset, int) else offset)
            for start, offset in zip(origin, offsets, strict=True)
        ]
        return self._context, self._builder, self._argument_types[operand], self._arguments[operand], indexes


@intrinsic
def multiply_int16_tile(
    _: Any, left: Any, left_origin: Any, right: Any, right_origin: Any, output: Any, output_origin: Any,
    depth: Any,
) -> Any:  # fmt: skip
    """Multiply operands whose elements are pairs of int16."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        tile = _TileEmitter(context, builder, signature, arguments)
        with emit_range_loop(builder, arguments[-1]) as loop:
            tile.accumulate_products(_emit_int16_dot_product, loop.index)
        tile.store_accumulators()

    return types.void(left, _ORIGIN, right, _ORIGIN, output, _ORIGIN, types.intp), generate_code


@intrinsic
def multiply_int8_tile(
    _: Any, left: Any, left_origin: Any, right: Any, right_origin: Any, output: Any, output_origin: Any,
    row_terms: Any, row_terms_origin: Any, column_terms: Any, column_terms_origin: Any,
    depth: Any, group_count: Any,
) -> Any:  # fmt: skip
    """Multiply operands whose elements are four bytes: uint8 in `left`, int8 in `right`.

    Each accumulator starts from its row's term plus its column's. The depth begins with `group_count` groups
    of three segments of VECTOR_WIDTH elements. The first two segments of a row, a and b, and those of a
    column, x and y, contribute (a + y)(b + x); see `gemm_vnni.py`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        tile, (depth, group_count) = _TileEmitter(context, builder, signature, arguments), arguments[-2:]

        def emit_winograd_product(first: Any, second: Any, accumulator: Any, row: int, column: int) -> Any:
            factors = (
                _emit_bytewise_sum(
                    builder, tile.load_broadcast(_LEFT, row, i), tile.load_vector(_RIGHT, j, column)
                )
                for i, j in ((first, second), (second, first))
            )
            return _emit_int8_dot_product(builder, accumulator, *factors)

        tile.update_accumulators(
            lambda _, row, column: builder.add(
                tile.load_broadcast(_ROW_TERMS, row, 0), tile.load_vector(_COLUMN_TERMS, 0, column)
            )
        )
        segment_size, group_size = depth.type(VECTOR_WIDTH), depth.type(3 * VECTOR_WIDTH)
        with emit_range_loop(builder, group_count) as outer, emit_range_loop(builder, segment_size) as inner:
            first = builder.add(builder.mul(outer.index, group_size), inner.index)
            second = builder.add(first, segment_size)
            tile.update_accumulators(partial(emit_winograd_product, first, second))
            # One direct product for each Winograd product balances the multiply and add ports.
            tile.accumulate_products(_emit_int8_dot_product, builder.add(second, segment_size))
        with emit_range_loop(builder, depth, start=builder.mul(group_count, group_size)) as loop:
            tile.accumulate_products(_emit_int8_dot_product, loop.index)
        tile.store_accumulators()

    matrices = left, right, output, row_terms, column_terms
    operand_types = [operand_type for matrix in matrices for operand_type in (matrix, _ORIGIN)]
    return types.void(*operand_types, types.intp, types.intp), generate_code


def _emit_int16_dot_product(builder: Any, accumulator: Any, *factors: Any) -> Any:
    """On x86, LLVM selects one instruction (pmaddwd) for the dot products."""
    narrow_type, wide_type = (ir.VectorType(ir.IntType(bits), 2 * VECTOR_WIDTH) for bits in (16, 32))
    products = builder.mul(
        *(builder.sext(builder.bitcast(factor, narrow_type), wide_type) for factor in factors)
    )
    masks = (IR_INT32_VECTOR(list(range(first, 2 * VECTOR_WIDTH, 2))) for first in (0, 1))
    return builder.add(
        accumulator, builder.add(*(builder.shuffle_vector(products, products, mask) for mask in masks))
    )


def _emit_int8_dot_product(builder: Any, accumulator: Any, unsigned: Any, signed: Any) -> Any:
    if not HAS_VNNI:
        return _emit_portable_int8_dot_product(builder, accumulator, unsigned, signed)
    function_type = ir.FunctionType(IR_INT32_VECTOR, [IR_INT32_VECTOR] * 3)
    function = declare_function(builder.module, function_type, "llvm.x86.avx512.vpdpbusd.512")
    return builder.call(function, [accumulator, unsigned, signed])


def _emit_portable_int8_dot_product(builder: Any, accumulator: Any, unsigned: Any, signed: Any) -> Any:
    """The result of vpdpbusd, so that tests run the VNNI kernel on any CPU. ONNX Runtime is faster."""
    int16_type = ir.VectorType(ir.IntType(16), 2 * VECTOR_WIDTH)
    byte_bits = int16_type([8] * int16_type.count)
    unsigned, signed = builder.bitcast(unsigned, int16_type), builder.bitcast(signed, int16_type)
    low_bytes = builder.shl(unsigned, byte_bits), builder.shl(signed, byte_bits)
    for unsigned_bytes, signed_bytes in (low_bytes, (unsigned, signed)):
        factors = builder.lshr(unsigned_bytes, byte_bits), builder.ashr(signed_bytes, byte_bits)
        accumulator = _emit_int16_dot_product(builder, accumulator, *factors)
    return accumulator


def _emit_bytewise_sum(builder: Any, *terms: Any) -> Any:
    byte_vectors = (builder.bitcast(term, ir.VectorType(ir.IntType(8), 4 * VECTOR_WIDTH)) for term in terms)
    return builder.bitcast(builder.add(*byte_vectors), IR_INT32_VECTOR)
