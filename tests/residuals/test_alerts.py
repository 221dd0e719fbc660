"""Alerts on a soft sensor: how often by chance, and what a step, a ramp and a spike do."""

import math

import numpy as np
import pytest

from stream_linreg import OnlineRegressor
from stream_linreg.engine import Engine
from stream_linreg.settings.model import ModelSettings
from tests.support.blocks import block_of
from tests.support.panels import DAY, HOUR, START, panel

FAULT = 5_000
STREAMS = {"plain": {}, "late": {"label_delay": 30}, "timed": {"time": "x3"}}


def sensor(size, seed=0):
    """Its noise has a deviation of 1. The last column counts the events."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=(size, 3)), np.arange(size)])
    return x, 50 + x[:, :3] @ [3, -2, 1] + rng.normal(size=size)


def watch(x, y, **settings):
    """The model, and the alerts by the event that they are of."""
    model, delay = OnlineRegressor(**{"alert": 4} | settings), settings.get("label_delay", 0)
    alerts = model.learn_scored(x if "time" in settings else x[:, :3], y)["alert"]
    return model, alerts[delay:]


@pytest.mark.parametrize("settings", STREAMS.values(), ids=STREAMS)
@pytest.mark.parametrize("z", [2, 3, 4])
def test_false_alerts_come_at_the_gaussian_rate(z, settings):
    _, alerts = watch(*sensor(400_000), alert=z, **settings)
    assert alerts.mean() / math.erfc(z / math.sqrt(2)) == pytest.approx(1.1, abs=0.2 if z < 4 else 0.6)


def test_errors_that_always_run_in_streaks_are_no_shift():
    x, y = sensor(100_000)
    wander = np.convolve(np.random.default_rng(1).normal(size=len(y)), 0.98 ** np.arange(300))[: len(y)]
    assert watch(x, y + wander / 3, label_delay=30)[1].mean() < 0.003


@pytest.mark.parametrize("settings", STREAMS.values(), ids=STREAMS)
def test_a_step_stays_flagged_and_is_not_learned(settings):
    x, y = sensor(FAULT + 1_500)
    y[FAULT : FAULT + 900] += 5
    model, alerts = watch(x, y, **settings)
    assert alerts[FAULT + 5 : FAULT + 900].all() and alerts[FAULT + 915 :].mean() < 0.01
    assert model.report()["passed_over"] == model.report()["alerts"]["count"] == alerts.sum()


@pytest.mark.parametrize("settings", STREAMS.values(), ids=STREAMS)
@pytest.mark.parametrize("length", [2_000, 20_000])
def test_a_slow_ramp_is_caught_and_stays_flagged(length, settings):
    x, y = sensor(FAULT + length)
    y[FAULT:] += np.linspace(0, 5, length)
    _, alerts = watch(x, y, alert_accept=10**6, **settings)
    assert alerts[:FAULT].mean() < 0.002 and alerts[FAULT + length * 2 // 5 :].all()


@pytest.mark.parametrize("settings", STREAMS.values(), ids=STREAMS)
def test_a_change_that_lasts_is_accepted_and_the_next_is_caught(settings):
    x, y = sensor(4 * FAULT)
    y[FAULT:] += 8
    y[-100:] -= 8
    model, alerts = watch(x, y, alert_accept=200, **settings)
    assert alerts[FAULT : FAULT + 200].all() and alerts[FAULT + 400 : -150].mean() < 0.002
    assert alerts[-50:].all() and model.report()["alerts"]["active"] == 1


def test_a_forecast_stays_in_range_however_long_it_is_held_back():
    x, y = sensor(120_000)
    y[20_000:] += np.linspace(0, 5, 100_000)
    scored = OnlineRegressor(alert=4, alert_accept=10**6, time="x3").learn_scored(x, y)
    assert scored["alert"][40_000:].all() and np.abs(scored["residual"][100:]).max() < 20


def test_a_brief_fault_does_not_lock_out_a_model_that_follows_a_cycle():
    x, y = sensor(2 * FAULT)
    y += 30 * np.sin(np.arange(len(y)) / 40)
    y[FAULT : FAULT + 10] += 200
    alerts = watch(x, y)[1]
    assert alerts[FAULT : FAULT + 10].all() and alerts[FAULT + 100 :].mean() < 0.01


def test_a_spike_is_one_alert():
    x, y = sensor(FAULT)
    y[3_000] += 1e6
    model, alerts = watch(x, y, alert=5)
    assert np.flatnonzero(alerts).tolist() == [3_000]
    (recent,) = model.report()["alerts"]["recent"]
    assert (recent["event"], recent["key"], recent["y"]) == (3_001, None, y[3_000])
    assert recent["z"] == pytest.approx(1e6, rel=0.1)


def test_each_key_is_judged_by_its_own_errors():
    events = panel(1_500, sizes=(1, 30, 1e6))
    for event, size in zip(events, (1, 30, 1e6) * 1_500, strict=True):  # a weekend's jump would be an alert
        event["y"] -= size * 2 * ((event["t"] - START) // DAY % 7 >= 5)
    for event in events[-600::3]:
        event["y"] += 6 * 0.3  # of the smallest key
    engine = Engine(ModelSettings(time="t", key=("k",), horizon=float(HOUR), alert=4.0))
    alerts = engine.step(block_of(events)).scored.alert.reshape(-1, 3)
    assert alerts[-195:, 0].all() and alerts[500:-200].mean() < 0.002 and alerts[-200:, 1:].mean() < 0.01
    found = engine.report()["alerts"]
    assert (found["active"], len(found["recent"]), found["recent"][0]["key"]) == (1, 10, "k0")
