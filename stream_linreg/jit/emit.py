"""What an `operation` emits its instructions with, and the type and arithmetic of vectors."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from stream_linreg.jit.kinds import LANES


class _EightType(types.Type):  # type: ignore[misc]
    """Eight floats or eight words."""

    def __init__(self, name: str, element: Any) -> None:
        super().__init__(f"stream_linreg.{name}")
        self.layout = ir.VectorType(element, LANES)


_vector, _words = _EightType("Vector", ir.DoubleType()), _EightType("Words", ir.IntType(64))
_floats = types.float64[::1]
register_model(_EightType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.layout))


class Call:
    """The arguments of one call, and the builder that emits its code."""

    def __init__(self, context: Any, builder: Any, kinds: Any, args: Any) -> None:
        self.context, self.builder, self._kinds, self.args = context, builder, kinds, args

    def integer(self, i: int) -> Any:
        return self.context.cast(self.builder, self.args[i], self._kinds[i], types.int64)

    def truth(self, i: int) -> Any:
        return self.context.cast(self.builder, self.args[i], self._kinds[i], types.boolean)

    def number(self, i: int) -> Any:
        return self.context.cast(self.builder, self.args[i], self._kinds[i], types.float64)

    def vectors(self) -> list[Any]:
        return [self.vector(i) for i in range(len(self.args))]

    def vector(self, i: int) -> Any:
        return self.args[i] if self._kinds[i] == _vector else self.repeated(self.number(i), LANES)

    def words(self, i: int) -> Any:
        return self.args[i] if self._kinds[i] == _words else self.repeated(self.integer(i), LANES)

    def repeated(self, value: Any, count: int) -> Any:
        first = self.builder.insert_element(ir.VectorType(value.type, count)(None), value, cgutils.int32_t(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, count)(None))

    def data(self, i: int) -> Any:
        return self.context.make_array(self._kinds[i])(self.context, self.builder, self.args[i]).data

    def address(self, i: int, kind: Any, offset: Any = None, size: int = 1) -> Any:
        """Of a `kind` in the array that is argument `i`. Given an offset, its `size` elements are checked."""
        array = self.context.make_array(self._kinds[i])(self.context, self.builder, self.args[i])
        if offset is None:
            return self.builder.bitcast(array.data, kind.as_pointer())
        if config.BOUNDSCHECK:
            for index in (offset, self.builder.add(offset, offset.type(size - 1))):
                cgutils.do_boundscheck(self.context, self.builder, index, array.nitems)
        return self.builder.bitcast(self.builder.gep(array.data, [offset]), kind.as_pointer())

    def array_of_floats(self, address: Any, length: Any) -> Any:
        array, size = self.context.make_array(_floats)(self.context, self.builder), length.type(8)
        data = self.builder.inttoptr(address, array.data.type)
        self.context.populate_array(
            array, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None
        )
        return array._getvalue()

    def function(self, name: str, result: Any, *args: Any) -> Any:
        """Call one of LLVM's functions, or the C library's."""
        kind = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), args)


def operation_type(emit: Callable[[Call], Any], result: str) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = emit(Call(context, builder, signature.args[0], cgutils.unpack_tuple(builder, args[0])))
        return None if result == "void" else value

    def declare(typing_context: Any, *args: Any) -> Any:
        kind = {"vector": _vector, "words": _words, "floats": _floats}.get(result) or getattr(types, result)
        return kind(types.StarArgTuple.from_types(args)), build

    declare.__name__ = emit.__name__
    function = intrinsic(declare)
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(function)


def _define_operator(function: Any, on_floats: str | None, on_words: str | None) -> None:
    def result(a: Any, b: Any) -> Any:
        return (
            _vector if on_floats and _vector in (a, b) else _words if on_words and _words in (a, b) else None
        )

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        call = Call(context, builder, signature.args, args)
        if signature.return_type == _vector:
            return getattr(builder, str(on_floats))(*call.vectors())
        left, right = call.words(0), call.words(1)
        value = getattr(builder, str(on_words))(left, right)
        if on_words in ("shl", "lshr"):  # LLVM leaves a shift by the whole width undefined
            within = builder.icmp_unsigned("<", right, right.type([64] * LANES))
            return builder.select(within, value, value.type(None))
        return value

    type_callable(function)(lambda context: result)
    for kinds in ((_EightType, _EightType), (_EightType, types.Number), (types.Number, _EightType)):
        lower_builtin(function, *kinds)(build)


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", None),
    "and": (None, "and_"),
    "or": (None, "or_"),
    "xor": (None, "xor"),
    "lshift": (None, "shl"),
    "rshift": (None, "lshr"),
}.items():
    for _method in (f"__{_name}__", f"__i{_name}__"):
        _define_operator(getattr(operator, _method), *_instructions)
