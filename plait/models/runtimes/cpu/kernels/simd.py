"""A Numba type for a vector of sixteen float32 values, and its operations.

Numba vectorizes some loops and silently leaves others scalar, which are then five times as slow. These are
LLVM's portable vector operations, so LLVM selects the instructions for the target CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_cast, models, overload, register_model

from plait.models.runtimes.cpu.kernels.jit import SAFE_CONVERSION, declare_function, emit_element_pointer

VECTOR_WIDTH = 16
IR_INT32_VECTOR = ir.VectorType(ir.IntType(32), VECTOR_WIDTH)
_IR_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), VECTOR_WIDTH)
#: Allows fused multiply-add, and assumes no NaN and no signed zero.
_FAST_MATH_FLAGS = ["contract", "nnan", "nsz"]


class Float32x16(types.Type):
    """A scalar converts to it implicitly, by broadcasting."""

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return SAFE_CONVERSION if isinstance(other, types.Number) else None


_VECTOR = Float32x16("Float32x16")
register_model(Float32x16)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _IR_FLOAT_VECTOR)
)


def emit_broadcast(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, VECTOR_WIDTH)(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, IR_INT32_VECTOR(None))


@lower_cast(types.Number, Float32x16)
def _cast_scalar(context: Any, builder: Any, scalar_type: Any, _: Any, scalar: Any) -> Any:
    return emit_broadcast(builder, context.cast(builder, scalar, scalar_type, types.float32))


def emit_vector_pointer(context: Any, builder: Any, matrix_type: Any, matrix: Any, indexes: list[Any]) -> Any:
    """Emit the pointer to the vector from `indexes` = [row, column] of a C-contiguous matrix."""
    pointer = emit_element_pointer(context, builder, matrix_type, matrix, indexes, VECTOR_WIDTH)
    return builder.bitcast(
        pointer, ir.VectorType(context.get_data_type(matrix_type.dtype), VECTOR_WIDTH).as_pointer()
    )


@intrinsic
def load_vector(_: Any, matrix_type: Any, row: Any, column: Any) -> Any:
    """Load from a float32 matrix, or convert from an int32 matrix."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        matrix, *indexes = arguments
        vector = builder.load(emit_vector_pointer(context, builder, matrix_type, matrix, indexes), align=4)
        return vector if matrix_type.dtype == types.float32 else builder.sitofp(vector, _IR_FLOAT_VECTOR)

    return _VECTOR(matrix_type, types.intp, types.intp), generate_code


@intrinsic
def store_vector(_: Any, matrix_type: Any, row: Any, column: Any, vector: Any) -> Any:
    """Store to a float32 matrix, or round to the nearest integers for an 8-bit or 16-bit matrix."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        matrix, *indexes, vector = arguments
        if matrix_type.dtype != types.float32:
            narrow_type = ir.VectorType(ir.IntType(matrix_type.dtype.bitwidth), VECTOR_WIDTH)
            vector = builder.trunc(_emit_round_to_low_bits(builder, vector), narrow_type)
        builder.store(vector, emit_vector_pointer(context, builder, matrix_type, matrix, indexes), align=1)

    return types.void(matrix_type, types.intp, types.intp, _VECTOR), generate_code


def _emit_round_to_low_bits(builder: Any, vector: Any, offset: int = 0) -> Any:
    """Adding 1.5 * 2**23 leaves `round(vector) + offset` in the low 22 bits of the mantissa."""
    magic_number = _IR_FLOAT_VECTOR([1.5 * 2**23 + offset] * VECTOR_WIDTH)
    return builder.bitcast(builder.fadd(vector, magic_number, flags=["contract"]), IR_INT32_VECTOR)


def _emit_llvm_call(builder: Any, name: str, *arguments: Any) -> Any:
    result_type = _IR_FLOAT_VECTOR.element if "reduce" in name else _IR_FLOAT_VECTOR
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = declare_function(builder.module, function_type, f"llvm.{name}.v{VECTOR_WIDTH}f32")
    return builder.call(function, arguments, fastmath=[*_FAST_MATH_FLAGS, "reassoc"])


def _define_unary(emit: Callable[[Any, Any], Any], result_type: Any = _VECTOR) -> Any:
    return intrinsic(
        lambda _, x: (result_type(_VECTOR), lambda _, builder, __, operands: emit(builder, *operands))
    )


def _define_binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    return intrinsic(
        lambda _, x, y: (_VECTOR(_VECTOR, _VECTOR), lambda _, builder, __, operands: emit(builder, *operands))
    )


def _define_operator(python_operator: Callable[..., Any], instruction: str) -> None:
    apply = _define_binary(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=_FAST_MATH_FLAGS))
    overload(python_operator)(lambda x, y: (lambda x, y: apply(x, y)) if _VECTOR in (x, y) else None)


def _emit_exp2_integer(builder: Any, exponent: Any) -> Any:
    biased_exponent = _emit_round_to_low_bits(builder, exponent, 127)
    return builder.bitcast(
        builder.shl(biased_exponent, IR_INT32_VECTOR([23] * VECTOR_WIDTH)), _IR_FLOAT_VECTOR
    )


def _emit_int16_pairs(builder: Any, *vectors: Any) -> Any:
    int16_type = ir.VectorType(ir.IntType(16), 2 * VECTOR_WIDTH)
    low, high = (builder.bitcast(_emit_round_to_low_bits(builder, vector), int16_type) for vector in vectors)
    order = [offset + index for index in range(0, 2 * VECTOR_WIDTH, 2) for offset in (0, 2 * VECTOR_WIDTH)]
    mask = ir.VectorType(IR_INT32_VECTOR.element, 2 * VECTOR_WIDTH)(order)
    return builder.bitcast(builder.shuffle_vector(low, high, mask), _IR_FLOAT_VECTOR)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
broadcast = _define_unary(lambda builder, x: x)
floor = _define_unary(lambda builder, x: _emit_llvm_call(builder, "floor", x))
absolute = _define_unary(lambda builder, x: _emit_llvm_call(builder, "fabs", x))
#: 2**x, for integers from -126 to 127.
exp2_integer = _define_unary(_emit_exp2_integer)
#: Rounds two vectors to int16 and interleaves them. The result is a bit pattern, only to be stored.
pack_int16_pairs = _define_binary(_emit_int16_pairs)
maximum = _define_binary(lambda builder, x, y: _emit_llvm_call(builder, "maxnum", x, y))
minimum = _define_binary(lambda builder, x, y: _emit_llvm_call(builder, "minnum", x, y))
reduce_max = _define_unary(
    lambda builder, x: _emit_llvm_call(builder, "vector.reduce.fmax", x), types.float32
)
reduce_sum = _define_unary(
    lambda builder, x: _emit_llvm_call(builder, "vector.reduce.fadd", x.type.element(0), x), types.float32
)
