"""The terms of an event's cells that are no known numbers: categories, their crosses, and new names."""

import math
from typing import Any

from stream_linreg import limits
from stream_linreg.features.hashing import hash_number
from stream_linreg.features.identity import pair_id, span_at
from stream_linreg.features.tables import (
    DATE,
    FORCED,
    LEVEL_SLOTS,
    NAMES,
    NO_ROOM,
    UNIX_TIME,
    UNKNOWN,
    Cells,
    Tables,
)
from stream_linreg.jit import inline, subroutine
from stream_linreg.jit.vector import Record
from stream_linreg.jit.words import Word, i64, likely, rarely, u32, u64
from stream_linreg.levels import table as levels
from stream_linreg.levels.layout import ABSENT, Table

# A text field counts as a category once one value in REPEAT_SHARE, of about the last RECENT, is a repeat.
# Until then it may fill a TRIAL_SHARE of the table. After that one value in SAMPLE is held, chosen by its id,
# which shows the same share of repeats. So order numbers cannot crowd out values that recur.
REPEAT_SHARE, RECENT = 20, 2048
TRIAL_SHARE, SAMPLE = 16, 64

FEWEST_COLUMNS = 16  # that a field may take, whatever others have taken

# Past `Tables.free_fields`, a name earns its field by recurring: this often, and twice as often for each
# DOUBLING fields more. So names that churn never use up the room, and a lasting one always gets in.
FIRST_VISITS, DOUBLING = 4, 256

# What the vocabulary must add for a term.
NOTHING, FIELD, NUMBER, COLUMN, PROOF, REST = range(6)


@inline
def column_with(tables: Tables, level_id: Word) -> int:
    at = level_id & u64(LEVEL_SLOTS - 1)
    while tables.level_slots[at] != UNKNOWN and tables.columns[u32(tables.level_slots[at])].hash != level_id:
        at = (at + u64(1)) & u64(LEVEL_SLOTS - 1)
    return i64(tables.level_slots[at])


@inline
def _is_numeric(tables: Tables, field: Record) -> bool:
    column = tables.columns[max(field.column, 0)]
    return bool(
        field.column >= 0 and column.seen + (column.place >= 0) * tables.counts[0].grown > field.texts
    )


@inline
def _start(term: Record, cell: int) -> None:
    term.cell, term.need, term.is_admitted, term.counts = cell, NOTHING, False, False
    term.group = term.slot = term.column = term.partner = ABSENT


@inline
def _locate(tables: Tables, table: Table, term: Record, guess: int, columns: int, is_proven: bool) -> None:
    """Find the term's slot and column. `columns` is how many its group has."""
    counts = tables.counts[0]
    term.slot, term.column = levels.find_from(table, term.id, guess), column_with(tables, term.id)
    term.counts = is_proven and (term.column != ABSENT or counts.rest != UNKNOWN)
    may_grow = (
        columns < FEWEST_COLUMNS or counts.level_columns < tables.most_columns or counts.rest == UNKNOWN
    )
    if may_grow and term.column == ABSENT and counts.columns < limits.MAX_COLUMNS:
        share = min(tables.most_columns // (2 if is_proven else 4), limits.MAX_FIELD_COLUMNS)
        has_room = columns < FEWEST_COLUMNS or (
            columns < share and counts.level_columns < tables.most_columns
        )
        if has_room and counts.columns < limits.MAX_COLUMNS - 1:  # the last is kept for the rest
            term.need = COLUMN
        elif is_proven and counts.rest == UNKNOWN:
            term.need = REST


@subroutine
def _name_term(tables: Tables, table: Table, cells: Cells, c: int, term: Record, new_names: int) -> None:
    """For a name without a field, or a number without a column. The name itself is then a level."""
    counts, key = tables.counts[0], max(cells.keys[c], ~cells.keys[c])
    term.id, term.group, term.is_admitted = cells.seeds[key], NAMES, True
    term.value = cells.values[c] if cells.keys[c] >= 0 else 1.0
    term.slot, term.counts = levels.find(table, term.id), counts.rest != UNKNOWN
    term.need = REST if counts.rest == UNKNOWN and counts.columns < limits.MAX_COLUMNS else NOTHING
    if cells.field_of_key[key] == UNKNOWN and counts.fields < limits.MAX_FIELDS:
        visits = table.visits[term.slot] if term.slot != ABSENT else 0
        is_free = counts.fields + new_names <= tables.free_fields or (
            counts.grown == 0 and cells.keys[c] >= 0
        )
        if is_free or visits >= FIRST_VISITS * 2.0 ** (max(counts.fields - tables.free_fields, 0) / DOUBLING):
            term.need = FIELD


@inline
def cell_term(
    tables: Tables, table: Table, cells: Cells, start: int, cell: int, term: Record, new_names: int
) -> None:
    c = u64(start + cell)
    key = cells.keys[c]
    index = cells.field_of_key[u32(max(key, ~key))]
    _start(term, cell)
    if rarely(index == UNKNOWN or (key >= 0 and tables.fields[index].column == NO_ROOM)):
        return _name_term(tables, table, cells, i64(c), term, new_names)
    field = tables.fields[u32(index)]
    if key >= 0 and field.mode != FORCED and field.mode != UNIX_TIME:
        term.need = NUMBER
    elif field.mode < DATE and not _is_numeric(tables, field):
        term.id = cells.ids[c] if len(cells.ids) else hash_number(cells.values[c], cells.seeds[u32(key)])
        term.group, term.value = tables.first_field_group + index, 1.0
        term.is_admitted = (
            field.proven
            or field.texts * TRIAL_SHARE < table.head[0].most
            or (term.id >> u64(32)) % u64(SAMPLE) == 0
        )
        if term.is_admitted:
            _locate(
                tables,
                table,
                term,
                cells.guesses[c] if len(cells.ids) else 0,
                field.levels,
                field.proven != 0,
            )
            if rarely(
                not field.proven and term.slot != ABSENT and (field.repeats + 1) * REPEAT_SHARE >= field.tried
            ):
                term.need = PROOF
    return None


@inline
def _term_of(tables: Tables, table: Table, count: int, field: int) -> int:
    for k in range(count if field >= 0 else 0):
        if table.terms[k].group == tables.first_field_group + field:
            return k
    return ABSENT


@subroutine
def _cross_term(
    tables: Tables, table: Table, term: Record, number: int, first: int, second: int, value: float
) -> None:
    """The pair of the terms `first` and `second` or, if that is ABSENT, the slope of `first` on `value`."""
    cross = tables.crosses[number]
    parent, is_slope = table.terms[first], second == ABSENT
    _start(term, parent.cell)
    term.group, term.is_admitted = NAMES + 1 + 2 * number + is_slope, True
    if is_slope:
        term.id, term.value = parent.id ^ cross.seed, cross.mean if math.isnan(value) else value
    else:
        term.id, term.value = pair_id(parent.id, table.terms[second].id, cross.seed), 1.0
        term.partner = table.terms[second].cell
    # A slope has a column only beside its level's, which takes the slope's part at its origin.
    columns = cross.columns if parent.column != ABSENT or not is_slope else limits.MAX_COLUMNS
    _locate(tables, table, term, 0, columns, True)


@subroutine
def cross_terms(tables: Tables, table: Table, count: int, number: int, value: float) -> int:
    """Add cross `number`'s terms after the first `count`, and count them. `value` is its second field's.

    A field that has held both text and numbers gives a pair and a slope, since its text is a missing number.
    """
    cross, end = tables.crosses[number], count
    first, second = _term_of(tables, table, count, cross.first), _term_of(tables, table, count, cross.second)
    if first != ABSENT and second != ABSENT:
        _cross_term(tables, table, table.terms[end], number, first, second, value)
        end += 1
    if first != ABSENT and (cross.count > 0 or not math.isnan(value)):
        _cross_term(tables, table, table.terms[end], number, first, i64(ABSENT), value)
        end += 1
    return end - count


@inline
def _extend_name(table: Table, cells: Cells, c: int) -> None:
    if cells.keys[c] >= 0:
        levels.extend_name_by_number(table, cells.values[c])
    else:
        start, size = span_at(cells.values, c)
        levels.extend_name(table, cells.text, start, size)


@subroutine
def _add_level(table: Table, cells: Cells, start: int, term: Record) -> None:
    levels.add(table, term, term.value if term.group != NAMES and table.groups[term.group].is_slope else 0.0)
    if term.group == NAMES:
        key = max(cells.keys[start + term.cell], ~cells.keys[start + term.cell])
        first = cells.name_ends[key]
        levels.extend_name(table, cells.names, first, cells.name_ends[key + 1] - first)
    else:
        for cell in (term.cell, term.partner):
            if cell != ABSENT:
                _extend_name(table, cells, start + cell)


@inline
def count_term(tables: Tables, table: Table, cells: Cells, start: int, term: Record) -> None:
    """Note that an event which may be learned has this term."""
    if likely(term.slot != ABSENT and term.counts and term.group >= tables.first_field_group):
        field, grown = tables.fields[u32(term.group - tables.first_field_group)], tables.counts[0].grown
        field.texts, field.text_at, table.slots[u32(term.slot)].seen_at = field.texts + 1, grown, grown
        field.columnless += term.column == ABSENT
    else:
        _count_unusual(tables, table, cells, start, term)


@inline
def _count_unusual(tables: Tables, table: Table, cells: Cells, start: int, term: Record) -> None:
    grown, key = tables.counts[0].grown, cells.keys[u64(start + term.cell)]
    if likely(term.group >= tables.first_field_group or term.group == ABSENT):
        field = tables.fields[u32(cells.field_of_key[u32(max(key, ~key))])]
        field.texts, field.text_at = field.texts + 1, grown
        field.columnless += term.group != ABSENT and term.column == ABSENT
        if not field.proven and term.is_admitted:
            field.tried, field.repeats = field.tried + 1, field.repeats + (term.slot != ABSENT)
            if field.tried >= RECENT:
                field.tried, field.repeats = field.tried // 2, field.repeats // 2
    elif term.group != NAMES:
        cross: Any = tables.crosses[(term.group - NAMES - 1) >> 1]
        cross.columnless += term.column == ABSENT
        if term.partner == ABSENT:
            cross.count += 1
            cross.mean += (term.value - cross.mean) / cross.count
    if term.slot == ABSENT and term.is_admitted and table.head[0].held < len(table.slots):
        _add_level(table, cells, start, term)
    if term.slot != ABSENT:
        table.slots[u32(term.slot)].seen_at = grown
        if rarely(term.group == NAMES):
            table.visits[term.slot] += 1
