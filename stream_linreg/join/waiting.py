"""The owner of the join's arrays: room for them, and their saved form."""

import zlib

import numpy as np

from stream_linreg.arrays import Block, Floats, Ints
from stream_linreg.jit.vector import Records
from stream_linreg.join import kernels as k
from stream_linreg.join.paging import Pages
from stream_linreg.settings.model import ModelSettings
from stream_linreg.state import State, by_field, set_fields

_NO_INTS, _NO_FLAGS = np.empty(0, np.int64), np.empty(0, np.bool_)


class Waiting:
    """Tidying drops dead entries and records, and changes no outcome."""

    def __init__(self, settings: ModelSettings) -> None:
        self._pages, self._has_history = Pages(), int(settings.is_series)
        self.room = k.WaitingRoom(
            ledger=np.zeros(1, k.LEDGER),
            entries=np.zeros(0, k.ENTRY),
            table=np.zeros(0, np.int32),
            pages=self._pages.table,
            asked=np.zeros(k.NAME_HASHES, np.uint8),
            wait=int(min(settings.label_wait * 1000, 2**62)),
            most=settings.max_waiting,
            delay=settings.label_delay,
        )
        self._ledger = self.room.ledger[0]
        self._hashed: tuple[tuple[str, ...], Ints] = ((), _NO_INTS)
        self._ledger["page"] = self._pages.open()

    def counts(self) -> dict[str, int]:
        return {name: int(self._ledger[name]) for name in k.COUNTS}

    def longest_pause(self) -> float:
        """Seconds between the joins that are remembered."""
        entries = self.room.entries[: self._ledger["entries"]]
        return float(np.diff(entries["time"][entries["state"] == k.JOINED]).max(initial=0)) / 1000

    def admit(self, block: Block) -> k.Join:
        """Make room for a block's entries, and give what the kernel needs to join its events."""
        if self._ledger["entries"] + len(block) > len(self.room.entries):
            entries = self.room.entries[: self._ledger["entries"]]
            is_live = entries["state"] != k.GONE
            live = self._new_entries(int(np.count_nonzero(is_live)), len(block))
            np.compress(is_live, entries.view("V32"), out=live.view("V32"))  # as bytes, not field by field
            k.index_entries(self.room, False)
        hashes = np.empty(len(block) if block.ids else 0, np.uint64)
        if block.ids:
            k.hash_ids(block.ids, hashes)
        if block.names is not self._hashed[0]:
            codes = [zlib.crc32(name.casefold().encode(errors="replace")) for name in block.names]
            self._hashed = block.names, np.array(codes, np.int64) % k.NAME_HASHES
        times = _NO_INTS if block.times is None else block.times
        labels = _NO_FLAGS if block.labels is None else block.labels
        starts = block.ids.starts if block.ids else _NO_INTS
        return k.Join(self.room, starts, hashes, times, labels, self._hashed[1], self._has_history)

    def _new_entries(self, size: int, more: int) -> Records:
        entries = np.zeros(2 * size + 2 * more + 1024, k.ENTRY)
        table = np.full(2 << len(entries).bit_length(), k.EMPTY, np.int32)
        self.room = self.room._replace(entries=entries, table=table)
        self._ledger["entries"], self._ledger["oldest"], self._ledger["oldest_joined"] = size, 0, 0
        return entries[:size]

    def turn_page(self) -> None:
        self._ledger["page"] = self._pages.turn(
            self.room.entries[self._ledger["oldest"] : self._ledger["entries"]]
        )

    def state(self) -> State:
        """Dead entries are saved too, so that the others stay in the same pages of the next checkpoint."""
        arrays = self._pages.arrays() | by_field("entries", self.room.entries[: self._ledger["entries"]])
        return State(
            {},
            arrays | by_field("ledger", self.room.ledger, *k.DERIVED) | {"asked": self.room.asked.copy()},
        )

    def restore(self, state: State) -> None:
        set_fields("ledger", self.room.ledger, state.arrays, *k.DERIVED)
        set_fields("entries", self._new_entries(len(state.arrays["entries.hash"]), 0), state.arrays)
        self.room.asked[:] = state.arrays["asked"]
        self._pages.restore(state)
        k.index_entries(self.room, True)
        self._ledger["page"] = self._pages.open()


def bad_labels(block: Block, y: Floats) -> dict[int, str]:
    """The reason for each record of the label topic that cannot be joined."""
    assert block.labels is not None
    no_id = block.labels & (block.ids.starts < 0) if block.ids else block.labels
    reasons = dict.fromkeys(np.flatnonzero(no_id).tolist(), "a label has no id")
    return reasons | dict.fromkeys(
        np.flatnonzero(block.labels & np.isnan(y)).tolist(), "a label has no target"
    )
