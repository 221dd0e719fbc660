"""Eight floats as one value in kernels, with elementwise arithmetic.

numba does not reliably vectorise an eight-step loop, and never a sum without `fastmath`. LLVM's own vector
type does both, in a fixed order, on any CPU. A float beside a vector is spread over all eight lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

LANES = 8
VECTOR = (np.float64, LANES)  # as a field of a structured dtype
Vector = Any
Record = Any  # one element of a structured array
Records = NDArray[Any]

_IR = ir.VectorType(ir.DoubleType(), LANES)
_INT = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_vector = _VectorType("stream_linreg.Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _IR)


def aligned_zeros(count: int, dtype: Any) -> Records:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    zeros: Records = raw[start : start + size].view(dtype)
    return zeros


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_INT, LANES), order))


def _spread(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    def widen(value: Any, kind: Any) -> Any:
        if kind == _vector:
            return value
        number = context.cast(builder, value, kind, types.float64)
        return _shuffle(builder, builder.insert_element(_IR(None), number, _INT(0)), [0] * LANES)

    return [widen(value, kind) for value, kind in zip(args, signature.args, strict=True)]


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def _type(context: Any) -> Any:
        return lambda a, b: _vector if _vector in (a, b) else None

    @lower_builtin(function, _VectorType, _VectorType)
    @lower_builtin(function, _VectorType, types.Number)
    @lower_builtin(function, types.Number, _VectorType)
    def _lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*_spread(context, builder, signature, args))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, "i" + _name), _instruction)


def _elementwise(build: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, args: build(
        builder, *_spread(context, builder, signature, args)
    )


def _pick(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return _pick(builder, a, b, a, b)


def _fold(builder: Any, value: Any, combine: Callable[..., Any]) -> Any:
    for stride in (4, 2, 1):
        value = combine(builder, value, _shuffle(builder, value, [lane ^ stride for lane in range(LANES)]))
    return builder.extract_element(value, _INT(0))


def _address(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return builder.bitcast(context.make_array(kind)(context, builder, array).data, _IR.as_pointer())


@intrinsic
def load(typing: Any, array: Any) -> Any:
    """The vector in a contiguous array of eight floats."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0]), align=8, typ=_IR)

    return _vector(array), build


@intrinsic
def store(typing: Any, array: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (vector,) = _spread(context, builder, _vector(value), args[1:])
        builder.store(vector, _address(context, builder, array, args[0]), align=8)

    return types.void(array, value), build


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    return _vector(value), _elementwise(lambda builder, a: a)


@intrinsic
def where_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in lanes where a < b, which a NaN never is."""
    return _vector(a, b, then, otherwise), _elementwise(_pick)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    return _vector(a, b), _elementwise(_smaller)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return _vector(a, b), _elementwise(lambda builder, a, b: _pick(builder, b, a, a, b))


@intrinsic
def root(typing: Any, value: Any) -> Any:
    def build(builder: Any, a: Any) -> Any:
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_IR, [_IR]), "llvm.sqrt.v8f64"
        )
        return builder.call(function, [a])

    return _vector(value), _elementwise(build)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    return types.float64(value), _elementwise(lambda builder, a: _fold(builder, a, ir.IRBuilder.fadd))


@intrinsic
def least(typing: Any, value: Any) -> Any:
    return types.float64(value), _elementwise(lambda builder, a: _fold(builder, a, _smaller))


@intrinsic
def lane(typing: Any, value: Any, index: Any) -> Any:
    return types.float64(value, types.intp), lambda context, builder, _, args: builder.extract_element(*args)


@intrinsic
def with_lane(typing: Any, value: Any, index: Any, number: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.insert_element(args[0], args[2], args[1])

    return _vector(value, types.intp, types.float64), build
