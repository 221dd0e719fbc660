"""The steps of an event whose row is encoded: predict it, score it, learn it."""

import math
from typing import Any

import numpy as np

from stream_linreg import linear
from stream_linreg.arrays import UNTRAINED, Floats
from stream_linreg.engine.parts import BEST, Parts, Work
from stream_linreg.features.listing import add_levels
from stream_linreg.features.tables import Tables
from stream_linreg.jit import inline, subroutine
from stream_linreg.jit.vector import Vector, lane, splat, with_lane
from stream_linreg.jit.words import u64
from stream_linreg.learn import sgd
from stream_linreg.learn.model import Model
from stream_linreg.levels import learning
from stream_linreg.levels.layout import Table
from stream_linreg.levels.table import weigh
from stream_linreg.loss import inverse_link
from stream_linreg.monitor import intervals, scoring
from stream_linreg.monitor import layout as at


@inline
def ask_sgd(parts: Parts, row: int) -> tuple[Vector, float, float]:
    """The experts' predictions and their mix, levels included; and the part of levels with no column."""
    (experts, mix), (of_levels, rest) = sgd.predict(parts.model, parts.window, row), weigh(parts.levels)
    return experts + of_levels, mix + of_levels, rest


@inline
def predict(
    parts: Parts, work: Work, i: int, row: int, mix: float, serve: int
) -> tuple[Vector, tuple[float, float]]:
    """Write event `i`'s prediction. Gives all the models', to be scored, and the intervals' half-widths."""
    scores, widths = parts.scores, (np.nan, np.nan)
    predictions = with_lane(linear.evaluate(scores.fixed, parts.window, row), at.SGD, mix)
    predictions = with_lane(
        with_lane(predictions, at.LAST_Y, scores.head[0].last_y), at.RIVER, parts.progress[0].river
    )
    has_refit = not math.isnan(lane(predictions, at.REFIT))
    which = (
        at.REFIT if has_refit and (scores.head[0].best if serve == BEST else serve) == at.REFIT else at.SGD
    )
    centre = lane(predictions, at.REFIT) if which == at.REFIT else mix
    served = work.outside[u64(i)] if len(work.outside) else inverse_link(centre, parts.log_target)
    work.out[0, u64(i)] = served
    if len(work.out) > 1:
        widths = intervals.half_width(scores.bands, at.SGD), intervals.half_width(scores.bands, at.REFIT)
        work.out[1, i] = inverse_link(centre - widths[which], parts.log_target)
        work.out[2, i] = inverse_link(centre + widths[which], parts.log_target)
    if parts.learned[0] == 0:  # a model that has learned nothing is not scored
        predictions = splat(np.nan)
        if not len(work.outside):
            served, work.withheld[u64(i)] = np.nan, UNTRAINED
    return with_lane(with_lane(predictions, at.SERVED, served), at.SERVED_BY, float(which)), widths


@inline
def score(
    parts: Parts, y: float, goal: float, predictions: Vector, widths: Any, wild_size: float, learns: bool
) -> None:
    scores, missed = parts.scores, predictions - goal
    wild = abs(lane(missed, at.FROZEN_SGD)) > wild_size or abs(lane(missed, at.FROZEN_REFIT)) > wild_size
    if scores.interval > 0:
        intervals.observe(scores, goal, predictions, widths, learns)
    if parts.log_target:
        predictions = _in_units(predictions, parts.log_target)
    if scoring.score(scores, y, predictions, wild):
        scoring.close_span(scores, parts.tables.counts[0].columns)
        _freeze_sgd(parts.model, parts.tables, parts.levels, scores.fixed, parts.mix)


@subroutine
def _in_units(predictions: Vector, log_target: int) -> Vector:
    for index in (at.SGD, at.REFIT, at.FROZEN_SGD, at.FROZEN_REFIT):
        predictions = with_lane(predictions, index, inverse_link(lane(predictions, index), log_target))
    return predictions


@subroutine
def _freeze_sgd(model: Model, tables: Tables, levels: Table, fixed: linear.Models, mix: Floats) -> None:
    width = tables.counts[0].columns
    centre = sgd.write_mix(model, mix, width)
    add_levels(tables, levels, mix[0, :width])
    linear.put_model(fixed, at.FROZEN_SGD, centre, mix, width)


@inline
def learn(parts: Parts, row: int, goal: float, experts: Vector, mix: float, given: Vector) -> float:
    """Keep the row in the window, and step. Gives the size past which an error is wild."""
    parts.window.y[u64(row)] = goal
    weight = 1.0
    if parts.levels.head[0].terms:
        streak = parts.model.mixer[0].autocorrelation_time
        weight = learning.learn(parts.levels, goal - mix, sgd.plain_alpha(parts.model), streak)
    wild_size = sgd.update(parts.model, parts.window, row, experts, given, weight)
    if sgd.was_reset(parts.model):
        learning.forget(parts.levels)
    parts.learned[0] += 1
    return wild_size
