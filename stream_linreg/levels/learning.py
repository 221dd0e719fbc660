"""How levels learn: each is a scalar Kalman filter on what the rest of the model leaves unexplained.

Variances are in units of the noise. With S = 1 + Σ variance·input², a step moves a weight by
variance·input·error / S. Each group's prior and drift follow the gradient of the squared error.
"""

import math

from stream_linreg.jit import inline, subroutine
from stream_linreg.jit.vector import Record
from stream_linreg.jit.words import likely, rarely, u32, u64
from stream_linreg.levels.layout import ABSENT, Table
from stream_linreg.levels.table import penalised
from stream_linreg.loss import APART, LATELY, RECURRING, count_miss, track_scale

FIRST_PRIOR = 4.0  # at first, a field is taken to explain a fifth of what is unexplained
FIRST_DRIFT = 1e-3  # so a weight remembers about 30 visits, until more are shown to be better
# Bounds, from which a group can come back within a few thousand events when its stream changes.
PRIORS, DRIFTS = (1e-9, 1e4), (1e-8, 1.0)
REVIEW_EVERY = 64  # visits; the first reviews come sooner
PACE = 0.1  # of the logarithm of a prior or a drift, for each standard error of its gradient
FAR = 30.0  # scales of a slope's input, past which one event may add only a part to what is known
FIRST_VISITS = 8  # in which slopes only find their scale, which may fall at once: it may begin with a spike
SHRUNK = 4.0  # a recent scale over the present one, which chance does not reach
SCALE_MEMORY = 1000.0  # visits
USUAL_TOTAL = (
    4.0  # S up to which a row counts in full, so that ids which are always new do not slow the experts
)


@inline
def _moved(value: float, total: float, squares: float, pace: float, bounds: tuple[float, float]) -> float:
    factor = math.exp(pace * total / math.sqrt(squares)) if squares > 0 else 1.0
    return min(max(value * factor, bounds[0]), bounds[1])


@inline
def _hold_to_tail(group: Record) -> None:
    """Each slope's prior counts as one far row that found no slope, whatever the bulk would have it be."""
    group.prior = max(group.prior, (group.tail / group.scale) ** 2)


@subroutine
def _meet_far(group: Record, size: float, is_miss: bool) -> None:
    gap = group.visits - group.missed_at
    if is_miss:
        group.misses = count_miss(group.misses, gap)
    if is_miss or gap <= APART or 0 < group.tail < FAR * size:
        group.missed_at = group.visits
    if is_miss and group.misses >= RECURRING:
        group.tail = max(group.tail, size)
        _hold_to_tail(group)


@subroutine
def _review(group: Record) -> None:
    group.reviews += 1
    pace = PACE * (1.0 + 3.0 / math.sqrt(group.reviews))  # larger while the first guesses may be far out
    group.prior = _moved(group.prior, -group.prior_sum, group.prior_squares, pace, PRIORS)
    if group.visits - group.missed_at > LATELY:
        group.tail = 0.0
    if group.tail > 0:
        _hold_to_tail(group)
    group.drift = _moved(group.drift, group.drift_sum, group.drift_squares, pace, DRIFTS)
    # What slopes learned from far wider inputs would outweigh all that follows, so it must be forgotten.
    group.widest = max(group.scale, group.widest * (1.0 - REVIEW_EVERY / LATELY))
    if group.widest > SHRUNK * group.scale:
        group.drift = max(group.drift, FIRST_DRIFT)
    group.prior_sum = group.prior_squares = group.drift_sum = group.drift_squares = 0.0
    group.next_review = group.visits + min(REVIEW_EVERY, 4 + group.reviews)


@inline
def _follow_scale(group: Record, size: float) -> None:
    if group.scale == 0:
        group.scale = size if size > 1e-100 else 0.0
    elif size > 0:
        group.scale += (min(size, FAR * group.scale) - group.scale) / min(2.0 + group.visits, SCALE_MEMORY)


@inline
def _filter(
    table: Table, term: Record, error: float, total: float, per_error: float, doubt: float, share: float
) -> None:
    """`total` is S, and `per_error` brings errors to about 1. Clipping has divided the error by `doubt`.

    Such a row counts as that much noisier, so it adds little to what is known, and the next can move further.
    Its weight makes it count as `share` rows.
    """
    group, slot, x = table.groups[u32(term.group)], table.slots[u32(term.slot)], term.input
    own, unit = term.variance * (x * x), group.scale * group.scale
    others = max(total * doubt - own, min(1.0 / share, 1.0)) if term.counts else total * doubt
    residual = error * doubt + x * (penalised(table.head[0], group, term.weight) if term.counts else 0.0)
    error, gain = (error if term.counts else error - term.weight * x) * per_error, own / (own + others)

    # A looser prior would make the weight larger, by the share of its precision that the prior is.
    gradient = share * error * (term.weight * per_error * x) * (term.variance * unit * group.prior)
    group.prior_sum, group.prior_squares = (
        group.prior_sum + gradient,
        group.prior_squares + gradient * gradient,
    )
    gradient = share * error * slot.trace * (x / group.scale if group.is_slope else 1.0)
    group.drift_sum, group.drift_squares = (
        group.drift_sum + gradient,
        group.drift_squares + gradient * gradient,
    )

    trust = 1.0 / others
    if rarely(group.is_slope != 0):
        error *= group.scale / x
        trust = min(trust, 0.25 / own) if abs(x) > FAR * group.scale else trust
    precision = slot.precision + trust * (x * x)
    kept = unit / (unit + group.drift * precision)
    slot.evidence, slot.precision = (slot.evidence + trust * x * residual) * kept, precision * kept
    slot.trace = (1.0 - gain) * (slot.trace + gain * error)
    if rarely(group.visits >= group.next_review):
        _review(group)


@inline
def learn(table: Table, error: float, alpha: float, streak: float, share: float) -> float:
    """Move the levels that `weigh` has just weighed. An `alpha` above 0 asks for plain SGD's step.

    The row counts as `share` rows. Gives a factor of that for the experts, who could only learn noise from
    the error of an unknown level.

    The errors of late labels run in streaks, whose length is the mix's autocorrelation time. Such errors say
    less, and a level that followed them would be out of date by the time that it is used.
    """
    head, noise = table.head[0], 1.0 + streak
    total = noise
    for k in range(u64(head.terms)):
        term = table.terms[k]
        total += term.variance * (term.input * term.input) if term.slot != ABSENT and term.counts else 0.0
    spread = math.sqrt(total / noise)
    bound, size = head.clip * head.error_scale * spread, abs(error) / spread
    doubt = abs(error) / bound if abs(error) > bound > 0 else 1.0
    whole_error, error = error, error / doubt
    head.error_scale = track_scale(head.error_scale, size)
    per_error = 1.0 / max(head.error_scale, 1e-150)
    weighted_total = total + noise * (1.0 / share - 1.0)

    for k in range(u64(head.terms)):
        term = table.terms[k]
        if term.slot == ABSENT:
            continue
        group = table.groups[u32(term.group)]
        is_far = abs(term.input) > FAR * group.scale > 0
        if rarely(is_far and table.slots[u32(term.slot)].evidence == 0):
            table.origins[u32(term.slot)] = term.value  # this number is a spike, or the first was
        elif term.variance * (term.input * term.input) > 0:
            group.visits += 1
            if rarely(group.is_slope != 0 and group.visits <= FIRST_VISITS):
                group.scale = max(min(group.scale, FAR * abs(term.input)), 1e-100)
            elif likely(alpha == 0):
                if rarely(group.drift * (noise * noise * noise) > 1):
                    group.drift = 1.0 / (noise * noise * noise)
                _filter(table, term, error, weighted_total, per_error, doubt, share)
            elif term.counts and not is_far:
                step = error + term.input * (penalised(head, group, term.weight) - term.weight)
                table.slots[u32(term.slot)].evidence += (
                    alpha * share * step * term.input / group.scale**2 / term.variance
                )
        if rarely(is_far and alpha == 0):
            without = whole_error + term.weight * term.input
            _meet_far(
                group,
                abs(term.input),
                2 * abs(without) < abs(whole_error) and abs(whole_error) > FAR * head.error_scale,
            )
        if group.is_slope:
            _follow_scale(group, abs(term.input))
    return float(min(1.0, USUAL_TOTAL * noise / total)) if alpha == 0 else 1.0


@subroutine
def forget(table: Table) -> None:
    table.head[0].error_scale = 0.0
    for slot in table.slots[: table.head[0].held]:
        slot.evidence = slot.precision = slot.trace = 0.0
