"""The state is a function of the sequence of events: cuts, key order, stops and resumes change no bit."""

import json
import os
import subprocess
import sys
import threading

import msgspec
import numpy as np
import pytest

from stream_linreg.engine import Engine
from stream_linreg.errors import SettingsError
from stream_linreg.settings.model import ModelSettings
from stream_linreg.solve import refits
from tests.support.blocks import block_of, dense_block
from tests.support.checkpoints import bits
from tests.support.streams import figures, late_labels, learn, linear, messy_events

SMALL = {"window": 700, "refit_every": 300, "rolling": 100}
CASES = {
    "defaults": {},
    "small window": SMALL | {"interval": 0.8},
    "few columns": SMALL | {"features": ("a", "b", "late", "city"), "degree": 2},
    "mini-batch": SMALL | {"batch_size": 7, "l1": 0.01, "loss": "huber", "model": "lasso"},
    "plain": SMALL | {"alpha": 0.001, "features": ("b", "city"), "baseline": "river"},
    "eviction": SMALL | {"max_levels": 60, "categorical": ("ref",), "cross": ("city:a", "ref:city")},
    "curves": SMALL
    | {"curves": ("all",), "exact_levels": 1, "categorical": ("ref",), "id": "id", "max_levels": 90},
    "delay": SMALL | {"label_delay": 24, "interval": 0.9},
    "join": SMALL | {"id": "id", "max_waiting": 150},
}


def resumed(engine, **changes):
    state = engine.snapshot()
    state.meta = json.loads(json.dumps(state.meta, allow_nan=False))
    return Engine.load(state, msgspec.structs.replace(engine.settings, **changes))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_any_cutting_gives_the_same_bits(settings, seed):
    rng, serve = np.random.default_rng(seed), ["sgd", "refit", "best"][seed]
    events = messy_events(2_500, seed)
    events = late_labels(events, rng, 200) if "id" in settings else events
    whole, engine = Engine(ModelSettings(**settings)), Engine(ModelSettings(**settings))
    expected, found, first = whole.step(block_of(events), serve).y_pred, [], 0
    while first < len(events):
        piece = events[first : first + rng.choice([1, 2, 17, 300])]
        shuffled = [{key: event[key] for key in rng.permutation(list(event)).tolist()} for event in piece]
        found.append(engine.step(block_of(shuffled), serve).y_pred)
        first += len(piece)
        if rng.random() < 0.3:
            engine.refit()
            engine.report()
            engine = resumed(engine)
    assert np.concatenate(found).tobytes() == expected.tobytes()
    for each in (whole, engine):
        each.refit()
    assert engine.report() == whole.report()


def test_predicting_changes_nothing():
    events = messy_events(1_500)
    labelled = [event for event in events if "y" in event]
    strangers = [e for event in labelled for e in ({"new": 1.0, "city": "nowhere", "a": 1e9}, event)]
    assert learn(strangers)[0].report()["models"] == learn(labelled)[0].report()["models"]


@pytest.mark.parametrize(
    "changes",
    [
        {"alpha": 0.001},
        {"rolling": 50},
        {"rolling": 5_000},
        {"window": 500},
        {"model": "ols"},
        {"batch_size": 4},
        {"interval": 0.9},
        {"baseline": "river"},
        {"l1": 0.001},
        {"id": "id"},
        {"curves": ("x0=0/1",)},
    ],
)
def test_settings_that_may_change_keep_the_model(changes):
    x, y, _ = linear(6_000)
    engine = resumed(learn(x[:5_000], y[:5_000])[0], **changes)
    predictions = engine.step(dense_block(x[5_000:], y[5_000:])).y_pred
    assert np.std((predictions - y[5_000:])[:200]) < 0.35
    assert figures(engine, changes.get("model", "ridge"))["r2"] > 0.85


def test_knots_given_on_resume_are_learned():
    x = np.random.default_rng(0).normal(size=(9_000, 1))
    y = np.abs(x[:, 0])
    engine = resumed(learn(x[:1_000], y[:1_000], window=2_000)[0], curves=("x0=0",))
    engine.step(dense_block(x[1_000:], y[1_000:]))
    engine.refit()
    for model in ("sgd", "ridge"):
        assert figures(engine, model)["coef"] == pytest.approx({"x0": -1, "x0>0": 2}, abs=0.05)


@pytest.mark.parametrize(
    "changes", [{"target": "z"}, {"degree": 2}, {"categorical": ("x0",)}, {"rename": ("q=r",)}]
)
def test_settings_that_no_longer_fit_are_refused(changes):
    with pytest.raises(SettingsError, match=next(iter(changes))):
        resumed(learn(*linear(50)[:2])[0], **changes)


@pytest.mark.soak  # it compiles the engine all over again
def test_the_kernels_stay_in_bounds():
    chosen = [f"{__file__}::test_any_cutting_gives_the_same_bits[{case}-0]" for case in CASES]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *chosen],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:]


@pytest.mark.parametrize("settings", [{}, {"degree": 3}, {"categorical": ("b",), "ignore": ("c",)}], ids=str)
def test_runs_of_like_events_are_encoded_as_single_ones_are(settings):
    rng, events = np.random.default_rng(0), []
    for run in range(120):
        names = rng.permutation(["a", "b", "c", "city", "note", "y", "late"][: 6 + (run > 60)])
        kept = [name for name in names.tolist() if rng.random() < 0.85]
        as_text = {"city", "note"} ^ {rng.choice([*kept, "", "", ""])} - {"y"}
        for _ in range(rng.choice([1, 5, 30])):
            draws = {name: rng.integers(10**6 if name == "note" else 3 + run // 10) for name in kept}
            events.append({name: f"v{n}" if name in as_text else float(n) for name, n in draws.items()})
    whole, single = Engine(ModelSettings(**settings)), Engine(ModelSettings(**settings))
    expected = np.concatenate([single.step(block_of([event])).y_pred for event in events])
    assert whole.step(block_of(events)).y_pred.tobytes() == expected.tobytes()
    assert bits(whole.snapshot()) == bits(single.snapshot())
    assert whole.report() == single.report()


@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_no_bit_depends_on_which_thread_refits_or_on_fits_out_of_turn(settings):
    events = messy_events(2_500)
    events = late_labels(events, np.random.default_rng(0), 200) if "id" in settings else events
    quiet, busy = Engine(ModelSettings(**settings)), Engine(ModelSettings(**settings))
    for first in range(0, len(events), 37):
        block = block_of(events[first : first + 37])
        expected = quiet.step(block, "best", beside=False).y_pred
        assert busy.step(block, "best").y_pred.tobytes() == expected.tobytes()
        busy.refit(wait=first % 3 == 0)
    assert bits(busy.snapshot(with_latest=False)) == bits(quiet.snapshot())


def test_learning_goes_on_while_a_refit_is_being_solved(monkeypatch):
    x, y, _ = linear(36_000)
    expected, engine = Engine(ModelSettings()), Engine(ModelSettings())
    predictions = expected.step(dense_block(x, y), "refit").y_pred
    engine.step(dense_block(x[:29_999], y[:29_999]))
    solving, may_finish, solve = threading.Event(), threading.Event(), refits.fit_moments

    def slow(*arguments):
        solving.set()
        assert may_finish.wait(60)
        return solve(*arguments)

    monkeypatch.setattr(refits, "fit_moments", slow)
    engine.step(dense_block(x[29_999:30_000], y[29_999:30_000]))
    assert solving.wait(60)
    engine.step(dense_block(x[30_000:34_999], y[30_000:34_999]))
    assert engine.report()["models"]["ridge"]["rows"] == 20_000
    saved = engine.snapshot()
    may_finish.set()
    for each in (engine, Engine.load(saved)):
        assert (each.step(dense_block(x[34_999:], y[34_999:]), "refit").y_pred == predictions[34_999:]).all()
        assert each.report()["models"]["ridge"]["rows"] == 30_000
