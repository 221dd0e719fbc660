"""The way from a record to its events, and what a change to a database's row means."""

import re
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Block, Bytes, Flags, Floats
from stream_linreg.formats.protocol import CORRECTION, ROW
from stream_linreg.formats.text.spelling import shown
from stream_linreg.settings.input import NO_UNWRAPPING
from stream_linreg.settings.model import ModelSettings

SCHEMA, PAYLOAD, BEFORE, AFTER = "schema", "payload", "before", "after"
CHANGE_FIELDS = (AFTER, "op", "source")  # a converter may leave out `before` where it is null
# Avro's JSON encoding writes a union's value as {"double": 2.5}.
BRANCHES = ("double", "float", "long", "int", "string", "boolean")

_SAMPLE_CELLS = 1_000


class Route(NamedTuple):
    path: tuple[str, ...] = ()
    opens: bool = True  # whether envelopes are opened unasked

    @classmethod
    def of(cls, model: ModelSettings, unwrap: str | None) -> "Route":
        """A target such as `payload.y` or `y.double` names its envelope, which then stays."""
        if unwrap:
            return cls(opens=False) if unwrap == NO_UNWRAPPING else cls(tuple(unwrap.split(".")))
        first, *rest = model.target.split(".")
        is_named = bool(rest) and (first in (PAYLOAD, BEFORE, AFTER) or rest[-1] in BRANCHES)
        return cls(opens=not (is_named or model.former_reading))

    @property
    def absent(self) -> str:
        return f"the record has nothing at --unwrap {shown('.'.join(self.path))}"


def not_an_event(what: str) -> str:
    return f"the event must be an object, a list of them, or JSON in a string; this is {what}"


def changes_of(former: Floats, y: Floats) -> tuple[Bytes, Flags]:
    """Each row's kind of change, from its target before and after; and whether it is an event at all.

    A row that keeps its target was learned when it got one.
    """
    had_target = former == former
    return np.where(had_target, CORRECTION, ROW).astype(np.uint8), ~(had_target & (former == y))


def suggested_path(block: Block, target: str) -> str | None:
    """An --unwrap under which the block's events would have the target."""
    for name in block.names:
        if name.endswith(f".{target}"):
            return re.sub(r"\.\d+(?=\.|$)", "", name.removesuffix(f".{target}"))
    keys = block.keys[:_SAMPLE_CELLS]
    for cell in np.flatnonzero(keys < 0).tolist():
        offset, size = divmod(int(block.values.view(np.int64)[cell]), 1 << 32)
        text = block.text[offset : offset + size].tobytes()
        if text.startswith((b"{", b"[")) and f'"{target}"'.encode() in text:
            return block.names[~int(keys[cell])]
    return None
