"""The mix of the lanes: their weights, and restarting those that fall behind."""

from stream_linreg.encode.tables import OCCASIONAL
from stream_linreg.jit import inline, subroutine
from stream_linreg.learn.layout import Model
from stream_linreg.learn.rates import SPAN
from stream_linreg.learn.scaler import refresh_level, refresh_slope
from stream_linreg.learn.simd import (
    Record,
    Vector,
    least,
    load,
    maximum,
    minimum,
    store,
    total,
    where_less,
)

RECENT = 0.99  # discount an event
LASTING = 0.9  # discount a review
REVIEW_EVERY = 128
BEHIND = 1.5  # a lane's recent loss over the best, at which it restarts from the mix
TINY = 1e-290  # keeps ratios of losses defined, and off slow subnormal floats


@inline
def _sixteenth_power(ratio: Vector) -> Vector:
    ratio = maximum(ratio, 0.1)
    ratio *= ratio
    ratio *= ratio
    ratio *= ratio
    return ratio * ratio


@inline
def judge(head: Record, loss: Vector) -> None:
    """Weigh the lanes by their losses, the newest of which is `loss`."""
    recent = load(head.recent_loss) * RECENT + (loss + TINY)
    store(head.recent_loss, recent)
    store(head.block_loss, load(head.block_loss) + loss)
    weights = _sixteenth_power(least(recent) / recent) * load(head.standing)
    store(head.weights, weights * (1.0 / total(weights)))


@inline
def _restart(term: Record, weights: Vector, recent: Vector, cutoff: float) -> None:
    theta = load(term.theta)
    store(term.theta, where_less(cutoff, recent, total(theta * weights), theta))
    store(term.age, where_less(cutoff, recent, minimum(load(term.age), SPAN), load(term.age)))


@subroutine
def review(model: Model) -> None:
    """Update the lanes' standing. A lane far behind takes the mix's θ and a fresh α, whatever its age."""
    head, options = model.head[0], model.options[0]
    block = load(head.block_loss) + TINY
    store(head.block_loss, 0.0)
    recent, lasting = load(head.recent_loss), load(head.lasting_loss)
    # After a burst of huge errors, old losses would outweigh all that follows for a long time.
    recent *= min(1.0, 4.0 * least(block) / least(recent))
    lasting = lasting * (LASTING * min(1.0, 40.0 * least(block) / (least(lasting) + TINY))) + block

    cutoff = BEHIND * least(recent)
    if -least(0.0 - recent) > cutoff:
        weights = load(head.weights)
        for term in model.terms[: 2 * options.width]:
            if term.count:
                _restart(term, weights, recent, cutoff)
                refresh_slope(options, term)
        _restart(model.target[0], weights, recent, cutoff)
        refresh_level(options, model.target[0])
    store(head.recent_loss, recent)
    store(head.lasting_loss, lasting)
    ratio = least(lasting) / lasting
    ratio *= ratio
    store(head.standing, maximum(_sixteenth_power(ratio * ratio), 1e-4))


@subroutine
def start_over(model: Model, level: float) -> None:
    """Forget every weight. Steps from so far away would take thousands of events to come back."""
    head, options, target = model.head[0], model.options[0], model.target[0]
    for term in model.terms[: 2 * options.width]:
        store(term.theta, 0.0)
        store(term.pending, 0.0)
        store(term.age, 0.0)
        refresh_slope(options, term)
    store(target.theta, level * options.intercept)
    store(target.pending, 0.0)
    store(target.age, 0.0)
    store(head.recent_loss, 0.0)
    store(head.lasting_loss, 0.0)
    store(head.block_loss, 0.0)
    store(head.standing, 1.0)
    head.error_scale = 0.0


@inline
def mixed_column(model: Model, column: int) -> tuple[float, float, float, float]:
    """The mix's coef, fill and missing for a column, and what it adds to the centre. See `LinearModel`."""
    weights, term = load(model.head[0].weights), model.terms[2 * column]
    coef = total(load(term.theta) * weights)
    mark = total(load(model.terms[2 * column + 1].theta) * weights)
    if model.kinds[column] == OCCASIONAL:
        return coef, term.centre, -mark, mark
    fill = term.mean if term.is_number else 0.0
    return coef, fill, mark, coef * (fill - term.centre)
