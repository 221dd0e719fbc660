"""An event's residual, in the three steps that the engine's kernel asks for."""

import math
from typing import Any

import numpy as np

from stream_linreg import linear
from stream_linreg.arrays import Floats, Ints
from stream_linreg.jit import Kernel, inline, kernel
from stream_linreg.jit.hooks import Hook, call_hook
from stream_linreg.jit.vector import Record, Records, lane, load_singles, splat, store
from stream_linreg.jit.words import i64, u64
from stream_linreg.join.memos import FORM, HELD_OUT, WEIGHT
from stream_linreg.loss import LOG_MEAN, inverse_link, link
from stream_linreg.monitor import cases
from stream_linreg.monitor import layout as lanes
from stream_linreg.residuals import alerts, quantiles, scale
from stream_linreg.residuals import layout as at
from stream_linreg.residuals.layout import Assessing

KEY_MEMORY = 200.0  # lessons, in a key's usual error
FIRST_ALERT = 100  # errors, before which their usual size is too rough to alert by
HEAVIEST = 10.0  # usual weights that one error counts as at most
ROUNDING = 1e-9  # of a prediction: an error that is smaller is no sign of anything


@inline
def _as_error(kind: int, prediction: float) -> float:
    """A linear prediction in the units of errors."""
    return inverse_link(prediction, kind) if kind == LOG_MEAN else prediction


@inline
def _usual_error(watch: Record, recent: float) -> float:
    """A key's own is steadier than its recent one, but must not be left behind by a change of scale."""
    return float(min(max(watch.unit or recent, recent / scale.LARGEST), recent * scale.LARGEST))


@inline
def _offer(state: Assessing, i: int, row: int) -> None:
    spread, note, case, head = state.spread, state.note, state.case[0], state.spread.head[0]
    unit, shifts, note[at.KEY_OFFERED_AT] = case.unit, splat(0.0), 0.0
    if head.is_series and case.slot >= 0 and unit > 0:
        watch = state.watches[u64(case.slot), 0]
        unit, shifts, note[at.KEY_OFFERED_AT] = (
            _usual_error(watch, unit),
            load_singles(watch.shifts),
            watch.lessons,
        )
    served = i64(case.predictions[lanes.SERVED_BY])
    note[FORM], note[at.SERVED_BY], note[at.SIGMA] = head.form, served, np.nan
    quantiles.note_key(spread, note, unit, case.unit)
    features = scale.of_features(spread, state.rows, row, state.rest[0].rest)
    note[at.CENTRE + lanes.REFIT] = np.nan
    for model in range(state.models):
        centre, errors = _as_error(head.link, case.predictions[model]), spread.errors[model]
        relative = quantiles.offer(spread, note, model, centre, features, shifts)
        if model == served and errors.seen >= quantiles.WARM_UP:
            note[at.SIGMA] = max(
                relative * errors.usual / scale.GAUSSIAN_SIZE, ROUNDING * abs(centre), 1e-100
            )
    for k in range(len(spread.levels)):
        state.out[u64(1 + k), u64(i)] = quantiles.in_units(spread, note, served, k)


@inline
def _judge(state: Assessing, i: int, row: int) -> int:
    spread, note, case, head = state.spread, state.note, state.case[0], state.spread.head[0]
    goal, served, z, is_alert, verdict = (
        link(case.y, head.link),
        case.predictions[lanes.SERVED],
        np.nan,
        False,
        0,
    )
    if note[FORM] == head.form:
        model = i64(note[at.SERVED_BY])
        note[at.GOAL], z = goal, (goal - link(served, head.link)) / note[at.SIGMA]
        for into in range(at.SERVED + 1 if len(spread.levels) else 0):
            if into == at.SERVED or not head.is_series:
                quantiles.tally(state, model if into == at.SERVED else into, into, case.y, note[WEIGHT])
        is_watched = head.alert > 0 and case.slot >= 0 and spread.errors[model].seen >= FIRST_ALERT
        if is_watched and z == z and note[WEIGHT] > 0:
            watch, distance = state.watches[u64(case.slot), 0], goal - case.effect
            if not head.is_series:
                reference = lane(linear.evaluate(state.fixed, state.rows, row), lanes.REFERENCE)
                distance = (goal - _as_error(head.link, reference)) / note[at.SIGMA]
                distance = distance if watch.count >= alerts.RENEWALS[0] and abs(distance) < np.inf else z
            is_alert, verdict = alerts.judge(head, watch, z, distance, case.learns != 0)
            head.alerts += is_alert
            if is_alert:
                case.stand_in = alerts.stand_in(watch, note[at.CENTRE], goal, case.effect, note[at.SIGMA])
    note[HELD_OUT] = verdict & (cases.HELD | cases.LONE)
    if len(state.lines):
        line = state.lines[u64(i)]
        line.y, line.y_pred, line.z, line.slot, line.alert = case.y, served, z, case.slot, is_alert
    return verdict


@inline
def _learn(state: Assessing, row: int) -> None:
    spread, note, case, head = state.spread, state.note, state.case[0], state.spread.head[0]
    if (
        note[FORM] != head.form
        or note[HELD_OUT] == cases.HELD
        or not abs(note[at.GOAL] - note[at.CENTRE]) < np.inf
    ):
        return
    head.delay = max(head.lessons - note[at.OFFERED_AT], head.delay - 0.1)
    share, rest, unit = min(case.share, HEAVIEST), state.rest[0].rest, note[at.UNIT]
    # An alert counts as an error of the least size that would raise one.
    most = head.alert * note[at.SIGMA] if note[HELD_OUT] else np.inf
    is_stale = head.lessons != note[at.OFFERED_AT]  # then the shape has moved since
    features = scale.of_features(spread, state.rows, row, rest) if is_stale else 0.0
    for model in range(at.MODELS - 1, -1, -1):  # SGD's last, as it moves the shape
        errors, traits = spread.errors[model], quantiles.traits_of(note, model)
        size = abs(note[at.GOAL] - note[at.CENTRE + model])
        if size < np.inf:
            relative = (
                scale.factor(spread, features, traits) * unit if is_stale else note[at.RELATIVE + model]
            )
            size, width = min(size, most), relative * scale.mean_size(errors)
            quantiles.learn(spread, note, model, width, share)
            if model == lanes.SGD and width > 0 and errors.seen >= quantiles.WARM_UP:
                scale.learn_shape(spread, state.rows, row, rest, traits, size / width, min(share, 2.0))
            scale.learn_size(errors, size / relative, share, head.delay)
    if head.is_series and case.slot >= 0:
        watch = state.watches[u64(case.slot), 0]
        quantiles.learn_key(spread, note, watch, share)
        watch.lessons, usual = min(watch.lessons + 1, 1 << 31), _usual_error(watch, note[at.RECENT])
        size = min(abs(note[at.GOAL] - note[at.CENTRE]), most, scale.LARGEST * max(usual, note[at.RECENT]))
        watch.unit = usual + (size - usual) * max(2.0 / (watch.lessons + 4.0), 1.0 / KEY_MEMORY)
    head.lessons += 1
    head.since_negative = head.since_negative + 1 if note[at.GOAL] >= 0 else 0


def _assess(held: Any, step: int, i: int, row: int) -> int:
    """Each step reads what is held for itself, since all that any of them uses would else be loaded."""
    if step == cases.JUDGE:
        return _judge(held[0], i, row)
    if step == cases.OFFER:
        _offer(held[0], i, row)
    else:
        _learn(held[0], row)
    return 0


def _offer_each(hook: Hook, case: Records, model: int, centres: Floats, units: Floats, slots: Ints) -> None:
    """For a saved model. `units` and `slots` are empty without --time or --key."""
    store(case[0].predictions, math.nan)
    for i in range(len(centres)):
        case[0].predictions[model], case[0].predictions[lanes.SERVED_BY] = centres[i], model
        case[0].unit, case[0].slot = (units[i], slots[i]) if len(units) else (1.0, 0)
        call_hook(hook, cases.OFFER, i, i)


@kernel
def mean_size_of(errors: Records, model: int) -> float:
    return scale.mean_size(errors[model])


assess = Kernel(_assess, callee_folders=(".", "join", "learn", "monitor"), keeps_gil=True)
offer_each = Kernel(_offer_each, callee_folders=("monitor",))
