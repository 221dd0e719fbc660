"""How kernels are compiled: without the GIL, without `fastmath`, and without reference counts.

A kernel cannot allocate, so its caller passes every array. Nothing checks bounds unless NUMBA_BOUNDSCHECK=1.
Compile time follows the amount of code, so keep one signature a kernel.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from stream_linreg.jit.cache import attach_cache

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: F, callee_folders: tuple[str, ...] = ()) -> F:
    """A function that Python calls. Name the other packages whose kernels it calls, so edits recompile it."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    attach_cache(dispatcher, callee_folders)
    return cast(F, dispatcher)


def inline(function: F) -> F:
    """A part of a kernel, merged into its callers. Python cannot call it."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def subroutine(function: F) -> F:
    """A rarely run part of a kernel. Left as a call, it keeps hot loops small and compiles sooner."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))
