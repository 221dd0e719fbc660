"""Kernels: numba functions without the GIL, without `fastmath`, and without reference counts.

A kernel cannot allocate, so its caller passes every array. Nothing checks bounds unless NUMBA_BOUNDSCHECK=1.
Compile time follows the amount of code, so keep one signature a kernel.

Importing numba would double the time to start. So `compiler` and `emit`, which do, are loaded only when the
cache lacks a kernel.
"""

import functools
import logging
import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from stream_linreg.jit.cache import CacheEntry
from stream_linreg.jit.kinds import kind_of
from stream_linreg.jit.linker import Linked, link

if TYPE_CHECKING:
    from stream_linreg.jit.emit import Call

F = TypeVar("F", bound=Callable[..., Any])

_loading = threading.Lock()


class _Part:
    """A function that kernels call. numba asks for its type when it first compiles one of them."""

    def __init__(self, function: Callable[..., Any], merged: bool) -> None:
        self.function, self._merged = function, merged

    @functools.cached_property
    def _numba_type_(self) -> Any:
        from stream_linreg.jit.compiler import part_type

        return part_type(self.function, self._merged)


class _WordPairs:
    def __init__(self, pair: Callable[[int], tuple[int, int]], numbers: range) -> None:
        self._pair, self._numbers = pair, numbers

    @functools.cached_property
    def _numba_type_(self) -> Any:
        pairs = np.array([self._pair(number) for number in self._numbers], np.uint64)
        return _Part(lambda row, word: pairs[row, word], merged=True)._numba_type_


class _Operation:
    def __init__(self, emit: Callable[["Call"], Any], result: str) -> None:
        self._emit, self._result = emit, result

    @functools.cached_property
    def _numba_type_(self) -> Any:
        from stream_linreg.jit.emit import operation_type

        return operation_type(self._emit, self._result)


class Kernel(_Part):
    """A function that Python calls too. Edits in `callee_folders`, beside its own, recompile it."""

    def __init__(
        self, function: Callable[..., Any], callee_folders: tuple[str, ...] = (), keeps_gil: bool = False
    ) -> None:
        super().__init__(function, merged=True)
        self._callee_folders, self._keeps_gil = callee_folders, keeps_gil
        self._linked: dict[Hashable, Linked] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.like(*arguments)(*arguments)

    def like(self, *examples: Any) -> Callable[..., Any]:
        """The machine code for such arguments. It checks no types: its caller answers for them."""
        return self.linked(*examples).function

    def linked(self, *examples: Any) -> Linked:
        kinds = kind_of(examples)
        if linked := self._linked.get(kinds):
            return linked
        with _loading:
            if kinds not in self._linked:
                self._linked[kinds] = self._load(kinds, examples)
        return self._linked[kinds]

    def _load(self, kinds: Hashable, examples: tuple[Any, ...]) -> Linked:
        entry = CacheEntry(self.function, kinds, self._callee_folders)
        if (code := entry.read()) is None:
            _say_compiling()
            from stream_linreg.jit.compiler import compile_kernel

            code = compile_kernel(self.function, examples, self._keeps_gil)
            entry.write(code)
        return link(self.function.__name__, code)


@functools.cache
def _say_compiling() -> None:
    logging.getLogger("stream_linreg").info(
        "Compiling kernels for this machine; they are cached for later runs."
    )


def kernel(function: F) -> F:
    """A `Kernel` that type checkers take for its function."""
    return cast(F, Kernel(function))


def inline(function: F) -> F:
    """A part of a kernel, merged into its callers. Python cannot call it."""
    return cast(F, _Part(function, merged=True))


def subroutine(function: F) -> F:
    """A rarely run part of a kernel. Left as a call, it keeps hot loops small and compiles sooner."""
    return cast(F, _Part(function, merged=False))


def word_pairs(pair: Callable[[int], tuple[int, int]], numbers: range) -> Any:
    """A part that gives `pair(numbers[row])[word]`, from a table that is made only for compiling."""
    return _WordPairs(pair, numbers)


def operation(result: str) -> Callable[[Callable[["Call"], Any]], Any]:
    """A part that emits its own instructions. `result` is a numba type, "vector", "words" or "floats"."""
    return lambda emit: _Operation(emit, result)
