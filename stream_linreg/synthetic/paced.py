"""Made-up lines, given at a rate."""

import math
import time

import numpy as np

from stream_linreg.arrays import Texts
from stream_linreg.formats.output.lines import lines_ending_at

_PACE_SECONDS = 0.01  # the most of a paced stream that goes out at once
_CATCH_UP_SECONDS = 0.25  # the most that is made up for after its reader stalls


class PacedLines:
    """Gives `count` lines, or lines without end, at `rate` a second or as fast as they are taken."""

    header = ""

    def __init__(self, count: int | None, rate: float | None) -> None:
        self.taken, self._count, self._rate = 0, count, rate
        self._due: float | None = None  # when the next line is
        self._block = lines_ending_at(np.empty(0, np.uint8), np.empty(0, np.int64))

    @property
    def finished(self) -> bool:
        return self.taken == self._count

    def take(self, timeout: float) -> Texts | None:
        """The next lines, whose `data` holds others too; or None if none is due within `timeout`."""
        if not len(self._block.ends):
            self._block = self._make_block()
        size = len(self._block.ends)
        if self._count is not None:
            size = min(size, self._count - self.taken)
        if self._rate is not None:
            now = time.monotonic()
            self._due = max(self._due or now, now - _CATCH_UP_SECONDS)
            wait = self._due - now
            time.sleep(min(max(wait, 0), timeout))
            if wait > timeout:
                return None
            size = min(size, math.ceil((_PACE_SECONDS - min(wait, 0)) * self._rate))
            self._due += size / self._rate
        data, starts, ends = self._block
        self._block = Texts(data, starts[size:], ends[size:])
        self.taken += size
        return Texts(data, starts[:size], ends[:size])

    def _make_block(self) -> Texts:
        """The lines that follow those taken."""
        raise NotImplementedError
