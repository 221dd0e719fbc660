"""The first lane's second-order steps, for models with few numeric columns.

First-order lanes crawl along correlated features. This lane also keeps the moments of what it has seen since
it last restarted, and now and then jumps to their minimum. Its prior holds each weight back as much as the
feature's largest value would, so that a heavy tail cannot make a wild prediction early on.
"""

from stream_linreg.jit import inline, subroutine
from stream_linreg.jit.vector import LANES, Record, load, splat, store
from stream_linreg.jit.words import u64
from stream_linreg.learn.cholesky import solve_in_place
from stream_linreg.learn.layout import Model
from stream_linreg.learn.scaler import WILD

EVERY_EVENT = 16_384  # past this age the moments take one event in eight, which is ample and cheap
JUMP_EVERY = 2_048  # events, at most
SETTLED = 64  # values after which a scale can tell what is wild


@inline
def restart(head: Record) -> None:
    head.newton_age = head.newton_due = 0


@inline
def is_sampled(head: Record) -> bool:
    head.newton_age += 1
    # A golden-ratio sequence, so that the sample keeps in step with no period of the data.
    turn = u64(head.newton_age) * u64(0x9E3779B97F4A7C15)
    return bool(head.newton_age <= EVERY_EVENT or turn >> u64(61) == 0)


@subroutine
def observe(model: Model, count: int, error: float, weight: float) -> bool:
    """Add the current row, on which the lane missed by `error`. True if a jump is due."""
    head, newton, size = model.head[0], model.newton[0], model.options[0].usual_count
    row, k, explained = newton.row, 0, error
    for j in range(size):
        index = 2 * model.usual[j]
        term = model.terms[index]
        while k < count - 1 and model.active[k] < index:
            k += 1
        value = model.inputs[k] if model.active[k] == index else term.mean
        if abs(value - term.mean) > WILD * term.scale > 0 and term.count > SETTLED:
            head.newton_age -= 1
            return False
        if head.newton_age == 1:
            newton.origin[j], newton.prior[j] = value, term.theta[0]
        row[j] = value - newton.origin[j]
        explained += term.theta[0] * row[j]
    row[size], row[size + 1] = explained + _level(model, size), 1.0

    for j in range(size + 2):
        for start in range(0, j + 1, LANES):
            before = load(newton.moments[j, start:]) if head.newton_age > 1 else splat(0.0)
            store(newton.moments[j, start:], before + load(row[start:]) * (row[j] * weight))
    return bool(head.newton_age > head.newton_due)


@inline
def _level(model: Model, size: int) -> float:
    """The lane's prediction at the origin, from the intercept and the usual numbers, less the first one."""
    newton, level = model.newton[0], model.target[0].theta[0]
    for j in range(size):
        term = model.terms[2 * model.usual[j]]
        level += term.theta[0] * (newton.origin[j] - term.centre)
    if model.head[0].newton_age == 1:
        newton.origin[size] = level
    return float(level - newton.origin[size])


@subroutine
def jump(model: Model) -> None:
    head, newton, matrix, size = model.head[0], model.newton[0], model.matrix, model.options[0].usual_count
    head.newton_due = head.newton_age + min(head.newton_age // 16, JUMP_EVERY)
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
