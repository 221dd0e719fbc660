"""Compiled code made callable, with numba's C helpers but without its compiler."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any, NamedTuple

from llvmlite import binding as llvm


class MachineCode(NamedTuple):
    object_file: bytes
    entry: str  # the symbol of the function that unpacks Python's arguments
    environment: str  # and of the pointer that it wants filled in
    native: str  # and of the kernel itself


@cache
def numba_folder() -> Path:
    spec = find_spec("numba")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'numba'")
    return Path(spec.origin).parent


@cache
def _helpers(name: str) -> Any:
    """One of numba's extension modules, with its C functions made known to LLVM."""
    if (module := sys.modules.get(name)) is None:
        spec = PathFinder.find_spec(name, [str(numba_folder())])
        assert spec is not None
        module = module_from_spec(spec)
        sys.modules.pop(name, None)  # so that numba, if it is imported later, binds the name itself
    for symbol, address in module.c_helpers.items():
        llvm.add_symbol(f"numba_{symbol}", address)
    return module


class Linked(NamedTuple):
    function: Callable[..., Any]
    address: int  # at which another kernel may call it, for as long as `function` lives


def link(name: str, code: MachineCode) -> Linked:
    _helpers("numba._helperlib")
    functions = _helpers("numba._dynfunc")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # An engine each, since symbols from separate compilations may share a name.
    machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
    engine.finalize_object()
    environment = functions.Environment({})
    ctypes.c_void_p.from_address(engine.get_global_value_address(code.environment)).value = id(environment)
    entry = engine.get_function_address(code.entry)
    linked: Callable[..., Any] = functions.make_function(
        sys.modules[__name__], name, "", entry, environment, (engine,)
    )
    return Linked(linked, engine.get_function_address(code.native))
