"""Made-up streams with times and keys, whose truth is known."""

import datetime

import numpy as np

from stream_linreg.engine import Engine
from stream_linreg.settings.model import ModelSettings
from tests.support.blocks import block_of

HOUR, DAY = 3600, 86_400
START = 1_704_067_200  # 2024-01-01, a Monday
HOURLY = {"time": "t", "key": ("k",), "horizon": float(DAY)}


def iso(seconds):
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def truth(t, x=0.0):
    """Of a key of size 1, at this Unix time."""
    hours = (t - START) / HOUR
    return 10 + 3 * np.sin(2 * np.pi * hours / 24) + 2 * (hours // 24 % 7 >= 5) + x


def panel(hours, sizes=(1, 30, 1e6), seed=0, noise=0.3, first=0):
    """Hourly events of the keys k0, k1, ... in order of time."""
    rng, events = np.random.default_rng(seed), []
    for t in range(START + first * HOUR, START + (first + hours) * HOUR, HOUR):
        for number, size in enumerate(sizes):
            x = round(rng.normal(), 3)
            events.append(
                {"t": t, "k": f"k{number}", "x": x, "y": size * (truth(t, x) + noise * rng.normal())}
            )
    return events


def jumbled(events, rng, reach):
    """Each event moves back by up to `reach` places."""
    return [events[i] for i in np.argsort(np.arange(len(events)) + rng.uniform(0, reach, len(events)))]


def forecasts(events, **settings):
    """Each event's prediction, NaN where there is none; and the engine."""
    engine = Engine(ModelSettings(**settings))
    outcome = engine.step(block_of(events), None)
    return np.where(outcome.withheld == 0, outcome.y_pred, np.nan), engine


def r2_by_key(events, predictions, since=START + 21 * DAY, until=np.inf):
    pairs = {}
    for event, prediction in zip(events, predictions, strict=True):
        if since <= event["t"] < until and event.get("y") is not None:
            pairs.setdefault(event.get("k"), []).append((event["y"], prediction))
    scored = {key: np.array(both).T for key, both in pairs.items()}
    return {key: 1 - np.mean((y - predicted) ** 2) / y.var() for key, (y, predicted) in scored.items()}
