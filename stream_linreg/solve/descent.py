"""Full-batch gradient descent on the loss RSS/2n. The moments give each exact gradient without the rows."""

from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Floats
from stream_linreg.errors import DivergedError
from stream_linreg.solve.problem import Problem
from stream_linreg.solve.ridge import RANK_TOLERANCE, least_norm

# Descent ends when the gradient is this share of the first.
_TOLERANCE = 1e-13


class Descent(NamedTuple):
    theta: Floats
    losses: Floats  # at θ = 0, then after each iteration
    converged: bool


def descend(problem: Problem, alpha: float | None, iterations: int) -> Descent:
    """With `alpha`, the textbook rule θ −= α·∇. Without, the largest safe step and Nesterov's momentum."""
    gram, target = problem.products[:-1, :-1], problem.products[:-1, -1]
    spectrum, basis = np.linalg.eigh(gram)
    steepest = spectrum.max(initial=0.0)
    if alpha is not None and alpha * steepest >= 2:
        raise DivergedError(
            f"descent diverges at --alpha {alpha:g}: on these rows it must be under {2 / steepest:.4g}"
        )
    theta = ahead = np.zeros(len(target))
    gradient, enough = -target, _TOLERANCE * np.abs(target).max(initial=0.0)
    losses, run = [problem.products[-1, -1] / 2], 0
    while not (converged := np.abs(gradient).max(initial=0.0) <= enough) and len(losses) <= iterations:
        new = ahead - (alpha or 1 / steepest) * (gram @ ahead - target)
        new_gradient = gram @ new - target
        change = (gradient + new_gradient) @ (new - theta) / 2
        if change > 0 and run > 1:  # momentum overshot: stay, and start it again
            ahead, run = theta, 0
            continue
        ahead = new + run / (run + 3) * (new - theta)
        theta, gradient, run = new, new_gradient, run + (alpha is None)
        losses.append(max(losses[-1] + change, 0.0))
    null = basis[:, spectrum <= RANK_TOLERANCE * steepest]
    return Descent(least_norm(theta, null, problem.scale), np.array(losses), bool(converged))
