"""Keys differ in scale and slope, start late, stop, and go wrong."""

import numpy as np
import pytest

from stream_linreg import OnlineRegressor, limits
from stream_linreg.errors import InputError
from tests.support.blocks import block_of
from tests.support.panels import DAY, HOUR, HOURLY, START, forecasts, panel, r2_by_key, truth

HOURS = 24 * 42
SIZES = (1e-3, 1, 7, 300, 2e4, 1e6)


def with_key(events, key, change):
    return [change(event) if event["k"] == key else event for event in events]


def test_keys_of_any_scale_are_forecast_alike():
    events = panel(HOURS, SIZES)
    scores = r2_by_key(events, forecasts(events, **HOURLY)[0])
    assert min(scores.values()) > 0.96 and len(scores) == len(SIZES)


def test_each_key_has_its_own_level_and_slopes():
    rng, model = np.random.default_rng(0), OnlineRegressor(key="shop")
    slopes = {"a": 3.0, "b": -3.0, "c": 0.5, "d": 300.0}
    events = [{"shop": shop, "x": rng.normal(5, 2)} for shop in rng.choice(list(slopes), 6000).tolist()]
    y = np.array([slopes[e["shop"]] * e["x"] + 1000 * ord(e["shop"]) + rng.normal() / 10 for e in events])
    model.learn_many(events, y)
    for shop, slope in slopes.items():
        at_4, at_6 = (model.predict_one({"shop": shop, "x": x}) for x in (4, 6))
        assert (at_6 - at_4) / 2 == pytest.approx(slope, rel=0.2)
        assert model.describe_key(shop)["coef"]["x"] == pytest.approx((at_6 - at_4) / 2, rel=0.1)
        assert model.describe_key(shop)["r2"] > 0.9


def test_an_unknown_key_gets_the_shared_model():
    rng, model = np.random.default_rng(0), OnlineRegressor(key="shop")
    events = [{"shop": int(shop), "x": rng.normal()} for shop in rng.integers(50, size=10_000)]
    model.learn_many(events, [100 + e["shop"] + 3 * e["x"] + rng.normal() / 10 for e in events])
    at_0, at_1 = (model.predict_one({"shop": "new", "x": x}) for x in (0, 1))
    assert at_0 == pytest.approx(124.5, abs=2) and at_1 - at_0 == pytest.approx(3, abs=0.3)
    model.learn_one({"shop": "new", "x": 0}, 500)
    assert model.predict_one({"shop": "new", "x": 1}) == pytest.approx(503, abs=1)


def test_a_key_that_starts_late_is_soon_useful():
    events = [e for e in panel(HOURS, (*SIZES, 5000)) if e["k"] != "k6" or e["t"] >= START + 30 * DAY]
    predictions = forecasts(events, **HOURLY)[0]
    assert not np.isnan(predictions[len(events) // 2 :]).any()
    assert r2_by_key(events, predictions, START + 32 * DAY, START + 35 * DAY)["k6"] > 0.7


@pytest.mark.parametrize(
    "spoil",
    [
        lambda event, rng: event | {"y": rng.normal() * 1e12},
        lambda event, rng: event | {"y": 1e30 if rng.random() < 0.05 else event["y"]},
        lambda event, rng: event | {"x": rng.normal() * 1e9},
        lambda event, rng: event | {"y": 0.0},
    ],
    ids=["noise", "spikes", "a wild number", "zeros"],
)
def test_one_keys_bad_feed_does_not_harm_the_rest(spoil):
    rng = np.random.default_rng(0)
    events = with_key(panel(HOURS, SIZES), "k2", lambda e: spoil(e, rng) if e["t"] > START + 9 * DAY else e)
    predictions, engine = forecasts(events, **HOURLY)
    with np.errstate(all="ignore"):
        scores = r2_by_key(events, predictions)
    assert min(score for key, score in scores.items() if key != "k2") > 0.95
    assert engine.report()["keys"]["worst"][0]["key"] == "k2"


@pytest.mark.parametrize("place", [0, 3, 400])
def test_one_wild_target_does_not_poison_its_key(place):
    events = panel(HOURS, (1, 2))
    events[2 * place] = events[2 * place] | {"y": 1e9}
    assert r2_by_key(events, forecasts(events, **HOURLY)[0], START + 28 * DAY)["k0"] > 0.93


def test_a_key_whose_unit_changes_starts_again():
    events = with_key(
        panel(HOURS), "k0", lambda e: e | {"y": e["y"] * (1000 if e["t"] > START + 20 * DAY else 1)}
    )
    assert r2_by_key(events, forecasts(events, **HOURLY)[0], START + 23 * DAY)["k0"] > 0.75


def test_a_number_that_was_still_and_then_moves_breaks_nothing():
    rng = np.random.default_rng(0)
    events = [
        e | {"rain": 0.1 + rng.normal() * (1e-5 if e["t"] < START + 25 * DAY else 10)} for e in panel(HOURS)
    ]
    assert min(r2_by_key(events, forecasts(events, **HOURLY)[0], START + 27 * DAY).values()) > 0.5


def test_the_longest_unseen_keys_go_and_are_counted():
    model = OnlineRegressor(key="k", max_keys=16)
    model.learn_many([{"k": k} for i in range(100) for k in ("busy", f"once {i}")], np.arange(200.0))
    keys = model.report()["keys"]
    assert keys["held"] <= 16 and keys["held"] + keys["evicted"] == 101
    assert model.describe_key("busy")["scored"] == 99 and model.describe_key("once 99")["level"] == 199
    with pytest.raises(InputError, match="holds no key 'once 0'"):
        model.describe_key("once 0")


def test_long_seasons_lower_the_count_of_keys(monkeypatch):
    monkeypatch.setattr(limits, "MAX_KEY_BYTES", 70_000)
    report = forecasts(panel(4, np.ones(30)), **HOURLY)[1].report()
    assert report["keys"]["held"] <= report["keys"]["most"] == 70_000 // report["keys"]["bytes_each"] == 10
    assert any("only 10 keys fit" in warning for warning in report["warnings"])


def test_keys_are_exact_and_may_have_several_fields():
    model = OnlineRegressor(key=["a", "b"])
    parts = [
        ("x", 7),
        ("X", 7),
        ("x", "07"),
        ("x,y", "z"),
        ("x", "y,z"),
        ("x", 2**60),
        ("x", 2**60 + 1),
        ("x", -1.5),
    ]
    model.learn_many([{"a": a, "b": b} for a, b in [*parts, ("x", "7"), ("x", 7.0)]], [*range(8), 0, 0])
    assert [model.describe_key(key)["level"] for key in parts] == list(range(8))
    assert model.report()["keys"]["held"] == 8 and model.describe_key("x,7")["key"] == "x,7"


def test_scores_are_of_what_was_served():
    events = panel(HOURS, (1, 2))
    predictions, engine = forecasts(events, **HOURLY | {"rolling": 500})
    y, report = np.array([event["y"] for event in events]), engine.report()
    assert report["served"]["rmse"] == pytest.approx(np.sqrt(np.mean((y - predictions)[-500:] ** 2)))
    assert report["served"]["scored"] == np.isfinite(predictions).sum() and report["learned"] == len(y)
    week_ago = y[-500 - 2 * 168 : -2 * 168]
    assert report["models"]["naive"]["rmse"] == pytest.approx(np.sqrt(np.mean((y[-500:] - week_ago) ** 2)))
    own = engine.forecaster().describe_key("k1")
    assert own["rmse"] == pytest.approx(np.sqrt(np.nanmean((y - predictions)[1::2] ** 2)))
    assert "beats the naive one, each key's target 7d before" in engine.verdict()


def test_intervals_follow_each_keys_scale():
    events, engine = panel(HOURS, SIZES), forecasts([], **HOURLY | {"interval": 0.8})[1]
    outcome, half = engine.step(block_of(events), None), len(events) // 2
    covered = ((outcome.low <= outcome.y) & (outcome.y <= outcome.high))[half:].reshape(-1, len(SIZES))
    assert covered.mean(axis=0) == pytest.approx(0.8, abs=0.08)


def test_late_labels_enter_the_history_at_their_events_time():
    rng, events = np.random.default_rng(0), panel(HOURS)
    asked = [(i, event | {"id": i, "y": None}) for i, event in enumerate(events)]
    told = [(i + rng.uniform(0, 200), {"id": i, "y": event["y"]}) for i, event in enumerate(events)]
    stream = [event for _, event in sorted(asked + told, key=lambda pair: pair[0])]
    predictions, engine = forecasts(stream, **HOURLY | {"id": "id"})
    assert min(r2_by_key(events, predictions[["t" in event for event in stream]]).values()) > 0.95
    assert (engine.learned, engine.counts["rejected"]) == (len(events), 0)


def test_a_frozen_model_keeps_its_history_up_and_its_weights_still():
    engine, later = forecasts(panel(HOURS), **HOURLY)[1], panel(400, first=HOURS)
    later = [event | {"y": event["y"] * 1.05} for event in later]
    before = engine.describe("sgd")["coef"]
    predictions = engine.step(block_of(later), None, learn=False).y_pred
    assert engine.describe("sgd")["coef"] == before
    assert min(r2_by_key(later, predictions, START + (HOURS + 200) * HOUR).values()) > 0.85


def test_forecasts_are_the_predictions_for_rows_without_features():
    engine = forecasts(panel(HOURS), **HOURLY)[1]
    lines = next(engine.forecaster().forecast(24 * 7, "k1"))
    rows = block_of([{"t": line["time"], "k": "k1"} for line in lines[:24]])
    assert [line["y_pred"] for line in lines[:24]] == engine.export("best").predict(rows).y_pred.tolist()
    assert [line.get("recursive", False) for line in lines] == [False] * 24 + [True] * 144
    expected = 30 * truth(START + (HOURS + np.arange(168)) * HOUR)
    assert np.abs([line["y_pred"] for line in lines] - expected).mean() < 30 * 0.5


def test_predict_one_gives_what_learning_the_event_would():
    events, model = panel(300), OnlineRegressor(time="t", key="k", horizon="3h")
    rows, y = [{name: event[name] for name in "tkx"} for event in events], [event["y"] for event in events]
    expected, found = OnlineRegressor(time="t", key="k", horizon="3h").learn_many(rows, y), []
    for row, target in zip(rows, y, strict=True):
        found.append(model.predict_one(row))
        model.learn_one(row, target)
    assert found == expected.tolist()


def test_among_many_keys_the_window_reaches_back_over_the_seasons():
    events = panel(24 * 20, np.ones(60))
    predictions, engine = forecasts(events, **HOURLY | {"window": 600, "refit_every": 200})
    assert np.median(list(r2_by_key(events, predictions, since=START + 19 * DAY).values())) > 0.93
    assert engine.refitted_at < len(events) / 5
