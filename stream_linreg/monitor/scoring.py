"""What is recorded of each prediction once its target is known."""

import numpy as np

from stream_linreg.jit import inline, kernel, subroutine
from stream_linreg.jit.vector import Record, Vector, lane, load, splat, store, where_less, with_lane
from stream_linreg.jit.words import u64
from stream_linreg.monitor import layout as at
from stream_linreg.monitor.layout import Scores

# Drift is the frozen copy's error staying above DRIFT_RISE times its usual size. One event adds at most
# DRIFT_RISE to the score, so it takes dozens, and steady noise drains the score by about 1 an event.
DRIFT_RISE = 2.0
DRIFT_SCORE = 150.0
DRIFT_CALM = 2_000  # events in which the usual size is learned, at the start and after each drift

# A copy or two of a fast-moving θ can be lucky: by up to this ratio of squared errors.
FEWEST_COPIES, LUCK = 3, 4.0


@inline
def _merge(into: Record, count: Vector, mean: Vector, spread: Vector, squared_error: Vector) -> None:
    """Chan's pairwise update. Nothing is ever subtracted, so a wild value leaves no trace once it is gone."""
    before = load(into.count)
    share, shift = count / where_less(before + count, 1.0, 1.0, before + count), mean - load(into.mean)
    store(into.count, before + count)
    store(into.mean, load(into.mean) + shift * share)
    store(into.spread, load(into.spread) + (spread + shift * share * shift * before))
    store(into.squared_error, load(into.squared_error) + squared_error)


@inline
def score(scores: Scores, y: float, predictions: Vector, wild: bool) -> bool:
    """A lane that is NaN is not scored. True if this event ends a span."""
    head = scores.head[0]
    # One wild event would decide between the saved models by chance. Many are the model's own fault.
    if wild and head.excused * 100 < len(scores.ring):
        head.excused += 1
        predictions = with_lane(with_lane(predictions, at.FROZEN_SGD, np.nan), at.FROZEN_REFIT, np.nan)
    store(scores.ring[u64(head.ring_at)], with_lane(predictions, at.TARGET, y))
    head.ring_at = head.ring_at + 1 if head.ring_at + 1 < len(scores.ring) else 0

    squared = (predictions - y) * (predictions - y)
    scored, squared = where_less(-1.0, squared, 1.0, 0.0), where_less(-1.0, squared, squared, 0.0)
    _merge(scores.tallies[at.OPEN_SPAN], scored, splat(y), splat(0.0), squared)
    watch_drift(head, abs(lane(predictions, at.FROZEN_SGD) - y), abs(y))
    head.last_y = y
    head.in_span += 1
    return bool(head.in_span >= len(scores.ring))


@inline
def add_to_mean(head: Record, y: float) -> None:
    """Neumaier's sum, so that the mean of a billion targets keeps its digits."""
    rounded = head.y_sum + y
    head.y_sum_error += (
        (head.y_sum - rounded) + y if abs(head.y_sum) >= abs(y) else (y - rounded) + head.y_sum
    )
    head.y_sum = rounded


@inline
def watch_drift(head: Record, size: float, y_size: float) -> None:
    if not size < np.inf:
        return
    head.since_drift += 1
    usual = max(head.usual_error, 1e-9 * y_size)
    if head.since_drift > DRIFT_CALM and usual > 0:
        size = min(size, 10.0 * usual)
        head.drift_score = max(0.0, head.drift_score + min(size / usual, 2.0 * DRIFT_RISE) - DRIFT_RISE)
        if head.drift_score > DRIFT_SCORE:
            head.drifts, head.since_drift, head.drift_score = head.drifts + 1, 0, 0.0
    head.usual_error += (size - head.usual_error) * (1 / 200 if head.since_drift < DRIFT_CALM else 1 / 2000)


@subroutine
def close_span(scores: Scores, width: int) -> None:
    """File the open span's tally, and freeze a copy of the refit for the next."""
    head, tallies, fixed = scores.head[0], scores.tallies, scores.fixed
    tally = tallies[at.OPEN_SPAN]
    _merge(
        tallies[at.EARLIER],
        load(tally.count),
        load(tally.mean),
        load(tally.spread),
        load(tally.squared_error),
    )
    tallies[at.CLOSED_SPANS + head.spans % at.FROZEN_SPANS] = tally
    for figure in (tally.count, tally.mean, tally.spread, tally.squared_error):
        store(figure, 0.0)
    head.in_span, head.excused, head.spans = 0, 0, head.spans + 1
    choose_best(scores)
    fixed.base[at.FROZEN_REFIT] = fixed.base[at.REFIT]
    for column in range(u64(width)):
        fixed.coef[column, at.FROZEN_REFIT] = fixed.coef[column, at.REFIT]
        if fixed.numeric[column]:
            fixed.fill[column, at.FROZEN_REFIT] = fixed.fill[column, at.REFIT]
            fixed.missing[column, at.FROZEN_REFIT] = fixed.missing[column, at.REFIT]


@kernel
def choose_best(scores: Scores) -> None:
    """The model whose frozen copies had the lower mean squared error. The refit has the benefit of doubt."""
    count, squared, copies = splat(0.0), splat(0.0), 0
    for tally in scores.tallies[at.CLOSED_SPANS :]:
        count, squared = count + load(tally.count), squared + load(tally.squared_error)
        copies += tally.count[at.FROZEN_SGD] > 0
    mean, margin = squared / count, LUCK if copies < FEWEST_COPIES else 1.0
    sgd_wins = margin * lane(mean, at.FROZEN_SGD) < lane(mean, at.FROZEN_REFIT)
    scores.head[0].best = at.SGD if sgd_wins else at.REFIT
