"""Inputs with times and keys. Peers get their lags ready-made."""

import numpy as np
import polars as pl

NUMBERS, START_HOUR = 5, 473_352  # the first hour of 2024
SHAPES = {
    "panel": 10_000,
    "panel-lags": 10_000,
    "many-keys": None,
}  # the keys of each; None is a third of the events


def frames(shape, count):
    """One frame an hour. With lags: the last known target, two running means, and a week's lag, a day old."""
    rng, keys = np.random.default_rng(1), min(SHAPES[shape] or count, count // 3)
    size, phase, slopes = (
        np.exp(rng.normal(3, 2, keys)),
        rng.uniform(0, 24, keys),
        rng.normal(size=NUMBERS) / 20,
    )
    names, past, means = "k" + pl.Series(np.arange(keys)).cast(pl.String), [], []
    for hour, first in enumerate(range(0, count, keys)):
        X = rng.normal(size=(NUMBERS, keys)).round(4)
        shape_of_day = np.sin((hour + phase) * np.pi / 12) / 3 + (hour // 24 % 7 > 4) / 4
        y = (size * (1 + shape_of_day + slopes @ X + rng.normal(size=keys) / 20)).round(3)
        columns = {f"x{j}": x for j, x in enumerate(X)}
        if shape == "panel-lags":
            past.append(y)
            means.append(means[-1] + (y - means[-1]) / np.array([[5], [100]]) if means else np.array([y, y]))
            day, week = max(hour - 24, 0), max(hour - 168, 0)
            columns |= {
                "last": past[day],
                "week_ago": past[week],
                "quick": means[day][0].round(3),
                "slow": means[day][1].round(3),
            }
            columns |= {"hour": f"h{hour % 24}", "weekday": f"d{hour // 24 % 7}"}
        else:
            columns["time"] = f"{np.datetime64(START_HOUR + hour, 'h').astype('M8[s]')}Z"
        yield pl.DataFrame({"key": names, **columns, "y": y})[: count - first]
