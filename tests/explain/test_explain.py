"""Each field's share, against the coefficients that the model lists."""

import math

import numpy as np
import pytest

from stream_linreg import OnlineRegressor
from stream_linreg.engine import Engine
from stream_linreg.formats.output.objects import describe_predictions
from stream_linreg.settings.model import ModelSettings
from tests.support.blocks import block_of
from tests.support.panels import HOURLY, panel
from tests.support.streams import messy_events

CASES = {
    "defaults": {},
    "products": {"degree": 2, "features": ("a", "b", "late", "city")},
    "levels": {"exact_levels": 1, "categorical": ("ref",), "cross": ("city:a", "ref:city"), "curves": ("b",)},
    "counts": {"loss": "poisson"},
    "no intercept": {"intercept": False, "log_target": True},
}


@pytest.mark.parametrize("serve", ["sgd", "refit"])
@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_the_parts_and_the_base_sum_to_the_linear_prediction(settings, serve):
    events = [event for event in messy_events(2_000) if abs(event["a"]) < 9]
    engine = Engine(ModelSettings(**settings))
    live = describe_predictions(engine.step(block_of(events), serve, explain=True))
    saved = describe_predictions(engine.export(serve).predict(block_of(events), explain=True))
    link = math.log if settings.keys() & {"loss", "log_target"} else float
    for line in (line for line in live + saved if line["y_pred"] is not None):
        assert line["base"] + sum(line["parts"].values()) == pytest.approx(link(line["y_pred"]), abs=1e-8)
    assert {line["model"] for line in saved + live[100:] if line["y_pred"]} == {
        "ridge" if serve == "refit" else "sgd"
    }
    assert (live[0]["learned"], saved[0]["learned"]) == (0, engine.learned)


@pytest.mark.parametrize("serve", ["sgd", "refit"])
def test_each_share_is_its_fields_own(serve):
    rng = np.random.default_rng(0)
    effects = rng.normal(size=(2, 400))
    drawn = zip(rng.normal(10, 2, 30_000), *rng.integers(400, size=(2, 30_000)), strict=True)
    events = [
        {"area": a, "user": f"u{u}", "item": f"i{i}", "y": 3 * a + effects[0, u] + effects[1, i]}
        for a, u, i in drawn
    ]
    model = OnlineRegressor()
    model.learn_many([event | {"y": None} for event in events], [event["y"] for event in events])
    described = model.describe(serve)
    for event, line in zip(events[-20:], model.explain(events[-20:], serve=serve), strict=True):
        expected = {name: model.weight(f"{name}={event[name]}", serve) for name in ("user", "item")}
        expected["area"] = described["coef"]["area"] * (event["area"] - described["fill"]["area"])
        assert line["parts"] == pytest.approx(expected, abs=1e-9)


def test_a_forecast_is_its_keys_level_its_history_and_its_features():
    events, engine = panel(700), Engine(ModelSettings(**HOURLY))
    lines = describe_predictions(engine.step(block_of(events[:-3]), explain=True))[-300:]
    lines += describe_predictions(engine.export("best").predict(block_of(events[-3:]), explain=True))
    for line in lines:
        assert line["base"] + sum(line["parts"].values()) == pytest.approx(line["y_pred"])
        assert line["parts"].keys() == {"x", "history(y)"} and line["model"] == "forecast"
    for predict in (engine.predict, engine.export("best").predict):
        low, high = describe_predictions(
            predict(block_of([events[-1] | {"x": x} for x in (-0.2, 0.3)]), True)
        )
        assert high["parts"]["x"] - low["parts"]["x"] == pytest.approx(
            high["y_pred"] - low["y_pred"], rel=0.02
        )
        assert high["y_pred"] - low["y_pred"] == pytest.approx(0.5 * 1e6, rel=0.25)
