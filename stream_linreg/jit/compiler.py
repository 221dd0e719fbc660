"""Functions to machine code, by numba."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numba
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import NativeValue, models, register_model, typeof_impl, unbox

from stream_linreg.errors import StreamLinregError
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


class _PartLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A part is optimised within its kernels. Doing so alone too, and emitting it, doubles LLVM's work."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _PartCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _PartLibrary(self.state.targetctx.codegen(), "part")


def part_type(function: Callable[..., Any], merged: bool) -> Any:
    options = _OPTIONS | {"forceinline": merged, "no_cpython_wrapper": True, "pipeline_class": _PartCompiler}
    part = numba.njit(**options)(function)
    # Left alone, numba compiles a part again for each constant that it is called with.
    template = part.get_call_template
    part.get_call_template = lambda kinds, named: template(tuple(map(types.unliteral, kinds)), named)
    _parts.append(part)
    return numba.typeof(part)


def compile_kernel(function: Callable[..., Any], examples: tuple[Any, ...], keeps_gil: bool) -> MachineCode:
    if numba.config.DISABLE_JIT:
        raise StreamLinregError("unset NUMBA_DISABLE_JIT: the kernels exist only as machine code")
    signature = tuple(map(numba.typeof, examples))
    compiled = numba.njit(signature, nogil=not keeps_gil, **_OPTIONS)(function).overloads[signature]
    if compiled.library.has_dynamic_globals:
        raise TypeError(f"{function.__name__} refers to an address that holds only in this process")
    _, _, (object_file, _) = compiled.library.serialize_using_object_code()
    symbols = compiled.fndesc
    return MachineCode(
        object_file, symbols.llvm_cpython_wrapper_name, symbols.env_name, symbols.llvm_func_name
    )
