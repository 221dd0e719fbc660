"""Functions to machine code, by numba."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.extending import NativeValue, models, register_model, typeof_impl, unbox

from stream_linreg.jit import emit  # noqa: F401 (it teaches numba the vectors' arithmetic)
from stream_linreg.jit.kinds import Address
from stream_linreg.jit.linker import MachineCode

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# numba's types refer to their functions only weakly.
_parts: list[Any] = []


class _AddressType(types.CPointer):  # type: ignore[misc]
    pass


def _unbox_address(kind: _AddressType, number: Any, c: Any) -> Any:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(number), c.context.get_value_type(kind)))


register_model(_AddressType)(models.PointerModel)
unbox(_AddressType)(_unbox_address)
typeof_impl.register(Address)(lambda address, _: _AddressType(numba.typeof(address.example)))


def part_type(function: Callable[..., Any], merged: bool) -> Any:
    _parts.append(numba.njit(forceinline=merged, no_cpython_wrapper=True, **_OPTIONS)(function))
    return numba.typeof(_parts[-1])


def compile_kernel(function: Callable[..., Any], examples: tuple[Any, ...], keeps_gil: bool) -> MachineCode:
    signature = tuple(map(numba.typeof, examples))
    compiled = numba.njit(signature, nogil=not keeps_gil, **_OPTIONS)(function).overloads[signature]
    if compiled.library.has_dynamic_globals:
        raise TypeError(f"{function.__name__} refers to an address that holds only in this process")
    _, _, (object_file, _) = compiled.library.serialize_using_object_code()
    return MachineCode(object_file, compiled.fndesc.llvm_cpython_wrapper_name, compiled.fndesc.env_name)
