"""A block's times and keys, and the reason for each event that lacks one."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_linreg import limits
from stream_linreg.arrays import PADDING, Block, Bytes, Flags, Floats, Ints, Texts, written
from stream_linreg.errors import InputError
from stream_linreg.features.identity import value_at
from stream_linreg.features.names import Names
from stream_linreg.features.tables import Cells
from stream_linreg.formats.text.spelling import shown
from stream_linreg.settings.model import RECORD_KEY, RECORD_TIME, ModelSettings
from stream_linreg.times import keys, parsing, spellings
from stream_linreg.times.calendar import zone_info, zone_named

NO_NAMES = Texts(np.zeros(PADDING, np.uint8), np.empty(0, np.int64), np.empty(0, np.int64))
_ORDERS = {parsing.DAY_FIRST: "day first", parsing.MONTH_FIRST: "month first", parsing.DATED: "other"}
_KINDS = {name: kind for kind, name in _ORDERS.items()}


class Stamps(NamedTuple):
    """One of each an event. `times` and `kinds` are empty without --time, and `names` without --key."""

    times: Floats
    kinds: Bytes
    hashes: NDArray[np.uint64]
    names: Texts


class Habits(NamedTuple):
    """What a stream has shown of how it writes times. It is saved with the model."""

    order: str | None = None  # of day and month, by the first time that showed it
    last_step: float | None = None


class Stamped(NamedTuple):
    stamps: Stamps
    rejects: dict[int, str]
    lacking: Flags  # those of the rejects that only lack their time or key, as a late label may
    habits: Habits  # after this block


class Stamper:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings, self._zone = settings, zone_named(settings.timezone)
        self._order = spellings.order_of(settings.time_format) if settings.time_format else parsing.EITHER
        if settings.time_format:
            spellings.check_format(settings.time_format)
        read = partial(
            spellings.read_time, time_format=settings.time_format, zone=zone_info(settings.timezone)
        )
        self._read_time = lru_cache(4096)(read)
        self._parts: tuple[list[str], NDArray[np.int32]] = [], np.empty(0, np.int32)

    def __call__(self, block: Block, names: Names, habits: Habits) -> Stamped:
        """Raises InputError if day and month cannot be told apart in the stream's first dates."""
        settings, size, cells = self._settings, len(block), names.cells(block)
        fields = settings.series_fields
        if (spelled := names.of(block)) is not self._parts[0]:
            parts = [fields.index(name) if name in fields else -1 for name in spelled]
            self._parts = spelled, np.array(parts, np.int32)
        found = np.full((len(fields), size), keys.MISSING)
        parsing.find_cells(cells, self._parts[1], found)

        stamps = Stamps(np.empty(0), np.empty(0, np.uint8), np.zeros(size, np.uint64), NO_NAMES)
        rejects, lacking = dict[int, str](), np.zeros(size, np.bool_)
        if settings.key:
            stamps = stamps._replace(
                names=self._name_keys(block, cells, found[bool(settings.time) :], stamps)
            )
            lacking |= stamps.names.starts == keys.MISSING
            for i in np.flatnonzero(stamps.names.starts < 0).tolist():
                too_long = f"is over {limits.MAX_KEY_NAME_BYTES:,} bytes long"
                rejects[i] = (
                    f"the key {shown(','.join(settings.key))} {'is missing' if lacking[i] else too_long}"
                )
        if settings.time:
            times, kinds, habits = self._read_times(block, cells, found[0], habits)
            stamps = stamps._replace(times=times, kinds=kinds)
            lacking = (lacking | (kinds == parsing.MISSING)) & (
                (kinds <= parsing.EITHER) | (kinds == parsing.MISSING)
            )
            for i in np.flatnonzero(kinds > parsing.EITHER).tolist():
                rejects[i] = self._complaint(cells, found[0, i], kinds[i])
        return Stamped(stamps, rejects, lacking, habits)

    def _name_keys(self, block: Block, cells: Cells, found: Ints, stamps: Stamps) -> Texts:
        if RECORD_KEY in self._settings.key and block.record_keys:
            found[self._settings.key.index(RECORD_KEY)] = keys.OF_RECORD
        size, first = len(block), 0
        names = Texts(
            np.empty(16 * size + 4096, np.uint8), np.empty(size, np.int64), np.empty(size, np.int64)
        )
        while (
            first := keys.name_keys(cells, found, block.record_keys or NO_NAMES, names, stamps.hashes, first)
        ) < size:
            names = names._replace(data=np.append(names.data, names.data))
        return names

    def _read_times(
        self, block: Block, cells: Cells, found: Ints, habits: Habits
    ) -> tuple[Floats, Bytes, Habits]:
        if self._settings.time == RECORD_TIME and block.times is not None:
            kinds = np.where(block.times < 0, parsing.MISSING, parsing.DATED).astype(np.uint8)
            return block.times.astype(np.float64) * 1000, kinds, habits
        times, kinds = (
            np.full(len(block), np.nan),
            np.where(found < 0, parsing.MISSING, parsing.UNREAD).astype(np.uint8),
        )
        last_step = np.array([np.nan if habits.last_step is None else habits.last_step])
        if self._order is not None:
            known = _KINDS.get(habits.order or "", parsing.DATED)
            order = known if self._order == parsing.EITHER and known != parsing.DATED else self._order
            parsing.read_times(cells, found, parsing.Reading(self._zone, order, last_step), times, kinds)
        for i in np.flatnonzero(kinds == parsing.UNREAD).tolist():
            times[i], kinds[i] = self._read_time(written(value_at(cells, found[i])))
        if habits.order is None and (order_shown := self._order_in(cells, found, kinds)):
            return self._read_times(block, cells, found, habits._replace(order=order_shown))
        return (
            times,
            kinds,
            habits._replace(last_step=None if np.isnan(last_step[0]) else float(last_step[0])),
        )

    def _order_in(self, cells: Cells, found: Ints, kinds: Bytes) -> str | None:
        """A stream that begins with 01/02/2024 may show its order further on, among the events at hand."""
        telling = np.flatnonzero((kinds <= parsing.AMBIGUOUS) & (kinds != parsing.EITHER))
        if not len(telling) or kinds[telling[0]] != parsing.AMBIGUOUS:
            return _ORDERS[max(int(kinds[telling[0]]), parsing.DATED)] if len(telling) else None
        if len(clear := kinds[(kinds == parsing.DAY_FIRST) | (kinds == parsing.MONTH_FIRST)]):
            return _ORDERS[clear[0]]
        raise InputError(self._complaint(cells, found[telling[0]], parsing.AMBIGUOUS))

    def _complaint(self, cells: Cells, cell: int, kind: int) -> str:
        if kind == parsing.MISSING:
            return f"the time {shown(str(self._settings.time))} is missing"
        text = shown(written(value_at(cells, cell)))
        if kind == parsing.AMBIGUOUS:
            return (
                f"day and month cannot be told apart in the time {text}: "
                "give --time-format, such as %d/%m/%Y or %m/%d/%Y %H:%M"
            )
        if self._settings.time_format:
            return f"the time {text} does not fit --time-format {self._settings.time_format}"
        return f"the time {text} cannot be read: if it is a date, give its --time-format"
