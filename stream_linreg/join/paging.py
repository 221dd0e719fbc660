"""The owner of a set of pages: opening them, letting them go, and their saved form."""

from itertools import count

import numpy as np

from stream_linreg.arrays import Floats
from stream_linreg.errors import SettingsError
from stream_linreg.formats.buffers import BufferPool
from stream_linreg.jit.vector import Records
from stream_linreg.join.pages import MAX_PAGES, PAGE, PAGE_FLOATS, move_records
from stream_linreg.state import Arrays, State

# Pages are compacted when a third of their floats are dead, and that is at least this many pages' worth.
LEAST_WASTE = 16


class Pages:
    def __init__(self) -> None:
        self.table = np.zeros(MAX_PAGES, PAGE)
        self._floats: dict[int, Floats] = {}
        self._pool = BufferPool()

    def open(self) -> int:
        """Let go of the pages that hold nothing, and give the number of a new one."""
        numbers = np.array(list(self._floats), np.int64)
        for number in numbers[self.table["live"][numbers] == 0].tolist():
            del self._floats[number]
            self.table[number] = 0
        if len(self._floats) == MAX_PAGES:
            raise SettingsError(f"the waiting events take {MAX_PAGES >> 10} GiB: lower --max-waiting")
        number = next(number for number in count() if number not in self._floats)
        self._put(number, self._pool.take(8 * PAGE_FLOATS).view(np.float64), 0)
        return number

    def turn(self, *owners: Records) -> int:
        """As `open`, and move the owners' records out of pages that hold little."""
        number = self.open()
        pages = self.table[: max(self._floats) + 1]
        used, live = int(pages["used"].sum()), int(pages["live"].sum())
        if used - live > max(live // 2, LEAST_WASTE * PAGE_FLOATS):
            leaving = 6 * self.table["live"] < 5 * self.table["used"]
            for entries in owners:
                entry = 0
                while (entry := move_records(self.table, number, entries, leaving, entry)) < len(entries):
                    leaving[number := self.open()] = False
        return number

    def _put(self, number: int, floats: Floats, used: int) -> None:
        self._floats[number], self.table[number] = floats, (floats.ctypes.data, used, 0)

    def arrays(self) -> Arrays:
        live = (number for number in self._floats if self.table["live"][number])
        return {f"pages.{number}": self._floats[number][: self.table["used"][number]] for number in live}

    def restore(self, state: State) -> None:
        """The owner then counts its live records, and opens a page."""
        for number, floats in state.part("pages").arrays.items():
            self._put(int(number), np.require(floats, np.float64, ("C", "A")), len(floats))
