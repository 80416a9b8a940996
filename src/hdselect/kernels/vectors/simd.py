"""Raw pointers and 64-byte SIMD vectors for Numba.

The loops of a bootstrap replicate have a few dozen elements, where auto-vectorised code spends more on alias checks and
remainder loops than on arithmetic. The solver therefore pads its arrays to whole vectors and uses explicit vector
operations, which LLVM splits to fit the target processor. A pointer does not keep its array alive.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from hdselect.arrays import Array
from hdselect.kernels.jit import INNER_OPTIONS

Pointer = Any
Vector = Any

VECTOR_BYTES = 64
PADDING = 16
"""Lengths are padded to a multiple of this, a whole number of vectors in either precision."""

# Allow fused multiply-add, and no other fast-math transformation.
_FMA_FLAGS = ("contract",)


def allocate_aligned_zeros(count: int, dtype: Any) -> Array:
    """Return a flat array of `count` zeros that starts on a vector boundary."""
    return allocate_aligned(count, dtype, np.zeros)


def allocate_aligned(count: int, dtype: Any, allocate: Callable[..., Array] = np.empty) -> Array:
    """Return a flat array of `count` elements that starts on a vector boundary; uninitialised by default."""
    buffer = allocate(count + PADDING, dtype=dtype)
    start = -buffer.ctypes.data % VECTOR_BYTES // buffer.itemsize
    return buffer[start : start + count]


class _VectorType(types.Type):
    """The Numba type of a SIMD vector of `dtype`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"Vector({dtype})")


class _VectorModel(models.PrimitiveModel):
    """The LLVM representation of `_VectorType`."""

    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


register_model(_VectorType)(_VectorModel)


def _define_intrinsic(get_result_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that makes `emit(context, builder, signature, *values)` a Numba intrinsic.

    The intrinsic takes one to three arguments, and `get_result_type` maps their types to that of the result.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def resolve_signature(*arguments: Any) -> Any:
            def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                return emit(context, builder, signature, *values)

            return get_result_type(*arguments)(*arguments), generate_code

        by_arity = [
            lambda _, a: resolve_signature(a),
            lambda _, a, b: resolve_signature(a, b),
            lambda _, a, b, c: resolve_signature(a, b, c),
        ]
        return intrinsic(by_arity[emit.__code__.co_argcount - 4])

    return decorate


def _get_first_type(first: Any, *_: Any) -> Any:
    return first


def _call_llvm_intrinsic(
    builder: Any, name: str, result_type: Any, *arguments: Any, fastmath: tuple[str, ...] = ()
) -> Any:
    """Call an LLVM intrinsic that is overloaded on its last argument."""
    vector = arguments[-1].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments, fastmath=fastmath)


def _make_constant_vector(vector_type: Any, value: float) -> Any:
    return ir.Constant(vector_type, [value] * vector_type.count)


def _emit_select(builder: Any, comparison: str, left: Any, right: Any) -> Any:
    """Emit a lane-wise choice of `left` where `left <comparison> right` holds, and of `right` elsewhere."""
    return builder.select(builder.fcmp_ordered(comparison, left, right), left, right)


@_define_intrinsic(lambda array: types.CPointer(array.dtype))
def get_pointer(context: Any, builder: Any, signature: Any, array: Any) -> Any:
    """Return a pointer to the first element of a contiguous array."""
    return context.make_array(signature.args[0])(context, builder, array).data


@_define_intrinsic(_get_first_type)
def offset_pointer(context: Any, builder: Any, signature: Any, pointer: Any, count: Any) -> Any:
    """Return `pointer` advanced by `count` elements."""
    return builder.gep(pointer, [context.cast(builder, count, signature.args[1], types.intp)])


@_define_intrinsic(lambda address, dtype: types.CPointer(dtype.dtype))
def cast_to_pointer(context: Any, builder: Any, signature: Any, address: Any, dtype: Any) -> Any:
    """Return the integer `address` as a pointer to elements of the NumPy type `dtype`."""
    return builder.inttoptr(address, context.get_value_type(signature.return_type))


@_define_intrinsic(lambda pointer: types.intp)
def count_lanes(context: Any, builder: Any, signature: Any, pointer: Any) -> Any:
    """Return the number of lanes in a vector of the pointer's element type."""
    return context.get_constant(types.intp, _VectorType(signature.args[0].dtype).count)


@_define_intrinsic(lambda pointer, index: _VectorType(pointer.dtype))
def load(context: Any, builder: Any, signature: Any, pointer: Any, index: Any) -> Any:
    """Return the vector that starts at pointer[index]."""
    vector_type = context.get_value_type(signature.return_type)
    return builder.load(builder.bitcast(builder.gep(pointer, [index]), vector_type.as_pointer()), align=4)


@_define_intrinsic(lambda *_: types.none)
def store(context: Any, builder: Any, signature: Any, pointer: Any, index: Any, vector: Any) -> Any:
    """Write a vector at pointer[index]."""
    builder.store(vector, builder.bitcast(builder.gep(pointer, [index]), vector.type.as_pointer()), align=4)
    return context.get_dummy_value()


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector_type: Any) -> Any:
    """Emit a broadcast of the scalar `value` to `vector_type`. A vector is returned unchanged."""
    if value_type == vector_type:
        return value
    undefined = ir.Constant(context.get_value_type(vector_type), ir.Undefined)
    first_lane = builder.insert_element(
        undefined, context.cast(builder, value, value_type, vector_type.dtype), ir.IntType(32)(0)
    )
    return builder.shuffle_vector(
        first_lane, undefined, ir.Constant(ir.VectorType(ir.IntType(32), vector_type.count), None)
    )


@_define_intrinsic(lambda pointer, value: _VectorType(pointer.dtype))
def splat(context: Any, builder: Any, signature: Any, pointer: Any, value: Any) -> Any:
    """Return a vector of the pointer's element type with `value` in every lane."""
    return _emit_broadcast(context, builder, value, signature.args[1], signature.return_type)


def _define_lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """Return a binary lane-wise intrinsic. Either operand may be a scalar, which is broadcast."""

    @_define_intrinsic(lambda left, right: left if isinstance(left, _VectorType) else right)
    def emit_operation(context: Any, builder: Any, signature: Any, left: Any, right: Any) -> Any:
        operands = zip((left, right), signature.args, strict=True)
        return emit(
            builder, *(_emit_broadcast(context, builder, *operand, signature.return_type) for operand in operands)
        )

    return emit_operation


def _define_operator(symbols: tuple[Any, ...], instruction: str) -> None:
    """Overload the Python operators `symbols` for vectors with the LLVM `instruction`."""
    operation = _define_lanewise(
        lambda builder, left, right: getattr(builder, instruction)(left, right, flags=_FMA_FLAGS)
    )

    def resolve_overload(left: Any, right: Any) -> Any:
        if isinstance(left, _VectorType) or isinstance(right, _VectorType):
            return lambda left, right: operation(left, right)
        return None

    for symbol in symbols:
        overload(symbol, jit_options=INNER_OPTIONS, strict=False)(resolve_overload)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul,), "fmul")
_define_operator((operator.truediv,), "fdiv")
maximum = _define_lanewise(lambda builder, left, right: _emit_select(builder, ">", left, right))
minimum = _define_lanewise(lambda builder, left, right: _emit_select(builder, "<", left, right))


@_define_intrinsic(_get_first_type)
def absolute(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    """Return the absolute value of each lane."""
    return _call_llvm_intrinsic(builder, "fabs", vector.type, vector)


@_define_intrinsic(lambda vector: vector.dtype)
def reduce_sum(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""
    element = vector.type.element
    return _call_llvm_intrinsic(builder, "vector.reduce.fadd", element, element(-0.0), vector, fastmath=("reassoc",))


def _emit_shuffle(builder: Any, left: Any, right: Any, lane_indices: Iterable[int]) -> Any:
    """Emit a vector of the given lanes of the concatenation of `left` and `right`."""
    lane_indices = list(lane_indices)
    return builder.shuffle_vector(
        left, right, ir.Constant(ir.VectorType(ir.IntType(32), len(lane_indices)), lane_indices)
    )


def _emit_group_halving(builder: Any, left: Any, right: Any, group_size: int) -> Any:
    """Emit one vector from `left` and `right` by adding the two halves of each group of `group_size` lanes."""
    lower_lanes = [lane for lane in range(2 * left.type.count) if not lane & (group_size // 2)]
    upper_lanes = (lane + group_size // 2 for lane in lower_lanes)
    return builder.fadd(
        _emit_shuffle(builder, left, right, lower_lanes), _emit_shuffle(builder, left, right, upper_lanes)
    )


@_define_intrinsic(lambda vectors: types.UniTuple(vectors.dtype.dtype, 4))
def reduce_sum_four(context: Any, builder: Any, signature: Any, vectors: Any) -> Any:
    """Return the lane sums of four vectors, with fewer shuffles than four separate reductions."""
    a, b, c, d = cgutils.unpack_tuple(builder, vectors)
    group_size = a.type.count
    pairs = _emit_group_halving(builder, a, b, group_size), _emit_group_halving(builder, c, d, group_size)
    sums = _emit_group_halving(builder, *pairs, group_size // 2)
    while sums.type.count > 4:
        halves = (_emit_shuffle(builder, sums, sums, range(start, sums.type.count, 2)) for start in (0, 1))
        sums = builder.fadd(*halves)
    return cgutils.pack_array(builder, [builder.extract_element(sums, ir.IntType(32)(lane)) for lane in range(4)])


def _emit_scan(builder: Any, vector: Any, carry: Any, is_forward: bool) -> Any:
    """Emit a cumulative sum of the lanes in log2(lanes) steps, continued from the last sum in `carry`.

    In groups that double in size, each lane of the second half adds the last lane of the first half.
    """
    count = vector.type.count
    zeros = _make_constant_vector(vector.type, -0.0)
    half = 1
    reversal_mask = 0 if is_forward else count - 1
    while half < count:
        sources = (
            (((lane ^ reversal_mask) & -half) - 1) ^ reversal_mask if (lane ^ reversal_mask) & half else count
            for lane in range(count)
        )
        vector = builder.fadd(vector, _emit_shuffle(builder, vector, zeros, sources))
        half *= 2
    return builder.fadd(vector, _emit_shuffle(builder, carry, zeros, [(count - 1) ^ reversal_mask] * count))


@_define_intrinsic(_get_first_type)
def scan_forward(context: Any, builder: Any, signature: Any, vector: Any, previous_sums: Any) -> Any:
    """Return the cumulative sums from the first lane, continued from the last lane of `previous_sums`."""
    return _emit_scan(builder, vector, previous_sums, is_forward=True)


@_define_intrinsic(_get_first_type)
def scan_backward(context: Any, builder: Any, signature: Any, vector: Any, next_sums: Any) -> Any:
    """Return the cumulative sums from the last lane, continued from the first lane of `next_sums`."""
    return _emit_scan(builder, vector, next_sums, is_forward=False)


@_define_intrinsic(lambda vector: vector.dtype)
def reduce_max(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    """Return the maximum of the lanes, none of which may be NaN."""
    return _call_llvm_intrinsic(builder, "vector.reduce.fmax", vector.type.element, vector, fastmath=("nnan",))


@_define_intrinsic(lambda *_: types.int64)
def compare_greater(context: Any, builder: Any, signature: Any, vector: Any, limit: Any) -> Any:
    """Return a bit mask with bit i set where vector[i] > limit."""
    is_greater = builder.fcmp_ordered(">", vector, _emit_broadcast(context, builder, limit, *signature.args[::-1]))
    return builder.zext(builder.bitcast(is_greater, ir.IntType(vector.type.count)), ir.IntType(64))


@_define_intrinsic(_get_first_type)
def count_trailing_zeros(context: Any, builder: Any, signature: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of `bits`, which must be non-zero."""
    return builder.cttz(bits, ir.IntType(1)(1))


def _emit_polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Emit Horner's evaluation of the polynomial with `coefficients` in increasing order of degree."""
    value = _make_constant_vector(x.type, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = builder.fadd(
            builder.fmul(value, x, flags=_FMA_FLAGS), _make_constant_vector(x.type, coefficient), flags=_FMA_FLAGS
        )
    return value


def _get_float_format(vector: Any) -> tuple[bool, Any, int, int]:
    """Return (is_float32, integer vector type of equal width, mantissa bits, exponent bias) for `vector`."""
    is_float32 = vector.type.count == VECTOR_BYTES // 4
    integer_type = ir.VectorType(ir.IntType(32 if is_float32 else 64), vector.type.count)
    return (is_float32, integer_type, 23, 127) if is_float32 else (is_float32, integer_type, 52, 1023)


@_define_intrinsic(_get_first_type)
def exp(context: Any, builder: Any, signature: Any, x: Any) -> Any:
    """Return exp(x) per lane, with x clipped so that the square of the result is a normal floating-point number."""
    is_float32, integer_type, mantissa_bits, bias = _get_float_format(x)
    limit = 40.0 if is_float32 else 300.0
    x = _emit_select(
        builder,
        "<",
        _emit_select(builder, ">", x, _make_constant_vector(x.type, -limit)),
        _make_constant_vector(x.type, limit),
    )
    power_of_two = _call_llvm_intrinsic(
        builder, "rint", x.type, builder.fmul(x, _make_constant_vector(x.type, 1 / math.log(2)))
    )
    remainder = builder.fsub(
        x, builder.fmul(power_of_two, _make_constant_vector(x.type, math.log(2)), flags=_FMA_FLAGS), flags=_FMA_FLAGS
    )
    series = _emit_polynomial(
        builder, remainder, [1 / math.factorial(power) for power in range(7 if is_float32 else 13)]
    )
    exponent = builder.add(builder.fptosi(power_of_two, integer_type), _make_constant_vector(integer_type, bias))
    return builder.fmul(
        series, builder.bitcast(builder.shl(exponent, _make_constant_vector(integer_type, mantissa_bits)), x.type)
    )


@_define_intrinsic(_get_first_type)
def log(context: Any, builder: Any, signature: Any, x: Any) -> Any:
    """Return log(x) per lane for x > 0. Zero gives a large finite negative number."""
    is_float32, integer_type, mantissa_bits, _ = _get_float_format(x)
    bits = builder.bitcast(x, integer_type)
    one = _make_constant_vector(x.type, 1.0)
    # x = 2^power_of_two * remainder, with remainder between sqrt(1/2) and sqrt(2).
    relative_bits = builder.sub(bits, builder.bitcast(_make_constant_vector(x.type, math.sqrt(0.5)), integer_type))
    power_of_two = builder.ashr(relative_bits, _make_constant_vector(integer_type, mantissa_bits))
    remainder = builder.bitcast(
        builder.sub(bits, builder.shl(power_of_two, _make_constant_vector(integer_type, mantissa_bits))), x.type
    )
    ratio = builder.fdiv(builder.fsub(remainder, one), builder.fadd(remainder, one))
    series = _emit_polynomial(
        builder, builder.fmul(ratio, ratio), [2 / odd for odd in range(1, 10 if is_float32 else 22, 2)]
    )
    log_power = builder.fmul(builder.sitofp(power_of_two, x.type), _make_constant_vector(x.type, math.log(2)))
    return builder.fadd(log_power, builder.fmul(ratio, series))
