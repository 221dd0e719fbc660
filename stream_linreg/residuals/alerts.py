"""--alert: a far residual, or a lasting shift that one of two EWMA control charts finds.

The *quick* chart is of z. It catches a step within a few events, before the model can learn it away. The
*slow* chart is of the distance from a reference that does not learn, and catches a ramp.
Each is judged by its own usual movement, so errors that always run in streaks raise no alert.
"""

import math

from stream_linreg.jit import inline
from stream_linreg.jit.vector import Record
from stream_linreg.monitor.cases import HELD, LONE, RENEW
from stream_linreg.residuals.scale import GAUSSIAN_SIZE

QUICK, SLOW = 4.0, 64.0  # events in each chart's mean
# A chart's limit is √(Z² + MARGIN) of its deviations. Chance passes that a thousand times less often than Z,
# so that the streaks which follow add little to the rate of false alerts.
MARGIN = 14.0
RELEASE, HELD_AT = 0.6, 1.2  # of the limit: where an alert ends, and how far past the limit a chart may go
CALM = 2.5  # deviations, past which the slow chart is no guide to its usual movement: a ramp would hide in it
LONG_RUN = 6 * SLOW  # events on one side, which noise seldom lasts
SETTLED = 500  # events of a key, after which the slow chart's usual movement is known
YOUNG = 3_000  # events
MEMORY = 10_000.0  # events, in a usual movement
GRACE, CATCH_UP = 256, 32  # events that are learned once a change is accepted, and once an alert is cleared
RENEWALS = (128, 512, 2048, 8192)  # counts at which the reference is copied anew, while the model still gains
FEWEST, RANGE, YOUNG_RANGE = (
    16,
    5.0,
    100.0,
)  # events that show a range; its mean sizes; until then, deviations
LONGEST_LONE = 2  # alerts in a row that may be chance


@inline
def _clipped(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@inline
def _chart(mean: float, value: float, span: float, bound: float, is_on: bool) -> tuple[float, bool]:
    """The new mean, and whether it shows a shift."""
    mean = _clipped(mean + (value - mean) / span, HELD_AT * bound)
    return mean, abs(mean) > bound * (RELEASE if is_on else 1.0)


@inline
def _deviation(wander: float, span: float) -> float:
    """Of a chart. It is never less than white noise would make it."""
    return math.sqrt(max(wander, 1.0 / (2.0 * span - 1.0)))


@inline
def _follow_reference(watch: Record, distance: float, limit: float) -> None:
    is_settled, deviation = watch.count >= SETTLED, _deviation(watch.wander, SLOW)
    if watch.size > 0:
        reach = limit * max(1.0, 2.0 * deviation)
        value = _clipped((distance - watch.anchor) / watch.size * GAUSSIAN_SIZE, reach)
        bound = limit * deviation if is_settled else math.inf
        slow, watch.has_crept = _chart(watch.slow, value, SLOW, bound, watch.has_crept)
        watch.slow, watch.run = slow, min(watch.run + 1, 1 << 31) if slow * watch.slow > 0 else 0
    if not is_settled or abs(watch.slow) < CALM * deviation:
        shift, rate = distance - watch.anchor, max(2.0 / (watch.count + 2.0), 1.0 / MEMORY)
        shift = _clipped(shift, 10.0 * watch.size) if watch.size > 0 else shift
        # While the model is young, what it makes of the features still moves. So the anchor forgets that.
        watch.anchor += shift / (1.0 + max(watch.count / 4.0, watch.count - YOUNG))
        # A ramp keeps to one side for long. So does a trend that was always there, but for most of its life.
        rate *= not LONG_RUN < watch.run < watch.count / 2
        watch.size += (abs(shift) - watch.size) * rate if watch.count else 0.0
        watch.wander += (watch.slow * watch.slow - watch.wander) * rate


@inline
def judge(head: Record, watch: Record, z: float, distance: float, learns: bool) -> tuple[bool, int]:
    """Whether the event is an alert, and the verdict. `distance` is its target's from the reference."""
    limit, deviation = math.sqrt(head.alert * head.alert + MARGIN), _deviation(head.wander, QUICK)
    verdict, is_far = 0, abs(z) > head.alert
    # A model that is held back goes stale, if it was following some usual wander. The reference does not.
    if watch.streak > LONGEST_LONE and watch.count >= SETTLED and watch.size > 0 and not head.is_series:
        z = (distance - watch.anchor) / watch.size * GAUSSIAN_SIZE
    if not watch.grace:
        value = _clipped(z, limit * max(1.0, 2.0 * deviation))
        watch.quick, watch.has_jumped = _chart(watch.quick, value, QUICK, limit * deviation, watch.has_jumped)
    if not watch.has_jumped:  # so that the slow chart is at rest again as soon as a step ends
        _follow_reference(watch, distance, limit)
    is_shift = watch.has_jumped or watch.has_crept
    if not is_shift:
        head.watched += 1.0
        head.wander += (watch.quick * watch.quick - head.wander) / min(head.watched, MEMORY)
        watch.count = min(watch.count + 1, 1 << 31)
        if watch.count in RENEWALS and not head.is_series:
            watch.anchor, verdict = 0.0, RENEW

    is_alert = is_shift or abs(z) > head.alert
    watch.streak = min(watch.streak + 1, 1 << 31) if is_alert else 0
    if watch.grace:
        watch.grace -= 1
    elif is_far and not is_alert:  # the reference has cleared it, so the model is stale and must catch up
        watch.grace, watch.quick = CATCH_UP, 0.0
    elif is_alert:
        verdict |= HELD if is_shift or watch.streak > LONGEST_LONE else HELD | LONE
        if learns and watch.streak >= head.accept:
            watch.anchor = watch.size = watch.quick = watch.slow = watch.wander = 0.0
            watch.count, watch.grace, watch.has_jumped, watch.has_crept = 0, GRACE, False, False
    return is_alert, verdict


@inline
def stand_in(watch: Record, forecast: float, goal: float, effect: float, sigma: float) -> float:
    """The forecast, within the key's usual range: forecasts of forecasts could else grow without end."""
    if watch.count < FEWEST:
        return goal + _clipped(forecast - goal, YOUNG_RANGE * sigma)
    return float(watch.anchor + effect + _clipped(forecast - effect - watch.anchor, RANGE * watch.size))
