"""Spans of time, as settings spell them: 90, 90s, 15m, 2h, 7d, 4w or 1y."""

import re

DAY = 86_400
YEAR = 365 * DAY
SPAN = {"placeholder": "SPAN"}  # marks a setting that takes one

_SECONDS = {"y": YEAR, "w": 7 * DAY, "d": DAY, "h": 3600, "m": 60, "s": 1, "ms": 0.001, "": 1}
_SPELLING = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(ms|[ywdhms]|)\s*")


def read_span(text: str) -> float | None:
    """In seconds, or in plain steps where time has no calendar."""
    return float(found[1]) * _SECONDS[found[2]] if (found := _SPELLING.fullmatch(text)) else None


def write_span(seconds: float) -> str:
    unit = next((unit for unit in "ydhm" if seconds and seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.12g}{unit}"
