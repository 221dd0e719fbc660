"""No target inside an event's horizon moves its prediction, and cuts and resumes change no bit."""

import numpy as np
import pytest

from stream_linreg.engine import Engine
from stream_linreg.settings.model import ModelSettings
from tests.engine.test_invariant import resumed
from tests.support.blocks import block_of
from tests.support.checkpoints import bits
from tests.support.panels import DAY, HOUR, HOURLY, START, jumbled, panel

SMALL = {"window": 700, "refit_every": 200, "rolling": 100, "interval": 0.8}
CASES = {
    "keys": HOURLY,
    "one series": {"time": "t", "horizon": 5.0 * HOUR, "ignore": ("k",)},
    "longer than a season": HOURLY | {"horizon": 2.5 * DAY, "timezone": "Asia/Kolkata", "curves": ("all",)},
    "eviction": HOURLY | {"horizon": float(HOUR), "max_keys": 4, "categorical": ("k",), "cross": ("k:x",)},
    "late labels": HOURLY | {"id": "id"},
    "label delay": HOURLY | {"label_delay": 40},
}


def untidy(rng, late_labels):
    """With gaps, repeated times, wild times, missing targets, and each way of being out of order."""
    events = [event for event in panel(330, (1, 5, 1e4, 2, 3), rng.integers(99)) if rng.random() > 0.1]
    events += [events[i] | {"y": events[i]["y"] + 1} for i in rng.integers(len(events), size=60)]
    events.sort(key=lambda event: event["t"])
    order = rng.integers(5)
    if order == 1:
        events = jumbled(events, rng, 60)
    elif order == 2:  # two partitions, one of them ahead
        events.sort(key=lambda event: event["t"] - 3 * DAY * (event["k"] < "k2"))
    elif order == 3:  # in bursts
        events.sort(key=lambda event: (event["t"] // (4 * DAY), event["k"] < "k2"))
    elif order == 4:
        events.sort(key=lambda event: event["k"])
    for i in rng.integers(len(events), size=4):
        events.insert(min(i + rng.integers(400), len(events)), events.pop(i))
    for i in rng.integers(len(events), size=3):
        events[i] = events[i] | {"t": int(rng.choice([10**9, START + 20 * DAY, 4 * 10**9]))}
    events = [
        event | {"when": event["t"], "y": None if rng.random() < 0.03 else event["y"]} for event in events
    ]
    if not late_labels:
        return events
    asked = [(i, event | {"id": i, "y": None}) for i, event in enumerate(events)]
    told = [
        (i + rng.uniform(0, 300), {"id": i, "y": e["y"], "when": e["t"]})
        for i, e in enumerate(events)
        if e["y"]
    ]
    return [event for _, event in sorted(asked + told, key=lambda pair: pair[0])]


def outputs(engine, events):
    outcome = engine.step(
        block_of([{k: v for k, v in event.items() if k != "when"} for event in events]), None
    )
    return np.array([outcome.y_pred, outcome.low, outcome.high, outcome.withheld]).T


@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
@pytest.mark.parametrize("seeds", [8, pytest.param(300, marks=pytest.mark.soak)])
def test_no_target_inside_the_horizon_moves_a_prediction(settings, seeds):
    model, moved = ModelSettings(**SMALL | settings), 0
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        events, cut = untidy(rng, "id" in settings), START + rng.integers(10, 280) * HOUR
        factor = rng.choice([1.01, -3, 1e6])
        changed = [e | {"y": e["y"] * factor} if e["when"] >= cut and e["y"] else e for e in events]
        before, after = (outputs(Engine(model), each) for each in (events, changed))
        blind = np.array([event["when"] < cut + model.horizon for event in events])
        assert before[blind].tobytes() == after[blind].tobytes(), seed
        moved += before[~blind].tobytes() != after[~blind].tobytes()
    assert moved >= 0.85 * seeds


def test_a_target_counts_from_exactly_one_horizon_on():
    events = panel(200, (1,))
    changed = [event | {"y": event["y"] + (i == 150)} for i, event in enumerate(events)]
    before, after = (
        outputs(Engine(ModelSettings(**SMALL | HOURLY)), each)[:, 0] for each in (events, changed)
    )
    assert np.flatnonzero(before != after)[0] == 150 + 24


@pytest.mark.parametrize(
    "settings",
    [*CASES.values(), {"key": ("k",), "ignore": ("t",)}, {"time": "t"}],
    ids=[*CASES, "no time", "no horizon"],
)
@pytest.mark.parametrize("seed", range(2))
def test_any_cutting_gives_the_same_bits(settings, seed):
    rng = np.random.default_rng(seed)
    events, model = untidy(rng, "id" in settings), ModelSettings(**SMALL | settings)
    whole, engine, found, first = Engine(model), Engine(model), [], 0
    expected = outputs(whole, events)
    while first < len(events):
        piece = events[first : first + rng.choice([1, 2, 17, 300])]
        engine.predict(block_of(events[:5]))
        found.append(outputs(engine, piece))
        first += len(piece)
        if rng.random() < 0.3:
            engine.refit()
            engine.export("best").predict(block_of(piece))
            engine = resumed(engine)
    assert np.concatenate(found).tobytes() == expected.tobytes()
    for each in (whole, engine):
        each.refit()
    assert whole.report() == engine.report()
    ours, theirs = (each.snapshot().part("series").arrays for each in (whole, engine))
    assert all(
        ours[name].tobytes() == theirs[name].tobytes() for name in ours if not name.startswith("lessons")
    )


def test_a_saved_model_does_not_predict_the_past_from_its_future():
    events, engine = panel(400), Engine(ModelSettings(**HOURLY))
    engine.step(block_of(events))
    state = bits(engine.snapshot())
    assert engine.export("best").predict(block_of(events[:600])).withheld.all()
    assert not engine.export("best").predict(block_of(panel(5, first=400))).withheld.any()
    assert bits(engine.snapshot()) == state
