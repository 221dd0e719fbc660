"""Sums a row's terms by the field that they come from.

A number's share is its slope times its distance from its usual value, with its curve and any indicator. A
category's is its value's weight. A product or a cross is a part of its own.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import CATEGORY, Flags, Floats, Indices, Ints, Rows
from stream_linreg.features import tables as t
from stream_linreg.features.kernels import find_row
from stream_linreg.jit import Kernel, inline, subroutine
from stream_linreg.jit.hooks import Hook, call_hook
from stream_linreg.jit.vector import LANES, Records, load, total
from stream_linreg.jit.words import i64, rarely, u32, u64
from stream_linreg.learn.model import INTERCEPT, LEVELS, SLOPES, Model
from stream_linreg.learn.terms import sparse_theta
from stream_linreg.levels.layout import ABSENT, Table
from stream_linreg.levels.table import penalised, weigh
from stream_linreg.linear import Models
from stream_linreg.monitor.layout import REFIT, SGD
from stream_linreg.series import layout as series
from stream_linreg.series.own import CLIP, unit_of

# Parts are numbered: these two, then the crosses, the products by their columns, and the fields.
HISTORY, UNNAMED, CROSSES = range(3)
PRODUCTS = CROSSES + limits.MAX_CROSSES
FIELDS = PRODUCTS + limits.MAX_COLUMNS
PARTS = FIELDS + limits.MAX_FIELDS

# A part's place in `order`, the last event that had it, and where its share is. The first two count from 1.
MET = np.dtype([(name, np.int32) for name in ("number", "event", "at")])


class Forecast(NamedTuple):
    """Of a forecast's arrays. All are empty without --time or --key."""

    event: Records
    found: Records
    blend: Records
    keys: Records
    weights: Records
    inputs: Floats
    number_places: Indices


class Found(NamedTuple):
    """As in `Reasons`."""

    starts: Ints
    ends: Ints
    parts: Indices
    shares: Floats
    base: Floats
    learned: Ints
    model: Ints


class Explaining(NamedTuple):
    tables: t.Tables
    levels: Table
    rows: Rows
    fixed: Models
    sgd: Model  # unless it is `live`, SGD is among the fixed models
    is_live: int
    cells: t.Cells  # this and the next two are to find an event's levels again, unless it is live
    scratch: t.Scratch
    spare: Rows
    forecast: Forecast
    learned: Ints
    met: Records  # by part
    order: Indices  # the parts that the block has met
    used: Ints  # of the room in `found`, and of `order`
    found: Found


@inline
def _add(state: Explaining, i: int, part: int, share: float) -> None:
    found, met, used = state.found, state.met[u64(part)], state.used
    if met.event == i + 1:
        found.shares[u32(met.at)] += share
        return
    if rarely(met.number == 0):
        state.order[used[1]], met.number, used[1] = part, used[1] + 1, used[1] + 1
    at = used[0]
    found.parts[u64(at)], found.shares[u64(at)], met.event, met.at, used[0] = (
        met.number - 1,
        share,
        i + 1,
        at,
        at + 1,
    )


@inline
def _part_of(tables: t.Tables, index: int) -> int:
    column = tables.columns[u64(index)]
    if column.field >= 0:
        return int(
            CROSSES + (column.right - 1) // 2 if column.hash and column.right else FIELDS + column.field
        )
    if column.field == t.HINGE:
        return int(FIELDS + tables.columns[column.left].field)
    return HISTORY if column.field == t.HISTORY else PRODUCTS + index


@inline
def _add_column(state: Explaining, i: int, column: int, share: float, is_present: bool) -> None:
    if is_present or share != 0:
        _add(state, i, _part_of(state.tables, i64(column)), share)


@inline
def _add_levels(state: Explaining, i: int, factor: float, with_columns: bool) -> None:
    table, first_field = state.levels, state.tables.first_field_group
    for k in range(u64(table.head[0].terms)):
        term = table.terms[k]
        is_known = term.slot != ABSENT or term.group != t.NAMES
        if term.counts and is_known and (with_columns or term.column == ABSENT):
            group = table.groups[u32(term.group)]
            share = penalised(table.head[0], group, term.weight) * term.input if term.slot != ABSENT else 0.0
            part = UNNAMED if term.group == t.NAMES else CROSSES + (term.group - 1) // 2
            _add(
                state,
                i,
                FIELDS + term.group - first_field if term.group >= first_field else part,
                share * factor,
            )


@inline
def _add_sgd(state: Explaining, i: int, row: int, factor: float) -> float:
    """From what `sgd.predict` has just left in its scratch. Gives the base."""
    model, rows, scratch = state.sgd, state.rows, state.sgd.scratch[0]
    weights = load(model.mixer[0].weights) * factor
    for j in range(u64(model.options[0].dense_width)):
        share, value = total(load(model.theta[j].each) * weights) * scratch.dense[j], rows.dense[u64(row), j]
        _add_column(state, i, i64(model.dense_columns[j]), share, value == value)
    for k in range(u64(scratch.count)):
        index = i64(scratch.terms[k])
        share = total(sparse_theta(model, index) * weights) * scratch.inputs[k]
        _add_column(state, i, index - (LEVELS if index >= LEVELS else SLOPES), share, False)
    for c in range(rows.starts[row], rows.starts[row + 1]):
        column = i64(rows.columns[c])
        if model.kinds[column] == CATEGORY:
            share = total(sparse_theta(model, LEVELS + column) * weights) * rows.values[c]
            _add_column(state, i, column, share, False)
    _add_levels(state, i, factor, True)
    return float(total(load(model.theta[INTERCEPT].each) * weights))


@inline
def _add_fixed(state: Explaining, i: int, row: int, which: int, factor: float) -> float:
    """As `linear.evaluate` sums it. Gives the base."""
    models, rows, rest = state.fixed, state.rows, state.tables.counts[0].rest
    for j in range(rows.dense.shape[1]):
        column, value = i64(models.dense[j]), rows.dense[row, j]
        share = models.coef[column, which] * (value - models.fill[column, which])
        share = share if value == value else models.missing[column, which]
        _add_column(state, i, column, share * factor, value == value)
    for c in range(rows.starts[row], rows.starts[row + 1]):
        column = i64(rows.columns[c])
        share = models.coef[column, which] * (rows.values[c] - models.fill[column, which])
        if column != rest:
            is_shown = (
                state.tables.columns[column].hash == 0
                or state.tables.fields[state.tables.columns[column].field].proven != 0
            )
            _add_column(state, i, column, (share - models.missing[column, which]) * factor, is_shown)
    _add_levels(state, i, factor * models.coef[rest, which] if rest >= 0 else 0.0, False)
    return float(models.base[which] * factor)


@inline
def _own_slope(forecast: Forecast, k: int) -> float:
    """Of the forecast, on input `k` of its key's filters."""
    event, weights, slope = (
        forecast.event[0],
        forecast.weights[forecast.found[0].slot, k // LANES].weights,
        0.0,
    )
    for which in range(series.FILTERS):
        if event.lanes[series.OWN_CAUTIOUS + which] != event.shared:
            slope += weights[which, k % LANES] * forecast.blend[0].weights[series.OWN_CAUTIOUS + which]
    return slope


@inline
def _model_factors(forecast: Forecast, has_refit: bool) -> tuple[float, float]:
    """What a unit of SGD's prediction adds to the forecast, and one of the refit's."""
    blend, event = forecast.blend[0], forecast.event[0]
    sgd, refit, own = 0.0, 0.0, 1.0
    if event.spread > 0 and forecast.found[0].basis == series.ALL:
        sgd, refit, own = blend.weights[series.SGD], blend.weights[series.REFIT], 0.0
        # The shared forecast is also in a key's inputs, unless they are cut off: once as it is, then negated.
        bound = CLIP * unit_of(forecast.keys[forecast.found[0].slot], event)
        for which in range(series.FILTERS):
            own += blend.weights[series.OWN_CAUTIOUS + which]
        for k in range(1, LANES):
            if 0 < abs(forecast.inputs[k]) < bound:
                own += _own_slope(forecast, k) * (1.0 if k == 1 else -1.0)
    sgd, refit = sgd + own * (1.0 - blend.refit_share), refit + own * blend.refit_share
    scale = forecast.found[0].scale if forecast.found[0].basis == series.ALL else 0.0
    return (sgd * scale, refit * scale) if has_refit else ((sgd + refit) * scale, 0.0)


@inline
def _finish_forecast(state: Explaining, i: int) -> float:
    """Add the key's own slopes. What is left of the forecast is its history's. Gives the base."""
    forecast, found = state.forecast, state.found
    event = forecast.event[0]
    for k in range(
        len(forecast.number_places) if event.spread > 0 and forecast.found[0].basis == series.ALL else 0
    ):
        column = i64(state.fixed.dense[forecast.number_places[k]])
        _add_column(state, i, column, _own_slope(forecast, LANES + k) * forecast.inputs[LANES + k], False)
    left = event.forecast - event.offset
    for at in range(found.starts[i], state.used[0]):
        left -= found.shares[at]
    _add(state, i, HISTORY, left)
    return float(event.offset)


@subroutine
def _find_levels(
    tables: t.Tables, levels: Table, cells: t.Cells, i: int, scratch: t.Scratch, spare: Rows
) -> None:
    find_row(tables, levels, cells, i, False, scratch, spare, 0)
    weigh(levels)


def _explain(held: Any, which: int, i: int, row: int) -> int:
    """Of event `i`, as the model in lane `which` predicts it; or of the forecast that has just been made."""
    state: Explaining = held[0]
    found, is_forecast, base = state.found, len(state.forecast.event) > 0, 0.0
    found.starts[i] = state.used[0]
    if not state.is_live:
        _find_levels(state.tables, state.levels, state.cells, i, state.scratch, state.spare)
    factors = (1.0, 0.0) if which == SGD else (0.0, 1.0)
    if is_forecast:
        factors = _model_factors(state.forecast, not np.isnan(state.fixed.base[REFIT]))
    for model in range(REFIT + 1):
        if factors[model] != 0 and model == SGD and state.is_live:
            base = _add_sgd(state, i, row, factors[model])
        elif factors[model] != 0:
            base = _add_fixed(state, i, row, model, factors[model])
    found.base[i] = _finish_forecast(state, i) if is_forecast else base
    found.learned[i], found.model[i], found.ends[i] = state.learned[0], which, state.used[0]
    return 0


def _explain_each(hook: Hook, which: int, wanted: Flags) -> None:
    for i in range(len(wanted)):
        if wanted[i]:
            call_hook(hook, which, i, i)


explain = Kernel(
    _explain, callee_folders=(".", "features", "learn", "levels", "monitor", "series"), keeps_gil=True
)
explain_each = Kernel(_explain_each)
