"""The owner of a forecast's arrays: their columns, their seasons, room for them, and their saved form."""

import copy
from typing import Any

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import USUAL, Block
from stream_linreg.features import tables as t
from stream_linreg.features.names import Names
from stream_linreg.features.vocabulary import Vocabulary
from stream_linreg.jit.vector import Records
from stream_linreg.series import layout as at
from stream_linreg.series import records, seasons, table
from stream_linreg.series.layout import NONE, Series
from stream_linreg.series.lessons import Lessons
from stream_linreg.series.terms import term_names
from stream_linreg.solve.schedule import WINDOW
from stream_linreg.state import Arrays, State, by_field, set_fields
from stream_linreg.times.calendar import SECOND, zone_named
from stream_linreg.times.stamps import Habits, Stamped, Stamper

FIRST_LOOK = 4  # gaps at which the step is found. It is looked at again each time that their count doubles
GAPS_KEPT = 256  # a power of two
NEW_STEP = 1.9  # times the old step or its part, at which profiles start again; a lesser change may be chance
_SMALL = ("head", "clock", "population", "sample", "blend", "lateness", "seasons")
_FROM_SETTINGS = ("horizon", "is_timed", "is_keyed", "is_centred", "most", "window")


class Forecaster:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self.settings = vocabulary, vocabulary.settings
        self.habits, self.is_regular, self.is_plain = Habits(), False, False
        self.term_columns: list[int] = []
        self.lessons, self._stamper = Lessons(), Stamper(self.settings)
        self.arrays = series = Series(
            head=np.zeros(1, at.HEAD),
            clock=np.zeros(1, at.CLOCK),
            population=np.zeros(1, at.POPULATION),
            sample=np.zeros(1, at.SAMPLE),
            blend=np.zeros(1, at.BLEND),
            lateness=np.zeros(2, at.LATENESS),
            gaps=np.zeros(GAPS_KEPT),
            zone=zone_named(self.settings.timezone),
            seasons=np.zeros(0, at.SEASON),
            table=np.full(1, NONE, np.int32),
            keys=np.zeros(0, at.KEY),
            profiles=np.zeros((0, 0), at.SLOT),
            weights=np.zeros((0, 1), at.WEIGHTS),
            numbers=np.zeros((0, 0), at.NUMBERS),
            names=np.zeros(0, np.uint8),
            pending=np.zeros(0, at.PENDING),
            queue=self.lessons.queue,
            term_places=np.zeros(0, np.int32),
            number_places=np.zeros(0, np.int32),
            usual_sizes=np.zeros(limits.MAX_KEY_SLOPES),
            scratch=table.new_scratch(0),
        )
        self.head, self.clock, settings = series.head[0], series.clock[0], self.settings
        self.head["horizon"], self.head["pending_free"] = round(settings.horizon * SECOND), NONE
        series.sample["window"] = settings.window or WINDOW
        self.head["is_timed"], self.head["is_keyed"] = bool(settings.time), bool(settings.key)
        # With neither, the learner follows the level itself, and a running offset would only add noise.
        self.head["is_centred"] = bool(settings.key or settings.horizon)
        series.clock[["now", "previous", "era", "taught_until"]], self.clock["next_look"] = (
            -np.inf,
            FIRST_LOOK,
        )
        for name in ("recent", "settled", "weights"):
            series.blend[name][0, [at.REFIT, at.SGD]] = series.blend["refit_share"] = 0.5

    def stamp(self, block: Block, names: Names) -> Stamped:
        return self._stamper(block, names, self.habits)

    @property
    def season_names(self) -> list[str]:
        return [
            seasons.write_step(period, self.is_plain) for period in self.arrays.seasons["period"].tolist()
        ]

    @property
    def number_columns(self) -> list[int]:
        """Those that have a slope for each key."""
        return list(self.vocabulary.tables.plain[: limits.MAX_KEY_SLOPES].tolist())

    def follow_columns(self, rows: int | None = None) -> None:
        places = self.vocabulary.tables.columns["place"]
        series = self.arrays._replace(
            term_places=places[self.term_columns], number_places=places[self.number_columns]
        )
        most = self.settings.max_keys if self.settings.key else 1
        self.arrays = table.reshaped(series, most, rows, len(series.number_places))

    def make_room(self) -> bool:
        """Do what the kernel has stopped for. True if that may have added columns."""
        need = self.arrays.scratch.found["need"][0]
        if need == at.STEP:
            self._look_for_step()
        elif need == at.KEY_ROOM:
            self.arrays = table.with_room_for_a_key(self.arrays)
        elif need == at.PENDING_ROOM:
            used = len(self.arrays.pending)
            size = min(2 * used + 1024, limits.MAX_PENDING_TARGETS)
            self.arrays = self.arrays._replace(pending=records.resized(self.arrays.pending, used, size))
        else:
            self.lessons.make_room(needs_page=need == at.PAGE_ROOM)
            self.arrays = self.arrays._replace(queue=self.lessons.queue)
        if may_add := bool(need == at.STEP or (need == at.KEY_ROOM and not self.term_columns)):
            self._add_terms()
        return may_add

    def _look_for_step(self) -> None:
        clock, count, old = self.clock, int(self.clock["gaps"]), float(self.clock["step"])
        is_plain, clock["next_look"] = bool(clock["plain_votes"] > 0), 2 * count
        step, is_regular = seasons.find_step(self.arrays.gaps[:count], clock["repeats"] / count, is_plain)
        if not old / NEW_STEP < step < old * NEW_STEP or (
            is_regular and (step, True) != (old, self.is_regular)
        ):
            clock["step"], self.is_regular, self.is_plain = step, is_regular, is_plain
            planned = seasons.plan_seasons(self.settings.periods, step, is_regular, is_plain)
            if not np.array_equal(planned, self.arrays.seasons):
                self.arrays = self.arrays._replace(seasons=planned)
                self.follow_columns(rows=int((planned["slots"] + 1).sum()))

    def _add_terms(self) -> None:
        """A stream of unrelated events, such as sales as they happen, gains nothing from its last targets."""
        if self.head["is_centred"] or self.is_regular or self.term_columns or self.settings.periods:
            names, vocabulary = term_names(self.settings.target, self.season_names), self.vocabulary
            kinds = vocabulary.tables.columns["field"]
            known = {
                name: column for name, column in vocabulary.column_index.items() if kinds[column] == t.HISTORY
            }
            fits = vocabulary.width + len(set(names) - set(known)) < limits.MAX_COLUMNS
            self.term_columns = [
                known[name] if name in known else vocabulary.add_column(name, USUAL, t.HISTORY)
                for name in names * fits
            ]

    def about(self) -> dict[str, Any]:
        """For model.json, whose coefficients are only a part of a forecast."""
        return {name: getattr(self.settings, name) for name in ("time", "key", "horizon")}

    def for_reading(self, vocabulary: Vocabulary, copied: bool) -> "Forecaster":
        """One with its own scratch and no lessons. If it is `copied`, later events do not change it."""
        other, series = copy.copy(self), self.arrays
        if copied:
            copies = {name: getattr(series, name).copy() for name in (*_SMALL, "usual_sizes")}
            copies["names"] = series.names[: table.names_end(series)].copy()
            copies["pending"] = records.resized(series.pending, *[int(self.head["pending_used"])] * 2)
            series = table.with_capacity(series._replace(**copies), int(self.head["held"]))
        other.vocabulary, other.lessons, other._stamper = vocabulary, Lessons(), Stamper(self.settings)
        other.arrays = series._replace(
            queue=other.lessons.queue, scratch=table.new_scratch(len(series.profiles))
        )
        other.head, other.clock = series.head[0], series.clock[0]
        return other

    def _tables(self) -> dict[str, list[Records]]:
        """The used parts of the large arrays, each in one piece of memory."""
        series, held = self.arrays, self.head["held"]
        tables = {name: [getattr(series, name)[:held]] for name in ("keys", "weights", "numbers")}
        return tables | {
            "profiles": list(series.profiles[:, :held]),
            "pending": [series.pending[: self.head["pending_used"]]],
        }

    def state(self, copied: bool) -> State:
        series = self.arrays
        arrays: Arrays = {"names": series.names[: table.names_end(series)]}
        for name, parts in self._tables().items():
            arrays |= {f"{name}.{number}": records.as_bytes(part) for number, part in enumerate(parts)}
        arrays = {name: array.copy() for name, array in arrays.items()} if copied else arrays
        for name in _SMALL:
            arrays |= by_field(name, getattr(series, name), *_FROM_SETTINGS)
        arrays |= {"gaps": series.gaps.copy(), "usual_sizes": series.usual_sizes.copy()}
        meta = {"habits": self.habits._asdict(), "terms": list(self.term_columns)}
        meta |= {"layouts": {name: records.layout_of(getattr(series, name).dtype) for name in self._tables()}}
        state = State(meta | {"is_regular": self.is_regular, "is_plain": self.is_plain}, arrays)
        state.add("lessons", self.lessons.state())
        return state

    def restore(self, state: State) -> None:
        """Into one that has seen no event, and whose vocabulary has been restored."""
        meta, arrays = state.meta, state.arrays
        self.habits, self.term_columns = Habits(**meta["habits"]), list(meta["terms"])
        self.is_regular, self.is_plain = meta["is_regular"], meta["is_plain"]
        self.lessons.restore(state.part("lessons"))
        planned = np.zeros(len(arrays["seasons.period"]), at.SEASON)
        self.arrays = self.arrays._replace(seasons=planned, queue=self.lessons.queue)
        self.follow_columns(rows=int((arrays["seasons.slots"] + 1).sum()))
        series = table.with_capacity(self.arrays, int(arrays["head.held"][0]))
        for name in _SMALL:
            set_fields(name, getattr(series, name), arrays, *_FROM_SETTINGS)
        copies: dict[str, Any] = {name: arrays[name].copy() for name in ("names", "gaps", "usual_sizes")}
        self.arrays = series._replace(pending=np.zeros(self.head["pending_used"], at.PENDING), **copies)
        for name, parts in self._tables().items():
            for number, part in enumerate(parts):
                records.fill(part, arrays[f"{name}.{number}"], meta["layouts"][name])
        self.arrays = table.indexed(self.arrays)
