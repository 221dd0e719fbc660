"""The first lane's second-order steps, for models with few numeric columns.

First-order lanes crawl along correlated features. This lane also keeps the moments of what it has seen since
it last restarted, and now and then jumps to their minimum. Its prior holds each weight back as much as the
feature's largest value would, so that a heavy tail cannot make a wild prediction early on.
"""

from stream_linreg.jit import inline, subroutine
from stream_linreg.jit.vector import LANES, Record, load_at, multiply_add, store_at
from stream_linreg.jit.words import i64, u32, u64
from stream_linreg.learn.cholesky import solve_in_place
from stream_linreg.learn.layout import Model
from stream_linreg.learn.scaler import WILD

EVERY_EVENT = 16_384  # past this age the moments take a sample, which is ample and cheap
ONE_IN = 8
_SAMPLED_BELOW = u64(2**64 // ONE_IN)
JUMP_EVERY = 2_048  # events, at most
SETTLED = 64  # values after which a scale can tell what is wild

# A lane that keeps restarting costs more than all the others, and adds little. So each event taken in full
# adds to a debt that the stream pays off at 1 an event. Over the allowance, a restart samples from the start.
FULL_PRICE = 16
ALLOWANCE = FULL_PRICE * 4 * EVERY_EVENT
SPARING_JUMP = 128  # events between jumps then, at least


@inline
def restart(head: Record) -> None:
    head.newton_age = head.newton_due = 0


@inline
def is_sampled(head: Record) -> bool:
    head.newton_age += 1
    if head.newton_age == 1:
        head.newton_sparing = head.newton_debt > ALLOWANCE
    in_full = head.newton_age <= (1 if head.newton_sparing else EVERY_EVENT)
    head.newton_debt = max(head.newton_debt + FULL_PRICE * in_full - 1, 0)
    # A golden-ratio sequence, so that the sample keeps in step with no period of the data.
    turn = u64(head.newton_age) * u64(0x9E3779B97F4A7C15)
    return bool(in_full or turn < _SAMPLED_BELOW)


@inline
def observe(model: Model, count: int, error: float, weight: float) -> bool:
    """Add the current row, on which the lane missed by `error`. True if a jump is due."""
    head, newton, size = model.head[0], model.newton[0], u64(model.options[0].usual_count)
    row, k, explained, fresh = newton.row, u64(0), error, head.newton_age == 1
    level = model.target[0].theta[0]  # the lane's prediction at the origin
    for j in range(size):
        index = 2 * model.usual[j]
        term = model.terms[u32(index)]
        while model.active[k] < index and i64(k) < count - 1:
            k += u64(1)
        value = model.inputs[k] if model.active[k] == index else term.mean
        if abs(value - term.mean) > WILD * term.scale > 0 and term.count > SETTLED:
            head.newton_age -= 1
            return False
        if fresh:
            newton.origin[j], newton.prior[j] = value, term.theta[0]
        row[j] = value - newton.origin[j]
        explained += term.theta[0] * row[j]
        level += term.theta[0] * (newton.origin[j] - term.centre)
    if fresh:
        newton.origin[size] = level
        for j in range(size + u64(2)):
            for start in range(0, len(row), LANES):
                store_at(newton.moments[j], start, 0.0)
    row[size], row[size + u64(1)] = explained + (level - newton.origin[size]), 1.0

    for start in range(u64(0), size + u64(2), u64(LANES)):
        values = load_at(row, start) * weight
        for j in range(start, size + u64(2)):
            store_at(
                newton.moments[j], start, multiply_add(values, row[j], load_at(newton.moments[j], start))
            )
    return bool(head.newton_age > head.newton_due)


@subroutine
def jump(model: Model) -> None:
    head, newton, matrix, size = model.head[0], model.newton[0], model.matrix, model.options[0].usual_count
    gap = max(head.newton_age // 2, SPARING_JUMP) if head.newton_sparing else head.newton_age // 16
    head.newton_due = head.newton_age + min(gap, JUMP_EVERY)
    sums = newton.moments[size + 1]
    n = sums[size + 1]
    for j in range(size + 1):
        for k in range(j + 1):
            matrix[j, k] = newton.moments[j, k] - sums[j] / n * sums[k]
    for j in range(size):
        peak = model.terms[2 * model.usual[j]].peak
        prior = peak * peak + 1e-9 * newton.moments[j, j]
        matrix[j, j] += prior
        matrix[size, j] += prior * newton.prior[j]
    solve_in_place(matrix, size, 1)
    level = newton.origin[size] + sums[size] / n
    for j in range(size):
        term = model.terms[2 * model.usual[j]]
        term.theta[0] = matrix[size, j]
        level += matrix[size, j] * ((term.centre - newton.origin[j]) - sums[j] / n)
    model.target[0].theta[0] = level
