"""Kernel arguments that are unpacked once and then passed by address.

numba takes microseconds to check and unpack the engine's thirty arrays: far longer than learning a row.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import NativeValue, models, register_model, unbox

from stream_linreg.jit import kernel


class Address(types.CPointer):  # type: ignore[misc]
    """An int in Python, and in a kernel a pointer whose `[0]` is the value held."""


register_model(Address)(models.PointerModel)


@unbox(Address)  # type: ignore[untyped-decorator]
def _unbox_address(kind: Address, number: Any, c: Any) -> Any:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(number), c.context.get_value_type(kind)))


@cache
def entry_point(function: Any, *argument_types: Any) -> Callable[..., Any]:
    """A kernel without numba's dispatch, so the caller answers for the arguments' types."""
    compiled: Callable[..., Any] = function.compile(argument_types)
    return compiled


@kernel
def _store(address: Any, value: Any) -> None:
    address[0] = value


def _words(value: Any) -> int:
    """An array is five words, a shape and strides."""
    if isinstance(value, tuple):
        return sum(map(_words, value))
    return 5 + 2 * value.ndim if isinstance(value, np.ndarray) else 1


class Held:
    """A place for one named tuple of arrays and numbers at a time, all of the first one's type."""

    def __init__(self, value: tuple[Any, ...]) -> None:
        self.type = Address(numba.typeof(value))
        self._memory = np.zeros(_words(value), np.int64)
        self.address: int = self._memory.ctypes.data
        self._store = entry_point(_store, self.type, self.type.dtype)
        self.put(value)

    def put(self, value: tuple[Any, ...]) -> None:
        self._store(self.address, value)
        self._alive = value
