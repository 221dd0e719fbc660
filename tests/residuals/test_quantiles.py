"""Quantiles against scikit-learn's, and their coverage under scale, drift and delay."""

import numpy as np
import pytest
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss

from stream_linreg import OnlineRegressor, SettingsError
from stream_linreg.engine import Engine
from stream_linreg.settings.model import ModelSettings
from tests.engine.test_invariant import resumed
from tests.support.blocks import block_of, dense_block
from tests.support.panels import HOURLY, panel
from tests.support.streams import messy_events

TAILS = {"quantiles": ("0.1", "0.9")}
NOISES = {
    "constant": lambda rng, x: rng.normal(size=len(x)),
    "growing with a feature": lambda rng, x: (0.2 + x[:, 0]) * rng.normal(size=len(x)),
    "skewed": lambda rng, x: (0.2 + x[:, 1]) * rng.exponential(size=len(x)),
    "heavy": lambda rng, x: (0.2 + x[:, 0]) * rng.standard_t(3, len(x)),
}


def stream(noise, size, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 3, (size, 3))
    return x, x @ [2, -1, 0.5] - 1 + NOISES[noise](rng, x)


def step(block, serve="sgd", **settings):
    engine = Engine(ModelSettings(**TAILS | settings))
    return engine, engine.step(block, serve)


@pytest.mark.parametrize("noise", NOISES)
def test_on_a_steady_stream_they_are_as_good_as_a_quantile_regression(noise):
    x, y = stream(noise, 30_000)
    _, outcome = step(dense_block(x, y))
    for name, ours in outcome.quantiles.items():
        oracle = QuantileRegressor(quantile=float(name), alpha=0).fit(x[:2_000], y[:2_000]).predict(x)
        ours, theirs = (mean_pinball_loss(y[10_000:], q[10_000:], alpha=float(name)) for q in (ours, oracle))
        assert ours < 1.02 * theirs


@pytest.mark.parametrize("how", ["category", "prediction", "key"])
def test_small_and_large_stores_are_covered_alike(how):
    rng = np.random.default_rng(0)
    count = 1_500 if how == "prediction" else 40  # most of so many have no column
    sizes, stores = np.exp(rng.normal(3, 1.5, count)), rng.integers(count, size=60_000)
    y = sizes[stores] * rng.normal(size=len(stores)) / 5 + (0 if how == "category" else sizes[stores])
    events = [{"store": f"s{store}", "y": value} for store, value in zip(stores, y, strict=True)]
    _, outcome = step(block_of(events), interval=0.8, key=("store",) * (how == "key"))
    inside = ((outcome.low <= y) & (y <= outcome.high))[30_000:]
    quarter = np.searchsorted(np.quantile(sizes, [0.25, 0.75]), sizes[stores[30_000:]])
    assert [inside[quarter == k].mean() for k in (0, 2)] == pytest.approx([0.8, 0.8], abs=0.04)


@pytest.mark.parametrize("delay", [0, 500])
def test_they_stay_calibrated_when_the_noise_and_the_slopes_drift(delay):
    rng, time = np.random.default_rng(0), np.arange(60_000)
    x = rng.normal(size=(len(time), 2))
    noise = np.where(time < 20_000, rng.normal(size=len(time)), 8 * rng.exponential(size=len(time)))
    y = x[:, 0] * 5 * np.sin(time / 3_000) + noise / np.where(time < 40_000, 1, 30)
    _, outcome = step(dense_block(x, y), label_delay=delay)
    for first in (10_000, 30_000, 50_000):
        covered = [(y <= q)[first : first + 10_000].mean() for q in outcome.quantiles.values()]
        assert covered == pytest.approx([0.1, 0.9], abs=0.025)


def test_a_late_batch_of_misses_does_not_run_away_with_a_quantile():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30_000, 1)), rng.normal(size=30_000)
    y[15_000:18_000] += 3 * (rng.random(3_000) < 0.9)
    _, outcome = step(dense_block(x, y), label_delay=3_000, alpha=1e-9)
    assert outcome.quantiles["0.9"][10_000:].max() < 12


def test_they_never_cross_nor_go_below_0_until_a_target_has():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5_000, 1))
    y, levels = rng.poisson(np.exp(x[:, 0])).astype(float), ("0.05", "0.49", "0.5", "0.51", "0.95")
    engine, outcome = step(dense_block(x, y), quantiles=levels)
    found = np.array(list(outcome.quantiles.values()))[:, 20:]
    assert (np.diff(found, axis=0) >= 0).all() and found.min() == 0
    assert engine.step(dense_block(x[:500], y[:500] - 1)).quantiles["0.05"].min() < 0


@pytest.mark.parametrize("serve", ["sgd", "refit"])
@pytest.mark.parametrize("settings", [{}, {"log_target": True}, {"loss": "poisson"}], ids=str)
def test_the_report_is_of_what_went_out_and_a_saved_model_gives_the_same(serve, settings):
    x, y = stream("skewed", 3_000)
    y, weights = y + 5, np.random.default_rng(0).integers(4, size=len(y)).astype(float)
    (block := dense_block(x, y)).weights = weights
    engine, outcome = step(block, serve, **settings)
    for name, q in outcome.quantiles.items():
        scored = q == q
        pinball = mean_pinball_loss(y[scored], q[scored], sample_weight=weights[scored], alpha=float(name))
        coverage = np.average((y <= q)[scored], weights=weights[scored])
        assert engine.report()["served"]["quantiles"][name] == pytest.approx(
            {"coverage": coverage, "pinball": pinball}
        )
    asked = dense_block(x[:50], np.full(50, np.nan))
    saved, live = resumed(engine).export(serve).predict(asked), engine.step(asked, serve)
    assert saved.quantiles["0.9"] == pytest.approx(live.quantiles["0.9"], rel=1e-9)


def described_quantiles(spread, event, centre):
    """As `Residuals.describe` says to work them out."""

    def z(number, x):
        return np.clip((x - number["mean"]) / number["deviation"], -3, 3)

    def part(number, x):
        if x is None:
            return number["missing"]
        return number["slope"] * z(number, x) + number["bend"] * (abs(z(number, x)) - np.sqrt(2 / np.pi))

    size = np.log(abs(centre) + spread["error"] / 10)
    shape = part(spread["size"], size) + spread["present"][f"city={event['city']}"]
    shape += sum(part(number, event[name]) for name, number in spread["numbers"].items())
    multiples = [a + b * z(spread["size"], size) for a, b in spread["multiples"].values()]
    return np.fmax(centre + spread["error"] * np.exp(shape) * np.array(multiples), spread["floor"] or -np.inf)


def test_a_saved_model_describes_all_that_its_quantiles_rest_on():
    events = [event for event in messy_events(2_000) if event["b"] != "ERR" and abs(event["a"]) < 9]
    saved = step(block_of(events), features=("a", "b", "city"))[0].export("refit")
    outcome, spread = saved.predict(block_of(events)), saved.describe_quantiles()
    expected = [described_quantiles(spread, *pair) for pair in zip(events, outcome.y_pred, strict=True)]
    assert pytest.approx(np.array(expected)) == np.array(list(outcome.quantiles.values())).T


def test_a_saved_forecast_gives_the_streams_quantiles():
    events = panel(400)
    engine, _ = step(block_of(events[:-3]), **HOURLY)
    asked = block_of([events[-3] | {"y": None}])
    saved, live = engine.export("best").predict(asked), engine.predict(asked)
    assert saved.quantiles["0.1"] == pytest.approx(live.quantiles["0.1"], rel=1e-9)
    first = next(engine.forecaster().forecast(1))[0]
    assert first["q"]["0.1"] < first["y_pred"] < first["q"]["0.9"]


def test_a_new_level_is_null_until_it_is_learned_and_the_others_go_on():
    x, y = stream("constant", 3_000)
    engine, _ = step(dense_block(x[:2_000], y[:2_000]), label_delay=20)
    before = engine.predict(dense_block(x[:1], y[:1])).quantiles
    engine = resumed(engine, quantiles=("0.5", "0.9"))
    after = engine.predict(dense_block(x[:1], y[:1])).quantiles
    assert np.isnan(after["0.5"]) and after["0.9"] == before["0.9"]
    median = engine.step(dense_block(x[2_000:], y[2_000:])).quantiles["0.5"]
    assert (y[2_000:] <= median)[100:].mean() == pytest.approx(0.5, abs=0.04)


def test_the_library_gives_the_same_one_event_at_a_time():
    x, y = stream("skewed", 1_200)
    one, many = (OnlineRegressor(quantiles=[0.9], interval=0.8, window=300) for _ in range(2))
    many.learn_many(x, y)
    for row, target in zip(x, y, strict=True):
        one.learn_one(row, target)
        if target > 9:
            one.predict_quantiles(x[:3])
    assert (one.predict_quantiles(x)[0.9] == many.predict_interval(x)[1]).all()
    with pytest.raises(SettingsError, match="quantiles="):
        OnlineRegressor().predict_quantiles(x)


@pytest.mark.parametrize("levels", [[90], [0], ["p90"], [float("nan")], np.linspace(0.1, 0.9, 100)])
def test_unusable_levels_are_refused(levels):
    with pytest.raises(SettingsError, match="--quantiles takes"):
        OnlineRegressor(quantiles=levels)
