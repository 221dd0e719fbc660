"""The steps of an event whose row is encoded: predict it, score it, learn it."""

import math

import numpy as np

from stream_linreg import linear
from stream_linreg.arrays import UNTRAINED, Floats
from stream_linreg.engine.parts import BEST, Parts, Work
from stream_linreg.features.listing import add_levels
from stream_linreg.features.tables import Tables
from stream_linreg.jit import inline, subroutine
from stream_linreg.jit.hooks import call_hook
from stream_linreg.jit.vector import Vector, lane, splat, store, with_lane
from stream_linreg.jit.words import likely, rarely, u64
from stream_linreg.join import memos
from stream_linreg.learn import sgd, weights
from stream_linreg.learn.model import Model
from stream_linreg.levels import learning
from stream_linreg.levels.layout import Table
from stream_linreg.levels.table import weigh
from stream_linreg.loss import LOG_MEAN, count_parabola, inverse_link
from stream_linreg.monitor import cases, scoring
from stream_linreg.monitor import layout as at


@inline
def ask_sgd(parts: Parts, row: int) -> tuple[Vector, float, float]:
    """The experts' predictions and their mix, levels included; and the part of levels with no column."""
    (experts, mix), (of_levels, rest) = sgd.predict(parts.model, parts.window, row), weigh(parts.levels)
    return experts + of_levels, mix + of_levels, rest


@inline
def predict(parts: Parts, work: Work, i: int, row: int, mix: float, serve: int) -> Vector:
    """Write event `i`'s prediction. Gives all the models', to be scored."""
    scores = parts.scores
    predictions = with_lane(linear.evaluate(scores.fixed, parts.window, row), at.SGD, mix)
    predictions = with_lane(
        with_lane(predictions, at.LAST_Y, scores.head[0].last_y), at.RIVER, parts.progress[0].river
    )
    has_refit = not math.isnan(lane(predictions, at.REFIT))
    which = (
        at.REFIT if has_refit and (scores.head[0].best if serve == BEST else serve) == at.REFIT else at.SGD
    )
    centre = lane(predictions, at.REFIT) if which == at.REFIT else mix
    served = work.outside[u64(i)] if len(work.outside) else inverse_link(centre, parts.link)
    work.out[0, u64(i)] = served
    if parts.learned[0] == 0:  # a model that has learned nothing is not scored
        predictions = splat(np.nan)
        if not len(work.outside):
            served, work.withheld[u64(i)] = np.nan, UNTRAINED
    predictions = with_lane(with_lane(predictions, at.SERVED, served), at.SERVED_BY, float(which))
    say_more(parts, work, i, row, predictions, which, 1.0, 0)
    return predictions


@inline
def say_more(
    parts: Parts, work: Work, i: int, row: int, predictions: Vector, which: int, unit: float, slot: int
) -> None:
    """Write event `i`'s quantiles, and the reasons for the prediction of the model in lane `which`."""
    if rarely(work.assess.address != 0):
        case = parts.case[0]
        store(case.predictions, predictions)
        case.unit, case.slot = unit, slot
        call_hook(work.assess, cases.OFFER, i, row)
    if rarely(work.explain.address != 0):
        call_hook(work.explain, which, i, row)


@inline
def judge(
    parts: Parts, work: Work, i: int, row: int, y: float, predictions: Vector, slot: int, learns: bool
) -> int:
    """Score the quantiles on the label that event `i` brought, and look for an alert. Gives a verdict."""
    if likely(work.assess.address == 0):
        return 0
    case = parts.case[0]
    store(case.predictions, predictions)
    case.y, case.slot, case.learns = y, slot, learns
    return call_hook(work.assess, cases.JUDGE, i, row)


@inline
def learn_error(parts: Parts, work: Work, row: int, slot: int) -> None:
    """Learn the size of the error that `judge` has noted."""
    if rarely(work.assess.address != 0):
        case = parts.case[0]
        case.slot, case.share = slot, weights.relative(parts.model, parts.note[memos.WEIGHT])
        call_hook(work.assess, cases.LEARN, 0, row)


@inline
def score(parts: Parts, y: float, goal: float, predictions: Vector, wild_size: float, verdict: int) -> None:
    scores, missed = parts.scores, predictions - goal
    wild = abs(lane(missed, at.FROZEN_SGD)) > wild_size or abs(lane(missed, at.FROZEN_REFIT)) > wild_size
    if parts.link:
        predictions = _in_units(predictions, parts.link)
    if scoring.score(scores, y, predictions, wild, parts.note[memos.WEIGHT]):
        scoring.close_span(scores, parts.tables.counts[0].columns)
        _freeze_sgd(parts.model, parts.tables, parts.levels, scores.fixed, at.FROZEN_SGD, parts.mix)
    if rarely(verdict & cases.RENEW != 0):
        _freeze_sgd(parts.model, parts.tables, parts.levels, scores.fixed, at.REFERENCE, parts.mix)


@subroutine
def _in_units(predictions: Vector, link: int) -> Vector:
    for index in (at.SGD, at.REFIT, at.FROZEN_SGD, at.FROZEN_REFIT):
        predictions = with_lane(predictions, index, inverse_link(lane(predictions, index), link))
    return predictions


@subroutine
def _freeze_sgd(
    model: Model, tables: Tables, levels: Table, fixed: linear.Models, which: int, mix: Floats
) -> None:
    width = tables.counts[0].columns
    centre = sgd.write_mix(model, mix, width)
    add_levels(tables, levels, mix[0, :width])
    linear.put_model(fixed, which, centre, mix, width)


@inline
def learn(parts: Parts, row: int, target: float, experts: Vector, mix: float, given: Vector) -> float:
    """Keep the row in the window, and step. Gives the size past which an error is wild."""
    goal, curvature = count_parabola(target, mix) if rarely(parts.link == LOG_MEAN) else (target, 1.0)
    parts.window.y[u64(row)], parts.window.weights[u64(row)] = goal, parts.note[memos.WEIGHT]
    share = weights.take(parts.model, parts.note[memos.WEIGHT], curvature)
    if parts.levels.head[0].terms:
        streak = parts.model.mixer[0].autocorrelation_time
        share *= learning.learn(parts.levels, goal - mix, sgd.plain_alpha(parts.model), streak, share)
    wild_size = sgd.update(parts.model, parts.window, row, experts, given, share)
    if sgd.was_reset(parts.model):
        learning.forget(parts.levels)
    parts.learned[0] += 1
    if rarely(parts.link == LOG_MEAN):  # the refit needs the count itself
        parts.window.y[u64(row)], wild_size = target, np.inf
    return wild_size
