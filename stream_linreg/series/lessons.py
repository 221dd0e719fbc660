"""The owner of the queue's arrays: room for them, and their saved form."""

import numpy as np

from stream_linreg.jit import Kernel
from stream_linreg.jit.vector import Records
from stream_linreg.join import pages
from stream_linreg.join.paging import Pages
from stream_linreg.series import layout as at
from stream_linreg.series.records import resized
from stream_linreg.state import State, by_field, set_fields

_SPARE = 1024  # entries


def _count_live(table: Records, entries: Records) -> None:
    for entry in entries:
        pages.count_live(table, entry.slot)


_count = Kernel(_count_live, callee_folders=("join",))


class Lessons:
    def __init__(self) -> None:
        self._pages = Pages()
        self.queue = at.Queue(
            np.zeros(1, at.QUEUE), np.zeros(0, at.LESSON), np.zeros(0, at.LESSON), self._pages.table
        )
        self._head = self.queue.head[0]
        self._head["page"] = self._pages.open()

    def _entries(self) -> dict[str, Records]:
        head = self._head
        return {
            "line": self.queue.line[head["first"] : head["end"]],
            "strays": self.queue.strays[: head["strays"]],
        }

    def __len__(self) -> int:
        return sum(map(len, self._entries().values()))

    def make_room(self, needs_page: bool) -> None:
        line, strays = self._entries().values()
        if needs_page:
            self._head["page"] = self._pages.turn(line, strays)
        if self._head["end"] == len(self.queue.line):
            self.queue = self.queue._replace(line=resized(line, len(line), 2 * len(line) + _SPARE))
            self._head["first"], self._head["end"] = 0, len(line)
        if len(strays) == len(self.queue.strays):
            self.queue = self.queue._replace(strays=resized(strays, len(strays), 2 * len(strays) + _SPARE))

    def state(self) -> State:
        arrays = self._pages.arrays()
        for name, entries in self._entries().items():
            arrays |= by_field(name, entries, "state")
        return State({}, arrays)

    def restore(self, state: State) -> None:
        self._pages.restore(state)
        for name in ("line", "strays"):
            entries = np.zeros(len(state.arrays[f"{name}.time"]), at.LESSON)
            set_fields(name, entries, state.arrays, "state")
            entries["state"] = pages.HAS_RECORD
            _count(self._pages.table, entries)
            self.queue = self.queue._replace(**{name: entries})
        head = self._head
        head["end"], head["strays"] = len(self.queue.line), len(self.queue.strays)
        head["floats"], head["page"] = self._pages.table["live"].sum(), self._pages.open()
