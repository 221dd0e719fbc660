"""Which checkpoints to keep."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from stream_linreg import limits

RECENT = 5
HOURLY = 48
DAILY = 30


class Age(NamedTuple):
    number: int
    time: float
    size: int


def numbers_to_keep(checkpoints: Sequence[Age], budget: int = limits.MAX_HISTORY_BYTES) -> set[int]:
    """The last few, and the first of each of the last hours and days that have any. Oldest comes first."""
    recent = checkpoints[-RECENT:]
    firsts = {*_firsts(checkpoints, 3600)[-HOURLY:], *_firsts(checkpoints, 86400)[-DAILY:]}
    history = sorted(firsts - set(recent))
    while sum(checkpoint.size for checkpoint in history) > budget:
        del history[_least_missed(history, recent[0].time)]
    return {checkpoint.number for checkpoint in (*history, *recent)}


def _firsts(checkpoints: Sequence[Age], period: int) -> list[Age]:
    return sorted({checkpoint.time // period: checkpoint for checkpoint in reversed(checkpoints)}.values())


def _least_missed(history: list[Age], now: float) -> int:
    """The one whose loss leaves the smallest gap for its age, so that spacing grows with age."""
    times = [*(checkpoint.time for checkpoint in history), now]
    gaps = [(times[i + 1] - times[i - 1]) / (abs(now - times[i]) + 3600) for i in range(1, len(history))]
    costs = [math.inf, *gaps]
    return costs.index(min(costs))
