"""Which fields a model has met, and the column of each number, category and product."""

import copy
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import CATEGORY, HIDDEN, OCCASIONAL, USUAL, Columns, Flags, Indices, Ints, written
from stream_linreg.errors import SettingsError
from stream_linreg.features import tables as t
from stream_linreg.features.dates import is_date, is_unix_time
from stream_linreg.features.identity import Ids, Value, seed_of
from stream_linreg.features.products import new_products, new_stand_ins
from stream_linreg.levels.store import Levels
from stream_linreg.settings.model import ModelSettings
from stream_linreg.state import State, by_field, set_fields

# Numbers are usual up to this many columns, and beyond it only while events hold half of them.
ALWAYS_USUAL = 32
# Levels that are columns of the refit, unless settings say otherwise. Its cost grows as their cube.
LEVEL_COLUMNS = 256
REST_NAME = "(other levels)"

_DERIVED = ("fields", "columns", "level_columns", "rest", "seed", "first", "second")


def _numbers_among(texts: tuple[str, ...]) -> list[float]:
    numbers = []
    for text in texts:
        with suppress(ValueError):  # text such as "?" is the decoder's to drop
            numbers.append(float(text))
    return numbers


class Vocabulary:
    """Columns are only appended. Arrays have room for the limits from the start, so kernels may hold them."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.field_index: dict[str, int] = {}
        self.field_names: list[str] = []
        self.column_index: dict[str, int] = {}
        self.kinds = np.zeros(limits.MAX_COLUMNS, np.uint8)
        self.numeric = np.zeros(limits.MAX_COLUMNS, np.bool_)
        self.dense = np.full(limits.MAX_COLUMNS, t.UNKNOWN, np.int32)  # the column at each place
        self.factors: dict[tuple[int, ...], int] = {}  # a numeric column by its plain factors
        self.gapped: list[int] = []  # under --degree, the usual numbers that have been missing
        self.version = 0  # changes whenever a name may have a new field or place
        self._dense_width = 0
        self._stand_ins: tuple[tuple[int, int, int], ...] = ()
        self._hinges: tuple[tuple[int, int, float], ...] = ()
        self._columns: Columns | None = None
        self.levels = Levels(settings)
        self.levels.add_groups([True, *[False, True] * len(settings.cross)])
        crosses, none = np.zeros(len(settings.cross), t.CROSS), np.zeros(0, np.int32)
        crosses["seed"], crosses[["first", "second"]] = list(map(seed_of, settings.cross)), t.UNKNOWN
        # river is given only columns, and must have all that it would have alone.
        most_columns = settings.exact_levels or (
            limits.MAX_COLUMNS if settings.baseline == "river" else LEVEL_COLUMNS
        )
        self.tables = t.Tables(
            counts=np.zeros(1, t.COUNTS),
            fields=np.zeros(limits.MAX_FIELDS, t.FIELD),
            columns=np.zeros(limits.MAX_COLUMNS, t.COLUMN),
            level_slots=np.full(t.LEVEL_SLOTS, t.UNKNOWN, np.int16),
            crosses=crosses,
            first_field_group=len(self.levels.table.groups),
            most_columns=most_columns,
            free_fields=min(2 * max(most_columns, LEVEL_COLUMNS), limits.MAX_COLUMNS),
            sentinels=np.array(_numbers_among(settings.missing), np.float64),
            largest=limits.MAX_MAGNITUDE ** (1 / settings.degree),
            plain=none,
            gapless=none,
            dense_products=np.zeros(0, t.PRODUCT),
            tail_products=none,
            hinges=np.zeros(0, t.BEND),
        )
        self.counts = self.tables.counts[0]
        self.counts["rest"] = t.UNKNOWN

    @property
    def width(self) -> int:
        return len(self.column_index)

    @property
    def columns(self) -> Columns:
        if self._columns is None:
            numeric, live = self.numeric[: self.width], self.kinds[: self.width] != HIDDEN
            dense = self.dense[: self._dense_width]
            self._columns = Columns(
                tuple(self.column_index), numeric, live, dense, self._stand_ins, self._hinges
            )
        return self._columns

    @property
    def seen(self) -> Ints:
        """By column of a field, the events that had it."""
        columns = self.tables.columns[: self.width]
        return np.asarray(columns["seen"] + (columns["place"] >= 0) * self.counts["grown"])

    @seen.setter
    def seen(self, seen: Ints) -> None:
        columns = self.tables.columns[: self.width]
        columns["seen"] = seen - (columns["place"] >= 0) * self.counts["grown"]

    @property
    def column_ids(self) -> Ids:
        return self.tables.columns["hash"][: self.width]

    def groups_in_use(self) -> Flags:
        """Those whose levels count, which an identifier's do not."""
        proven = self.tables.fields["proven"][: len(self.field_names)] != 0
        return np.append(np.ones(self.tables.first_field_group, np.bool_), proven)

    def columnless_names(self, most: int = 5) -> list[str]:
        """A few of the newest names that are levels for want of a field or a column."""
        levels, no_room = self.levels, self.tables.fields["column"] == t.NO_ROOM
        if not levels.table.groups["held"][t.NAMES]:
            return []
        slots = np.flatnonzero(levels.table.group_of[: levels.held] == t.NAMES)[-most:]
        names = [written(levels.values(slot)[0]) for slot in slots.tolist()]
        return [name for name in names if name not in self.field_index or no_room[self.field_index[name]]]

    def level_name(self, group: int, values: Sequence[Value]) -> str:
        """`city=paris`, `city=paris*day=mon`, `city=paris*area`, or a name that has no field."""
        if group == t.NAMES:
            return written(values[0])
        field = group - self.tables.first_field_group
        fields = (self.field_names[field],) if field >= 0 else self.settings.crosses[(group - 1) // 2]
        named = [f"{name}={written(value)}" for name, value in zip(fields, values, strict=False)]
        return "*".join([*named, *fields[len(values) :]])

    def places(self, fields: Indices) -> Indices:
        """Where the numbers of these fields go. See `Cells`."""
        columns = np.where(fields >= 0, self.tables.fields["column"][fields], fields)
        places = self.tables.columns["place"][columns]
        unplaced = np.where(columns == t.IGNORED, t.IGNORED, t.UNKNOWN)
        return np.select([columns < 0, places < 0], [unplaced, t.IN_TAIL - columns], places).astype(np.int32)

    def always_present(self, events: int) -> tuple[str, ...]:
        """The features that each of that many learned events had."""
        fields = self.tables.fields[: len(self.field_index)]
        values = (
            np.append(self.seen, 0)[np.maximum(fields["column"], -1)] + fields["texts"] * fields["proven"]
        )
        counted = zip(self.field_index, values.tolist(), strict=True)
        return tuple(
            name for name, count in counted if count >= events > 0 and not self.settings.excludes(name)
        )

    def add_field(self, name: str, first: Value | None, forced: bool) -> None:
        if name in self.field_index or len(self.field_index) == limits.MAX_FIELDS:
            return
        self._name_fields([name])
        field = self.tables.fields[len(self.field_names) - 1]
        field["column"], field["proven"] = t.UNKNOWN, forced
        field["mode"] = t.FORCED if forced else self._mode_of(name, first)
        field["first_at"], field["asked_at"] = self.counts["grown"], self.counts["asked"]

    def _mode_of(self, name: str, first: Value | None) -> int:
        if isinstance(first, str):
            return t.DATE if is_date(first) else t.AUTO
        is_time = first is not None and is_unix_time(name, first) and name not in self.settings.features
        return t.UNIX_TIME if is_time else t.AUTO

    def _name_fields(self, names: list[str]) -> None:
        self.field_index |= {name: index for index, name in enumerate(names, len(self.field_names))}
        self.field_names += names
        self.levels.add_groups([False] * len(names))
        for cross, pair in zip(self.tables.crosses, self.settings.crosses, strict=True):
            cross["first"], cross["second"] = (self.field_index.get(name, t.UNKNOWN) for name in pair)
        self.counts["fields"], self.version = len(self.field_names), self.version + 1

    def add_numbers(self, names: list[str], numbers_in_event: int) -> None:
        """Give these fields columns, and add their products. Only a first event may be refused."""
        plain = [factors[0] for factors in self.factors if len(factors) == 1]
        usual, degree = (
            len(plain) + len(names) <= max(ALWAYS_USUAL, 2 * numbers_in_event),
            self.settings.degree,
        )
        added = math.comb(len(plain) + len(names) + degree, degree) - math.comb(len(plain) + degree, degree)
        self.version += 1
        if self.width + added > limits.MAX_COLUMNS - bool(self.width):  # the last is kept for the rest
            if not self.width:
                raise SettingsError(
                    f"{len(names):,} numeric fields at --degree {degree} make {added:,} columns, over the "
                    f"limit of {limits.MAX_COLUMNS:,}: choose fewer with --features or --ignore"
                    + (", or lower --degree" if degree > 1 else "")
                )
            self.tables.fields["column"][[self.field_index[name] for name in names]] = t.NO_ROOM
            return
        for name in names:
            index = self.field_index[name]
            column = self.add_column(name, USUAL if usual else OCCASIONAL, field=index)
            self.tables.fields["column"][index] = column
            plain.append(column)
        if degree > 1:
            if usual and self.counts["grown"]:  # every earlier event lacked them
                self.gapped += plain[-len(names) :]
            for name, left, right in new_products(self.factors, plain, list(self.column_index), degree):
                self.add_column(name, max(self.kinds[left], self.kinds[right]), left=left, right=right)
            self._add_stand_ins()
        self.add_knots(self.settings.knots)

    def add_knots(self, knots: Mapping[str, Sequence[float]]) -> None:
        """Those that are new, of fields that are usual numbers, as far as there is room."""
        known = {(source, knot) for _, source, knot in self._hinges}
        for name in filter(self.field_index.__contains__, knots):
            source = int(self.tables.fields["column"][self.field_index[name]])
            for knot in knots[name] if source >= 0 and self.kinds[source] == USUAL else ():
                if (source, knot) not in known and self.width < limits.MAX_COLUMNS - 1:
                    self.add_column(f"{name}>{written(knot)}", USUAL, t.HINGE, 0, source, 0, knot)
        self.version += 1
        self._list_numbers()

    def add_gap(self, column: int) -> None:
        self.gapped.append(column)
        self._add_stand_ins()
        self._list_numbers()

    def _add_stand_ins(self) -> None:
        names, degree = list(self.column_index), self.settings.degree
        for name, left, right in new_stand_ins(self.factors, self.gapped, names, self.kinds, degree):
            if self.width < limits.MAX_COLUMNS - 1:  # the last is kept for the rest
                self.add_column(name, OCCASIONAL, left=left, right=right)

    def _list_numbers(self) -> None:
        columns = self.tables.columns[: self.width]
        is_product, is_dense = columns["field"] == t.UNKNOWN, columns["place"] >= 0
        plain, in_tail = (
            np.flatnonzero(is_dense & (columns["field"] >= 0)),
            np.flatnonzero(is_product & ~is_dense),
        )
        in_dense = columns[is_dense & is_product]
        places = [in_dense["place"], *(columns["place"][in_dense[side]] for side in ("left", "right"))]
        bent = np.flatnonzero(columns["field"] == t.HINGE).tolist()
        self._hinges = tuple((c, int(columns["left"][c]), float(columns["knot"][c])) for c in bent)
        hinges = [(columns["place"][c], columns["place"][source], knot) for c, source, knot in self._hinges]
        self.tables = self.tables._replace(
            hinges=np.array(hinges, t.BEND),
            plain=plain.astype(np.int32),
            gapless=np.array(
                [c for c in plain if self.settings.degree > 1 and c not in self.gapped], np.int32
            ),
            dense_products=np.stack(places, axis=1).astype(np.uint32).view(t.PRODUCT).reshape(-1),
            tail_products=in_tail.astype(np.int32),
        )
        found = np.flatnonzero(columns["left"] < 0).tolist()
        self._stand_ins = tuple((c, ~int(columns["left"][c]), int(columns["right"][c])) for c in found)
        self._columns = None

    def add_level(self, name: str, group: int, values: Sequence[Value], level_id: int) -> None:
        """Give a column to a level of this field, or of a cross that begins with it."""
        if self.width < limits.MAX_COLUMNS - 1:
            index, parent, cross = self.field_index[name], 0, group * (group < self.tables.first_field_group)
            if cross and len(values) == 1:
                parent_id = level_id ^ int(self.tables.crosses["seed"][(group - 1) // 2])
                parent = int(np.argmax(self.column_ids == parent_id))
            kind = CATEGORY if self.tables.fields["proven"][index] else HIDDEN
            self.add_column(self.level_name(group, values), kind, index, level_id, parent, cross)

    def add_rest(self) -> None:
        self.add_column(REST_NAME, CATEGORY, t.NO_FIELD)

    def prove(self, name: str) -> None:
        index, kinds = self.field_index[name], self.kinds[: self.width]
        self.tables.fields["proven"][index] = True
        kinds[(self.tables.columns["field"][: self.width] == index) & (kinds == HIDDEN)] = CATEGORY
        self._columns = None

    def add_column(
        self,
        name: str,
        kind: int,
        field: int = t.UNKNOWN,
        level_hash: int = 0,
        left: int = 0,
        right: int = 0,
        knot: float = 0.0,
    ) -> int:
        column, name, place, seen = self.width, name[: limits.MAX_NAME_CHARS], t.UNKNOWN, 0
        while name in self.column_index:  # a field may itself be called `a*b` or `city=paris`
            name = f"{name}#{column}"
        self.column_index[name] = column
        if kind == USUAL:
            place, seen, self._dense_width = self._dense_width, -self.counts["grown"], self._dense_width + 1
            self.dense[place] = column
        self.kinds[column], self.numeric[column] = kind, kind >= USUAL
        self.tables.columns[column] = (level_hash, seen, field, left, right, knot, place)
        if kind >= USUAL and field not in (t.HINGE, t.HISTORY):
            self.factors[self._factors_of(column)] = column
        elif field == t.NO_FIELD:
            self.counts["rest"] = column
        elif kind < USUAL:
            self.counts["level_columns"] += 1
            if right:
                self.tables.crosses["columns"][(right - 1) // 2] += 1
            else:
                self.tables.fields["levels"][field] += 1
            slot = level_hash % t.LEVEL_SLOTS
            while self.tables.level_slots[slot] != t.UNKNOWN:
                slot = (slot + 1) % t.LEVEL_SLOTS
            self.tables.level_slots[slot] = column
        self.counts["columns"], self._columns = column + 1, None
        return column

    def _factors_of(self, column: int) -> tuple[int, ...]:
        if column < 0 or self.tables.columns["field"][column] != t.UNKNOWN:
            return (column,)
        left, right = (int(self.tables.columns[side][column]) for side in ("left", "right"))
        return *self._factors_of(left), *self._factors_of(right)

    def state(self) -> State:
        """All but the table of levels."""
        meta: dict[str, Any] = {"fields": list(self.field_index), "columns": list(self.column_index)}
        meta |= {"gapped": list(self.gapped)}
        arrays = by_field("counts", self.tables.counts, *_DERIVED) | by_field(
            "crosses", self.tables.crosses, *_DERIVED
        )
        arrays |= by_field("fields", self.tables.fields[: len(self.field_index)], "levels")
        arrays |= by_field("columns", self.tables.columns[: self.width], "place", "seen")
        return State(
            meta, arrays | {"columns.kind": self.kinds[: self.width].copy(), "columns.seen": self.seen}
        )

    def restore(self, state: State) -> None:
        self._name_fields(state.meta["fields"])
        self.gapped = list(state.meta["gapped"])
        set_fields("counts", self.tables.counts, state.arrays, *_DERIVED)
        set_fields("crosses", self.tables.crosses, state.arrays, *_DERIVED)
        set_fields("fields", self.tables.fields[: len(self.field_index)], state.arrays, "levels")
        figures = (
            state.arrays[f"columns.{name}"].tolist()
            for name in ("kind", "field", "hash", "left", "right", "knot")
        )
        for column in zip(state.meta["columns"], *figures, strict=True):
            self.add_column(*column)
        self.seen = state.arrays["columns.seen"]
        self._list_numbers()

    def copy(self) -> "Vocabulary":
        """One that shares nothing that changes, and needs no index built again."""
        other = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | list | np.ndarray):
                setattr(other, name, value.copy())
        fields = np.zeros(limits.MAX_FIELDS, t.FIELD)
        fields[: len(self.field_index)] = self.tables.fields[: len(self.field_index)]
        copies = {
            name: getattr(self.tables, name).copy()
            for name in ("counts", "columns", "level_slots", "crosses")
        }
        other.tables = self.tables._replace(fields=fields, **copies)
        other.counts, other.levels = other.tables.counts[0], self.levels.copy()
        return other
