"""With every option on, cuts and resumes change no bit of any output, and no horizon leaks."""

import numpy as np
import pytest

from stream_linreg.engine import Engine
from stream_linreg.formats.output.lines import content, format_predictions, format_scored
from stream_linreg.ports import Batch, Places
from stream_linreg.settings.model import ModelSettings
from tests.engine.test_invariant import resumed
from tests.series.test_no_leak import untidy
from tests.support.blocks import block_of
from tests.support.panels import HOUR, HOURLY, START
from tests.support.streams import late_labels, messy_events

ALL = {"window": 700, "refit_every": 300, "rolling": 100, "quantiles": ("0.2", "0.95"), "interval": 0.5}
ALL |= {"weight": "w", "alert": 2.5, "alert_accept": 20}
CASES = {
    "plain": {"exact_levels": 1, "cross": ("city:a",), "curves": ("b",)},
    "counts": {"loss": "poisson", "id": "id", "features": ("a", "b", "city")},
    "delay": {"label_delay": 24},
    "keys": HOURLY | {"max_keys": 4, "horizon": float(HOUR), "loss": "poisson"},
    "keys and late labels": HOURLY | {"id": "id"},
}


def events_for(settings, rng):
    if "time" in settings:
        events = untidy(rng, "id" in settings)
    else:
        events = messy_events(2_000)
        events[900:1000] = [event | {"y": event.get("y", 0) + 9} for event in events[900:1000]]
        events = late_labels(events, rng, 200) if "id" in settings else events
    return [
        event | {"w": rng.choice([0, 0.3, 1, 7, np.nan, np.nan, -1], p=[0.02, *[0.194] * 5, 0.01])}
        for event in events
    ]


def written(engine, events, first=0, serve=None):
    block = block_of([{name: value for name, value in event.items() if name != "when"} for event in events])
    outcome = engine.step(block, serve, scored=True, explain=True)
    batch = Batch(block, Places(np.arange(first, first + len(events))), "test")
    return [content(lines(batch, outcome)[0]).tobytes() for lines in (format_predictions, format_scored)]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_any_cutting_gives_the_same_bytes(settings, seed):
    rng, serve = np.random.default_rng(seed), [None, "refit"][seed]
    events, model = events_for(settings, rng), ModelSettings(**ALL | settings)
    whole, engine, pieces, first = Engine(model), Engine(model), [], 0
    while first < len(events):
        piece = events[first : first + rng.choice([1, 2, 17, 300])]
        pieces.append(written(engine, piece, first, serve))
        first += len(piece)
        if rng.random() < 0.3:
            engine.refit()
            engine.export("best").predict(block_of(piece), explain=True)
            engine = resumed(engine)
    assert list(map(b"".join, zip(*pieces, strict=True))) == written(whole, events, 0, serve)
    for each in (whole, engine):
        each.refit()
    assert engine.report() == whole.report() and whole.report()["alerts"]["count"] > 5


@pytest.mark.parametrize("alert", [None, 2.5])
def test_no_target_inside_the_horizon_moves_a_quantile(alert):
    model = ModelSettings(**ALL | HOURLY | {"alert": alert})
    for seed in range(10):
        rng = np.random.default_rng(seed)
        events, cut = events_for(HOURLY, rng), START + rng.integers(100, 280) * HOUR
        if alert:  # an alert is judged by the labels that came before it
            events.sort(key=lambda event: event["t"])
        changed = [e | {"y": e["y"] * -3} if e["when"] >= cut and e["y"] else e for e in events]
        blocks = (block_of([e | {"when": None} for e in each]) for each in (events, changed))
        before, after = (Engine(model).step(block).quantiles["0.95"] for block in blocks)
        blind = np.array([event["when"] < cut + model.horizon for event in events])
        assert before[blind].tobytes() == after[blind].tobytes(), seed
