"""--loss poisson against scikit-learn's PoissonRegressor, in the exact fit, the refit and SGD."""

import numpy as np
import pytest
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance

from stream_linreg import InputError, OnlineRegressor, SettingsError, exact
from tests.support.panels import HOURLY, forecasts, panel

SLOPES = np.array([0.5, -0.03, 0.0])


def counts(size, level, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(size, 3)) * [1, 10, 1e3]
    return x + 50, rng.poisson(level * np.exp(x @ SLOPES)).astype(float)


def oracle(x, y, penalty, weights=None):
    """The predictions for the same rows. Our penalty is on standardised features."""
    z = x - np.average(x, 0, weights)
    z /= np.sqrt(np.average(z**2, 0, weights))
    fitted = PoissonRegressor(alpha=penalty, solver="newton-cholesky", tol=1e-10 * y.mean()).fit(
        z, y, weights
    )
    return fitted.predict(z)


@pytest.mark.parametrize("level", [0.02, 3, 1e6])
@pytest.mark.parametrize("penalty", [0, 0.1])
def test_the_exact_fit_and_the_refit_are_scikit_learns(level, penalty):
    x, y = counts(3_210, level)
    weights = np.random.default_rng(0).uniform(0.1, 5, len(y))
    expected = oracle(x, y, penalty, weights)
    fit = exact.poisson(x, y, penalty, sample_weight=weights)
    assert fit.predict(x) == pytest.approx(expected, rel=1e-7)
    assert fit.report["deviance"] == pytest.approx(mean_poisson_deviance(y, expected, sample_weight=weights))
    model = OnlineRegressor(loss="poisson", penalty=penalty)
    model.learn_many(x, y, weights)
    assert model.predict_many(x, serve="refit") == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("serve", ["sgd", "refit"])
@pytest.mark.parametrize("level", [0.02, 3, 1e6])
def test_a_stream_comes_near_the_fit_in_hindsight(level, serve):
    x, y = counts(100_000, level)
    model = OnlineRegressor(loss="poisson")
    ours, theirs = model.learn_many(x, y, serve=serve), oracle(x, y, 0)
    deviances = [mean_poisson_deviance(y[50_000:], each[50_000:]) for each in (ours, theirs)]
    assert deviances[0] < 1.01 * deviances[1]
    assert ours[50_000:].mean() == pytest.approx(theirs[50_000:].mean(), rel=0.05)
    assert model.report()["served"]["deviance"] == pytest.approx(
        mean_poisson_deviance(y[-1000:], ours[-1000:])
    )


def test_categories_multiply_the_count():
    rng = np.random.default_rng(0)
    shops, x = rng.integers(500, size=60_000), rng.normal(size=60_000)
    mean = np.exp(rng.normal(0, 1.5, 500)[shops] + x / 2)
    y, events = (
        rng.poisson(mean),
        [{"shop": f"s{shop}", "x": each} for shop, each in zip(shops, x, strict=True)],
    )
    ours = OnlineRegressor(loss="poisson").learn_many(events, y)
    assert mean_poisson_deviance(y[30_000:], ours[30_000:]) < 1.1 * mean_poisson_deviance(
        y[30_000:], mean[30_000:]
    )


@pytest.mark.parametrize("fault", ["vast count", "vast feature", "long silence", "thousandfold fall"])
def test_no_step_overflows_and_the_model_comes_back(fault):
    x, y = counts(12_000, 3)
    if fault == "vast count":
        y[[0, 3_000]] = 1e99
    elif fault == "vast feature":
        x[[5, 3_000], 0] = 1e90
    else:
        y[:4_000] *= 1_000 * (fault == "thousandfold fall")
    model = OnlineRegressor(loss="poisson")
    ours = model.learn_many(x, y)
    assert np.isfinite(ours).all() and ours.min() >= 0
    assert mean_poisson_deviance(y[-2_000:], ours[-2_000:]) < 1.3
    assert np.isfinite(model.predict_many(x, serve="refit")).all()


def test_a_forecast_of_counts_learns_zeros_and_is_never_negative():
    rng = np.random.default_rng(0)
    events = [e | {"y": rng.poisson(max(e["y"] - 10, 0.05))} for e in panel(900, sizes=(1, 1, 1), noise=0)]
    ours, engine = forecasts(events, **HOURLY, loss="poisson")
    assert np.nanmin(ours) >= 0 and np.nanmin(forecasts(events, **HOURLY)[0]) < 0
    assert ours[1_500:].mean() == pytest.approx(np.mean([e["y"] for e in events[1_500:]]), rel=0.1)
    assert engine.report()["served"]["deviance"] < 1.5


def test_what_is_no_count_is_refused():
    model = OnlineRegressor(loss="poisson")
    with pytest.raises(InputError, match="0 or more"):
        model.learn_one({"a": 1}, -1)
    with pytest.raises(InputError, match="negative"):
        exact.poisson([[1], [2]], [1, -1])
    with pytest.raises(SettingsError, match="log link"):
        model.replace(loss="squared")
    assert exact.poisson([[1], [2], [3]], [0, 0, 0]).predict([[2]]) < 1e-9
