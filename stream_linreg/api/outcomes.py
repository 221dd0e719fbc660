"""Outcomes of blocks, as the library's results and errors."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_linreg.arrays import TOO_LATE, Block, Floats, Outcome
from stream_linreg.errors import InputError


class UnusableRowError(InputError):
    """A block has an event that the command line would reject."""

    row = 0


def usable(outcome: Outcome, first: int = 0) -> Outcome:
    if outcome.rejects:
        error = UnusableRowError(outcome.rejects[min(outcome.rejects)])
        error.row = first + min(outcome.rejects)
        raise error
    if outcome.withheld is not None and outcome.withheld.any():
        outcome.y_pred[outcome.withheld == TOO_LATE] = np.nan
    return outcome


def each(action: Callable[[Block], Outcome], blocks: Iterable[Block]) -> list[Outcome]:
    """An unusable row is numbered from the first block."""
    outcomes, first = [], 0
    for block in blocks:
        outcomes.append(usable(action(block), first))
        first += len(block)
    return outcomes


def weighed(blocks: Iterable[Block], weights: Floats) -> Iterator[Block]:
    first = 0
    for block in blocks:
        yield replace(block, weights=weights[first : first + len(block)])
        first += len(block)


def joined(parts: Iterable[Any], kind: type = np.float64) -> NDArray[Any]:
    listed = list(parts)
    return listed[0] if len(listed) == 1 else np.concatenate([np.empty(0, kind), *listed])


def scores(outcomes: list[Outcome]) -> dict[str, NDArray[Any]]:
    scored = [outcome.scored for outcome in outcomes if outcome.scored]
    y, y_pred, z = (np.array(joined(getattr(part, name) for part in scored)) for name in ("y", "y_pred", "z"))
    y_pred[y != y] = z[y != y] = np.nan
    alert = np.array(joined((part.alert for part in scored), np.bool_))
    return {"y": y, "y_pred": y_pred, "residual": y - y_pred, "z": z, "alert": alert}
