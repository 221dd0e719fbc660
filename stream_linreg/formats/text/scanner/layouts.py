"""The layouts that the scanner knows, as a state machine whose steps are a literal and then a value.

In `{"x": {"area": 104, "rooms": 3}}`, one step is the literal `, "rooms": ` in the context "inside x". A step
says what its value is for and which context follows. So steps learned from different events combine, and
known keys match in any order. The scanner first tries the step that came next last time, and then a hash
table. A step *claims* the fields that it sets: an event that claims one twice goes to the Python parser.
"""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_linreg import limits
from stream_linreg.arrays import PADDING, Bytes, Indices, Ints
from stream_linreg.formats.blocks import shared
from stream_linreg.formats.text.scanner.short_decimals import FOUND_AHEAD
from stream_linreg.jit import inline, kernel
from stream_linreg.jit.vector import aligned_zeros
from stream_linreg.jit.words import SPAN, Word, equal_mask, trailing_zeros, u64, word_at

# What a value is for. In the tables a feature or category is its name's index instead.
CATEGORY, FEATURE, TARGET, ID, SKIP, END = 1, 0, -1, -2, -3, -4
START = ()

# Room for the widest event, with as many steps again for other orders of its keys.
MAX_STEPS = 2 * limits.MAX_FIELDS + 64
MAX_LITERAL_BYTES = 2 << 20
MAX_NAME_BYTES = 4 << 20

BUCKET_BITS = 16
KEY_END = ord(":")  # a literal is looked up by its bytes up to this one
LONGEST_KEY = 2 * SPAN
ALL_SAME = (1 << SPAN) - 1
NEVER = -1  # in `unchecked`
MIXER = 0x9E3779B97F4A7C15

NODE = np.dtype(
    [
        (name, np.int32)
        for name in (
            "text",  # where the literal is
            "size",
            "role",
            "successor",  # the step that last followed this one
            "claim",  # the field that an event may hold only once
            "opened",  # where `opened` lists the claims of the objects and arrays that it opens, up to a 0
            "drops",  # whether it opens `x`, so that the fields before it are no features
            "before",  # contexts
            "after",
            "chain",  # the next step in its bucket
            "run",  # how many steps from this one on are plain features that may follow one another
            "is_category",
        )
    ]
    # For the fast path: the bits of a `same_mask` that lie past the literal. NEVER if it cannot be used.
    + [("unchecked", np.int64)],
    align=True,
)


class LayoutStep(NamedTuple):
    before: Hashable
    literal: bytes
    role: int
    name: str
    after: Hashable
    claims: tuple[Hashable, ...] = ()
    drops: bool = False


class LayoutTables(NamedTuple):
    nodes: NDArray[Any]  # node 0 starts every event, and matches nothing
    literals: Bytes
    buckets: Indices
    opened: Indices
    stamps: Ints  # by claim, the last event that made it; entry 0 counts events
    ahead: NDArray[Any]  # one FOUND_AHEAD


@inline
def key_size(data: Bytes, position: int) -> int:
    marks = equal_mask(data, position, KEY_END) | equal_mask(data, position + SPAN, KEY_END) << SPAN
    size: int = trailing_zeros(marks)
    return size


@kernel
def bucket_at(data: Bytes, position: int, size: int, context: int) -> Word:
    """The hash bucket of the steps that begin with these `size` bytes in this context."""
    code = u64(context) * u64(MIXER)
    while size > 0:
        word = word_at(data, position) << u64(64 - 8 * size if size < 8 else 0)
        code = (code ^ (code >> u64(32)) ^ word) * u64(MIXER)
        position, size = position + 8, size - 8
    return ((code ^ (code >> u64(32))) * u64(MIXER)) >> u64(64 - BUCKET_BITS)


def _key_size_of(literal: bytes) -> int:
    """What `key_size` gives where this literal stands, or 0 if that would depend on the bytes after it."""
    return (
        len(literal.partition(b":")[0][:LONGEST_KEY]) if b":" in literal or len(literal) >= LONGEST_KEY else 0
    )


class Layouts:
    """A cache: what it holds changes the speed of decoding and the order of `names`, never a meaning."""

    def __init__(self, names: Iterable[str]) -> None:
        self.tables = LayoutTables(
            np.zeros(MAX_STEPS, NODE),
            np.zeros(MAX_LITERAL_BYTES + PADDING, np.uint8),
            np.zeros(1 << BUCKET_BITS, np.int32),
            np.zeros(MAX_STEPS, np.int32),
            np.zeros(2 * MAX_STEPS, np.int64),
            aligned_zeros(1, FOUND_AHEAD),
        )
        self.tables.nodes["size"][0] = np.iinfo(np.int32).max
        self.tables.nodes["unchecked"][0] = NEVER
        self._keys = {name: key for key, name in enumerate(names)}
        self._names: tuple[str, ...] = ()
        self._steps: set[tuple[Hashable, bytes]] = set()
        self._contexts: dict[Hashable, int] = {START: 0}
        self._claims: dict[Hashable, int] = {}
        self._literal_bytes = self._name_bytes = 0
        self._opened = 1
        self._refused = False

    @property
    def full(self) -> bool:
        return self._refused or len(self._keys) > MAX_STEPS or self._name_bytes > MAX_NAME_BYTES

    @property
    def names(self) -> tuple[str, ...]:
        if len(self._names) != len(self._keys):
            self._names = shared(tuple(self._keys))
        return self._names

    def key(self, name: str) -> int:
        if name not in self._keys:
            self._keys[name] = len(self._keys)
            self._name_bytes += len(name)
        return self._keys[name]

    def has_claim(self, claim: Hashable) -> bool:
        return claim in self._claims

    def add(self, steps: Iterable[LayoutStep]) -> bool:
        """Keep the steps that there is room for. True if any was new."""
        known = len(self._steps)
        for step in steps:
            if (step.before, step.literal) not in self._steps and not self._refused:
                self._add(step)
        self._count_runs(known + 1, len(self._steps) + 1)
        return len(self._steps) > known

    def _count_runs(self, first: int, end: int) -> None:
        nodes, run, context = self.tables.nodes, 0, -1
        for node in nodes[first:end][::-1]:
            is_plain = node["unchecked"] != NEVER and not node["is_category"]
            run = 0 if not is_plain else run + 1 if node["after"] == context else 1
            node["run"], context = run, node["before"]

    def _add(self, step: LayoutStep) -> None:
        node, text = len(self._steps) + 1, self._literal_bytes
        self._refused = (
            max(node, self._opened + len(step.claims) + 1) >= MAX_STEPS
            or text + len(step.literal) > MAX_LITERAL_BYTES
            or self._name_bytes > MAX_NAME_BYTES
        )
        if self._refused:
            return
        self._steps.add((step.before, step.literal))
        self._literal_bytes += len(step.literal)
        self._name_bytes += len(step.name)
        tables = self.tables
        tables.literals[text : self._literal_bytes] = np.frombuffer(step.literal, np.uint8)
        claims = [self._claims.setdefault(claim, len(self._claims) + 1) for claim in step.claims]
        claim = claims.pop() if claims and step.role != END else 0
        opened = self._opened if claims else 0
        if claims:
            tables.opened[opened : opened + len(claims)] = claims
            self._opened += len(claims) + 1
        before, after = (self._contexts.setdefault(c, len(self._contexts)) for c in (step.before, step.after))
        role = self.key(step.name) if step.role in (FEATURE, CATEGORY) else step.role
        bucket = bucket_at(tables.literals, text, _key_size_of(step.literal), before)
        size, chain = len(step.literal), tables.buckets[bucket]
        simple = step.role in (FEATURE, CATEGORY) and size <= SPAN and not (opened or step.drops)
        unchecked = ALL_SAME >> size << size if simple else NEVER
        tables.nodes[node] = (
            text,
            size,
            role,
            0,
            claim,
            opened,
            step.drops,
            before,
            after,
            chain,
            0,
            step.role == CATEGORY,
            unchecked,
        )
        tables.buckets[bucket] = node
