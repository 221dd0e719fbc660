"""A kernel that another calls by its address.

So an option's code is compiled once, and only for those who use it, rather than into each of its callers.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

from llvmlite import ir

from stream_linreg.jit import Kernel, inline, operation
from stream_linreg.jit.held import Held

if TYPE_CHECKING:
    from stream_linreg.jit.emit import Call

_WORD = ir.IntType(64)


class Hook(NamedTuple):
    address: int  # 0 for none
    held: int

    @classmethod
    def of(cls, kernel: Kernel, held: Held) -> "Hook":
        """The kernel takes what is held and three integers, and gives an integer."""
        assert held.address is not None
        return cls(kernel.linked(held.address, 0, 0, 0).address, int(held.address))


NO_HOOK = Hook(0, 0)


@operation("int64")
def _call_at(call: "Call") -> Any:
    """By numba's convention, places for the result and for an exception come first."""
    builder = call.builder
    with builder.goto_entry_block():
        result, error = builder.alloca(_WORD), builder.alloca(_WORD)
    held = builder.inttoptr(call.integer(1), result.type)
    arguments = [result, error, held, *map(call.integer, (2, 3, 4))]
    kind = ir.FunctionType(ir.IntType(32), [argument.type for argument in arguments])
    builder.call(builder.inttoptr(call.integer(0), kind.as_pointer()), arguments)
    return builder.load(result)


@inline
def call_hook(hook: Hook, step: int, i: int, row: int) -> int:
    return int(_call_at(hook.address, hook.held, step, i, row))
