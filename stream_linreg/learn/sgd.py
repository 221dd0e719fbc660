"""What the engine's kernels call: `predict` a row, `update` on its target, and read the mix."""

import math

import numpy as np

from stream_linreg import loss
from stream_linreg.arrays import CATEGORY, OCCASIONAL, Floats, Rows
from stream_linreg.jit import inline, kernel, subroutine
from stream_linreg.jit.vector import (
    LANES,
    Vector,
    lane,
    load,
    load_padded,
    maximum,
    minimum,
    multiply_add,
    root,
    splat,
    store,
    store_at,
    total,
    where_less,
)
from stream_linreg.jit.words import i64, likely, prefetch, rarely, u32, u64
from stream_linreg.learn import experts, mixer, scaler, tails
from stream_linreg.learn.model import INTERCEPT, LEVELS, SLOPES, Model
from stream_linreg.learn.preconditioner import FIRST, is_sampled
from stream_linreg.learn.terms import sparse_theta

# The usual size of an error is the scale of y, or the recent error if that is greater.
CLIP = 10.0  # usual sizes at which the gradient is clipped, so that one wild y teaches little
WILD_ERROR = 100.0  # usual sizes at which an event teaches nothing under a numeric α, until such errors recur
SETTLED = 64  # targets after which the usual size can tell what is wild
HOPELESS = 1e4  # recent error over y's recent deviation, at which no weight is worth keeping
DIVERGED = 1e6  # recent error, or one step, over the largest y
SCALER_SAMPLE = 8  # on a calm stream, the scalers take one row in this many


@inline
def _add_sparse(model: Model, count: int, index: int, value: float, predictions: Vector) -> Vector:
    row = model.scratch[0]
    row.terms[u64(count)], row.inputs[u64(count)] = index, value
    return multiply_add(sparse_theta(model, u64(index)), value, predictions)


@inline
def predict(model: Model, rows: Rows, i: int) -> tuple[Vector, float]:
    """Each expert's prediction of link(y), and their mix. Changes nothing but the scratch."""
    options, row, values = model.options[0], model.scratch[0], rows.dense[i]
    predictions, present, width = splat(0.0), splat(0.0), options.dense_width
    for j in range(u64(0), u64(width), u64(LANES)):
        x, mean = load_padded(values, j, width), load(model.scalers[j >> u64(3)].mean)
        present += where_less(-np.inf, x, 1.0, 0.0)
        inputs = where_less(-np.inf, x, x, mean) - mean * options.centred
        store_at(row.dense, j, inputs)
        prefetch(values, j + u64(2 * width))
        even = odd = splat(0.0)  # two sums, so that neither waits for the other
        for k in range(u64(0), u64(LANES), u64(2)):
            even = multiply_add(load(model.theta[j + k].each), row.dense[j + k], even)
            odd = multiply_add(load(model.theta[j + k + u64(1)].each), row.dense[j + k + u64(1)], odd)
        predictions += even + odd

    count = 0
    for j in range(width if total(present) < width else 0):
        if math.isnan(values[j]):
            predictions = _add_sparse(model, count, LEVELS + model.dense_columns[j], 1.0, predictions)
            count += 1
    for c in range(u64(rows.starts[i]), u64(rows.starts[i + 1])):
        column = u32(rows.columns[c])
        if model.kinds[column] == OCCASIONAL:
            centre = model.scalers[u64(SLOPES + column) >> u64(3)].mean[u32(column & 7)] * options.centred
            predictions = _add_sparse(model, count, SLOPES + column, rows.values[c] - centre, predictions)
            count += 1
            predictions = _add_sparse(model, count, LEVELS + column, 1.0, predictions)
            count += 1
        elif (
            model.kinds[column] == CATEGORY
        ):  # where an adopted fit put it; the table of levels learns the rest
            predictions = multiply_add(sparse_theta(model, u64(LEVELS + column)), rows.values[c], predictions)
    row.count = count
    predictions += load(model.theta[INTERCEPT].each)
    return predictions, total(predictions * load(model.mixer[0].weights))


@subroutine
def _fold_numbers(model: Model, group: int) -> None:
    """End the full blocks of eight numbers' scalers, and fit the weights to the new means and scales."""
    options, state = model.options[0], model.scalers[group]
    for k in range(LANES):
        if state.block_count[k] <= state.block_size[k]:
            continue
        index, mean, precision = group * LANES + k, state.mean[k], state.precision[k]
        if (state.block_size[k] == 0 or state.tail[k] > 0) and index < SLOPES:
            model.experts[0].calm = 0
        scaler.fold(
            state, k, options.centred, mixer.caution(model.mixer[0]), options.alpha == 0 and index < SLOPES
        )
        # A mean that moves must move no prediction.
        slope = load(model.theta[index].each)
        constant = model.theta[INTERCEPT if index < SLOPES else index - SLOPES + LEVELS].each
        store(constant, load(constant) + slope * ((state.mean[k] - mean) * options.centred))
        if options.alpha == 0 and 0 < state.precision[k] < precision:
            # A quick expert's slope is largely noise, which wider movements would magnify. So it shrinks as
            # the scale grows, about the latest values.
            lost = slope * (1.0 - load(FIRST)) * (1.0 - math.sqrt(state.precision[k] / precision))
            store(model.theta[index].each, slope - lost)
            store(constant, load(constant) + lost * ((state.anchor[k] - state.mean[k]) * options.centred))


@inline
def _observe_numbers(model: Model, rows: Rows, i: int, sign: float) -> None:
    state, width, dense = model.experts[0], model.options[0].dense_width, rows.dense[i]
    sampled = state.calm < scaler.MEMORY or is_sampled(state.learned, 1, SCALER_SAMPLE)
    if sampled:
        for group in range(u64(width + LANES - 1) >> u64(3)):
            if scaler.observe(model.scalers[group], load_padded(dense, group << u64(3), width), sign):
                _fold_numbers(model, i64(group))
    for c in range(u64(rows.starts[i]), u64(rows.starts[i + 1])):
        column = u32(rows.columns[c])
        if model.kinds[column] == OCCASIONAL:
            group, k = u64(SLOPES + column) >> u64(3), u32(column & 7)
            wanted = sampled or model.scalers[group].count[k] < scaler.BLOCK
            if wanted and scaler.observe_one(model.scalers[group], k, rows.values[c], sign):
                _fold_numbers(model, i64(group))


@subroutine
def _tend_mix(model: Model) -> None:
    state, mix = model.experts[0], model.mixer[0]
    reviewed = state.learned % mixer.REVIEW_EVERY == 0
    if reviewed or state.calm < scaler.MEMORY or mix.weights[0] != 1:
        mixer.reweigh(mix, model.scratch[0].matrix)
    mixer.forget(mix, 1.0 - mixer.REWEIGH_EVERY / mixer.MEMORY)
    if reviewed:
        experts.restart(model, mixer.review(mix))
    if model.options[0].has_curves and model.options[0].intercept:
        experts.lend_slopes(model)
    store(state.decay, maximum(load(experts.FLOOR), root(experts.SPAN / (experts.SPAN + load(state.age)))))


@inline
def update(model: Model, rows: Rows, i: int, predictions: Vector, given: Vector, weight: float) -> float:
    """Learn the row that `predict` has just given `predictions` for. `rows.y` holds link(y).

    The experts are judged on `given`, their predictions when the event came. The row counts as `weight`
    of one. Returns the size past which this event's error counts as wild.
    """
    options, state, mix = model.options[0], model.experts[0], model.mixer[0]
    y, target, automatic = rows.y[i], model.scalers[INTERCEPT >> 3], options.alpha == 0
    mixed = total(predictions * load(mix.weights))
    size, usual = abs(y - mixed), max(target.scale[0], state.error_scale)
    bound, wild = (CLIP * usual, WILD_ERROR * usual) if usual > 0 else (np.inf, np.inf)
    settled = target.count[0] > SETTLED
    curvature = weight * loss.curvature(options, y, mixed, state.error_scale if settled else 0.0)
    gradient = loss.gradient(y, predictions, curvature)
    state.learned, state.calm = state.learned + 1, state.calm + 1
    state.error_scale = loss.track_scale(state.error_scale, size)

    if likely(automatic):
        if rarely(size > bound):
            gradient = loss.gradient(y, tails.heed(model, y, predictions), curvature)
        steepest = bound * max(weight, 1.0)
        gradient = minimum(maximum(gradient, -steepest), steepest)
    else:
        if options.standardize and size > wild and settled:
            gradient = splat(0.0)
        # The recent error rises slowly, so that one wild value cannot stop a run. One vast step must.
        state.largest_y = max(state.largest_y, abs(y))
        moved = experts.plain_alpha(options, state) * abs(lane(gradient, 0))
        bearable = DIVERGED * state.largest_y
        state.diverged = not (state.error_scale <= bearable and moved <= bearable)
    experts.step(model, gradient, curvature)

    sign = math.copysign(1.0, y - mixed)
    _observe_numbers(model, rows, i, sign)
    starts_over = state.learned == 1  # the first y is a far better intercept than 0
    if scaler.observe_one(target, u32(0), y, sign):
        starts_over |= 0 < HOPELESS * scaler.fold(target, 0, 1.0, 1.0, False) < state.error_scale
    if likely(automatic):
        errors = minimum(maximum(y - given, -bound), bound)
        if rarely(curvature != 1):
            errors *= math.sqrt(curvature)
        mixer.judge(mix, errors, lane(given, LANES - 1) != lane(predictions, LANES - 1))
        if rarely(starts_over and options.intercept != 0):
            experts.reset(model, y)
        if rarely(state.learned % mixer.REWEIGH_EVERY == 0 or state.learned < mixer.REWEIGH_EVERY):
            _tend_mix(model)
    return float(wild)


@kernel
def write_mix(model: Model, out: Floats, width: int) -> float:
    """The mix as a `LinearModel`: write coef, fill and missing as the rows of `out`, and give the centre."""
    weights, centred = load(model.mixer[0].weights), model.options[0].centred
    centre, dense = total(load(model.theta[INTERCEPT].each) * weights), 0
    for column in range(width):
        coef = fill = missing = 0.0
        level = total(sparse_theta(model, LEVELS + column) * weights)
        if model.kinds[column] <= CATEGORY:
            coef = level
        elif model.kinds[column] == OCCASIONAL:
            coef = total(sparse_theta(model, SLOPES + column) * weights)
            fill, missing = (
                model.scalers[u64(SLOPES + column) >> u64(3)].mean[u32(column & 7)] * centred,
                -level,
            )
            centre += level
        else:
            coef = total(load(model.theta[dense].each) * weights)
            fill, missing = model.scalers[dense >> 3].mean[dense & 7], level
            centre += coef * fill * (1.0 - centred)
            dense += 1
        out[0, column], out[1, column], out[2, column] = coef, fill, missing
    return float(centre)


@inline
def was_reset(model: Model) -> bool:
    """Whether the last `update` forgot every weight."""
    return bool(model.experts[0].reset_at > model.experts[0].learned)


@inline
def plain_alpha(model: Model) -> float:
    """What the next event's gradient is multiplied by under a numeric α, and else 0."""
    options = model.options[0]
    return experts.plain_alpha(options, model.experts[0]) / options.batch_size if options.alpha else 0.0


@inline
def has_diverged(model: Model) -> bool:
    return bool(model.experts[0].diverged)
