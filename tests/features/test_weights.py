"""Weights against repeated rows and scikit-learn, in the fits, SGD and the metrics."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, r2_score

from stream_linreg import InputError, OnlineRegressor, exact
from stream_linreg.engine import Engine
from stream_linreg.settings.model import ModelSettings
from tests.support.blocks import block_of, dense_block
from tests.support.panels import HOURLY, panel
from tests.support.streams import learn, linear, messy_events


@pytest.mark.parametrize("fit", [exact.ols, exact.ridge, exact.lasso, exact.elastic_net, exact.batch_gd])
def test_an_integer_weight_is_repeated_rows(fit):
    x, y, _ = linear(200, noise=1)
    x[::7, 1], weights = np.nan, np.random.default_rng(0).integers(5, size=len(y))
    ours, repeated = fit(x, y, sample_weight=weights), fit(x.repeat(weights, 0), y.repeat(weights))
    assert ours.predict(x) == pytest.approx(repeated.predict(x), rel=1e-7)
    for name in {"lambda", "r2", "rss", "sigma", "stderr"} & repeated.report.keys():
        assert ours.report[name] == pytest.approx(repeated.report[name], rel=1e-7), name


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_refit_is_weighted_ridge_and_sgd_comes_near(unit):
    rng = np.random.default_rng(0)
    x, is_heavy = rng.normal(size=(40_000, 2)), rng.random(40_000) < 0.2
    y = np.where(is_heavy, 3, -1) * x[:, 0] + x[:, 1] + is_heavy + rng.normal(size=len(x))
    weights = unit * np.where(is_heavy, 12, 1)
    model = OnlineRegressor(penalty=0.01)
    ours = model.learn_many(x, y, weights)
    scale = np.sqrt(np.average((x - np.average(x, 0, weights)) ** 2, 0, weights))
    oracle = Ridge(alpha=0.01 * weights.sum()).fit(x / scale, y, weights)
    assert model.predict_many(x, serve="refit") == pytest.approx(oracle.predict(x / scale), abs=1e-9)
    assert [*model.coef.values(), model.intercept] == pytest.approx([2, 1, 0.75], abs=0.1)

    served = model.report()["served"]
    assert served["r2_total"] == pytest.approx(r2_score(y[1:], ours[1:], sample_weight=weights[1:]))
    recent = {"y_true": y[-1000:], "y_pred": ours[-1000:], "sample_weight": weights[-1000:]}
    assert (served["r2"], served["mae"]) == pytest.approx((r2_score(**recent), mean_absolute_error(**recent)))
    assert served["scored"] == len(y) - 1


@pytest.mark.parametrize("model", ["ridge", "lasso"])
def test_one_vast_weight_breaks_no_fit_and_does_not_silence_sgd(model):
    x, y, slopes = linear(6_000)
    learner = OnlineRegressor(model=model, window=1_000)
    learner.learn_many(
        x, np.where(np.arange(len(y)) < 1_000, -y, y), np.where(np.arange(len(y)) == 500, 1e30, 1)
    )
    for serve in ("sgd", "refit"):
        assert list(learner.describe(serve)["coef"].values()) == pytest.approx(slopes, abs=0.05)


def test_local_regression_weighs_the_windows_rows():
    x, y, _ = linear(300, features=2, noise=1)
    (block := dense_block(x, y)).weights = weights = np.random.default_rng(0).integers(4, size=len(y)) * 1.0
    (engine := Engine(ModelSettings())).step(block)
    (predictor := engine.export("best")).near(engine.window(), 0.5)
    repeated = exact.local_regression(x.repeat(weights.astype(int), 0), y.repeat(weights.astype(int)), x, 0.5)
    assert predictor.predict(block).y_pred == pytest.approx(repeated)


def test_a_category_learns_its_weighted_mean():
    rng = np.random.default_rng(0)
    drawn = zip(rng.integers(2, size=40_000), rng.random(40_000) < 0.5, strict=True)
    events = [{"c": f"c{c}", "w": 1 + 8 * heavy, "y": 10.0 * c * heavy} for c, heavy in drawn]
    engine, _ = learn(events, weight="w")
    assert engine.predict(block_of([{"c": "c0"}, {"c": "c1"}])).y_pred == pytest.approx([0, 9], abs=0.5)
    assert engine.report()["fields"]["w"].startswith("weight")


def test_a_weight_of_0_teaches_nothing():
    events = messy_events(1_500)
    junk = {"a": 1e6, "city": "nowhere", "new": 1.0, "y": -1e9, "w": 0}
    clean, mixed = (
        learn(each, weight="w")[0].report() for each in (events, [e for one in events for e in (junk, one)])
    )
    assert mixed["models"] == clean["models"] and mixed["passed_over"] == 1_500


def test_a_weight_of_0_stays_out_of_a_keys_history():
    events = [event | {"w": float(i % 11 > 0)} for i, event in enumerate(panel(300))]
    changed = [event | {"y": event["y"] if event["w"] else 1e9} for event in events]
    before, after = (learn(each, **HOURLY, weight="w")[1] for each in (events, changed))
    assert before.tobytes() == after.tobytes()


@pytest.mark.parametrize("order", ["event's", "label's", "early label's"])
def test_a_late_label_has_its_own_weight_or_else_its_events(order):
    records = []
    for i, (a, y, w) in enumerate(np.random.default_rng(0).integers(4, size=(300, 3)).tolist()):
        pair = [{"id": i, "a": a, "w": w if order == "event's" else 9}, {"id": i, "y": y}]
        pair[1] |= {} if order == "event's" else {"w": w}
        records.append((pair[::-1] if order == "early label's" else pair, {"a": a, "y": y, "w": w}))
    joined, plain = (
        learn([r for pair, _ in records for r in pair], id="id", weight="w")[0],
        learn([r for _, r in records], weight="w")[0],
    )
    assert joined.describe("sgd")["coef"] == plain.describe("sgd")["coef"]


def test_a_negative_or_non_numeric_weight_is_rejected():
    events = [{"a": 1.0, "y": 1, "w": w} for w in (2, -1, "heavy", np.inf, None)]
    engine = Engine(ModelSettings(weight="w"))
    rejects = engine.step(block_of(events)).rejects
    assert list(rejects) == [1, 2, 3] and "heavy" in rejects[2] and engine.learned == 2
    model = OnlineRegressor()
    for weights in ([1, -1], [1, np.nan], [1, "a"], [1]):
        with pytest.raises(InputError, match="weight"):
            model.learn_many([[1], [2]], [1, 2], weights)
    assert model.report()["events"] == 0


def test_a_misspelt_weight_is_warned_of():
    assert any(
        "--weight" in warning for warning in learn(messy_events(50), weight="wieght")[0].report()["warnings"]
    )
