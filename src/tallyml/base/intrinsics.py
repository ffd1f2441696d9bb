"""Machine instructions that Numba does not expose, each with a plain twin for uncompiled runs."""

import ctypes
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _instruction[F: Callable[..., Any]](signature: Any, emit: Callable[..., Any]) -> Callable[[F], F]:
    """Compile calls of the decorated function, of one or two arguments, to what `emit` builds."""

    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return emit(builder, context.get_value_type(signature.return_type), *arguments)

    def one(context: Any, a: Any) -> Any:
        return signature, lower

    def two(context: Any, a: Any, b: Any) -> Any:
        return signature, lower

    def decorate(plain: F) -> F:
        return plain if numba.config.DISABLE_JIT else cast(F, intrinsic(one if len(signature.args) == 1 else two))

    return decorate


def _reader(kind: Any, plain: Any) -> Callable[[int], Any]:
    @_instruction(kind(types.int64), lambda b, result, at: b.load(b.inttoptr(at, result.as_pointer()), align=1))
    def read(address: int) -> Any:
        return plain.from_address(int(address)).value

    return read


def _writer(kind: Any, plain: Any) -> Callable[[int, Any], Any]:
    def emit(builder: Any, result: Any, address: Any, value: Any) -> Any:
        builder.store(value, builder.inttoptr(address, result.as_pointer()), align=1)
        return value

    @_instruction(kind(types.int64, kind), emit)
    def write(address: int, value: Any) -> Any:
        plain.from_address(int(address)).value = value

    return write


read_u8 = _reader(types.uint8, ctypes.c_uint8)
read_i8 = _reader(types.int8, ctypes.c_int8)
read_i16 = _reader(types.int16, ctypes.c_int16)
read_i32 = _reader(types.int32, ctypes.c_int32)
read_i64 = _reader(types.int64, ctypes.c_int64)
read_f32 = _reader(types.float32, ctypes.c_float)
read_f64 = _reader(types.float64, ctypes.c_double)
write_i8 = _writer(types.int8, ctypes.c_int8)
write_i16 = _writer(types.int16, ctypes.c_int16)
write_i32 = _writer(types.int32, ctypes.c_int32)
write_i64 = _writer(types.int64, ctypes.c_int64)


def _load_item(builder: Any, result: Any, address: Any, index: Any) -> Any:
    return builder.load(builder.gep(builder.inttoptr(address, result.as_pointer()), [index]), align=1)


@_instruction(types.float32(types.int64, types.int64), _load_item)
def read_f32_at(address: int, index: int) -> Any:
    """An item of an array, in a form that the compiler can vectorise."""
    return ctypes.c_float.from_address(int(address + 4 * index)).value


@_instruction(types.int64(types.float64), lambda b, result, value: b.bitcast(value, result))
def bits_of(value: float) -> int:
    return int(np.float64(value).view(np.int64))


@_instruction(types.float64(types.int64), lambda b, result, bits: b.bitcast(bits, result))
def float_of(bits: int) -> float:
    return float(np.int64(bits).view(np.float64))


@_instruction(types.int64(types.int64), lambda b, _, word: b.cttz(word, ir.IntType(1)(0)))
def lowest_bit(word: int) -> int:
    return (int(word) & -int(word)).bit_length() - 1


@_instruction(types.int64(types.int64), lambda b, _, word: b.and_(word, b.sub(word, word.type(1))))
def without_lowest_bit(word: int) -> int:
    return int(word) & (int(word) - 1) if word != -(2**63) else 0


@_instruction(types.int64(types.int64), lambda b, _, word: b.sub(word.type(64), b.ctlz(word, ir.IntType(1)(0))))
def bit_length(word: int) -> int:
    return int(word).bit_length()


@_instruction(types.int64(types.int64), lambda b, _, word: b.ctpop(word))
def bit_count(word: int) -> int:
    return (int(word) & (2**64 - 1)).bit_count()


def _select(builder: Any, result: Any, condition: Any, value: Any) -> Any:
    chosen = builder.select(condition, value, result(0))
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


@_instruction(types.int64(types.boolean, types.int64), _select)
def only_if(condition: bool, value: int) -> int:
    """The value or 0, for a condition that cannot be predicted: the compiler would make it a branch."""
    return value if condition else 0


@_instruction(types.float64(types.float64, types.float64), lambda b, _, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
def lower(x: float, y: float) -> float:
    """`min` in one instruction, for values that are not NaN."""
    return x if x < y else y


def _offset(context: Any, array: Any, items: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        start = arguments[0]
        if isinstance(array, types.Array):
            start = context.make_array(array)(context, builder, start).data
        return builder.gep(start, arguments[1:])

    return types.CPointer(array.dtype)(array, types.int64), lower


offset: Callable[[Any, int], Any] = (
    (lambda array, items: array.reshape(-1)[items:]) if numba.config.DISABLE_JIT else intrinsic(_offset)
)
"""A flat array or a struct's array field, from some item on, in the form of such a field."""
