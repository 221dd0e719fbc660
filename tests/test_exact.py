import doctest

import numpy as np
import pytest

from stream_linreg import exact
from stream_linreg.errors import InputError, SettingsError

FITS = [exact.ols, exact.ridge, exact.lasso, exact.elastic_net, exact.batch_gd]


def test_docstring_examples_run():
    outcome = doctest.testmod(exact)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("fit", FITS)
def test_fits_find_the_line_and_leave_inputs_alone(fit):
    x = np.asfortranarray(np.random.default_rng(0).normal(size=(80, 3)))
    y = x @ [3, -2, 0] + 5
    x.flags.writeable = y.flags.writeable = False
    found = fit(x, y)
    np.testing.assert_allclose([found.intercept, *found.coef], [5, 3, -2, 0], atol=1e-4)
    assert found.predict([[1, np.nan, 0]]) == pytest.approx([8 - 2 * x[:, 1].mean()], abs=1e-4)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("shape", [(1, 0), (5, 0), (1, 3), (2, 3), (9, 3)])
def test_a_constant_target_has_no_r2(fit, shape):
    found = fit(np.random.default_rng(1).normal(size=shape), np.full(shape[0], 0.1))
    assert (found.r2, found.intercept, found.coef.any()) == (None, 0.1, False)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([1, 2], [1, 2], r"shape \(rows, features\)"),
        ([[1], [2]], [[1], [2]], r"shape \(rows,\)"),
        ([[1], [2]], [1], "2 rows and y has 1"),
        (np.zeros((0, 2)), [], "at least 1"),
        ([[1], [np.inf]], [1, 2], r"X\[1, 0\] is inf"),
        ([[1], [2]], [1, np.nan], r"y\[1\] is NaN"),
        ([["a"], [2]], [1, 2], "real numbers"),
        ([[1j], [2]], [1, 2], "real numbers"),
        ([[1, 2], [2]], [1, 2], "real numbers"),
    ],
)
def test_unusable_arrays_are_refused(x, y, message):
    with pytest.raises(InputError, match=message):
        exact.ridge(x, y)


def test_unusable_settings_and_queries_are_refused():
    x, y = [[1], [2]], [1, 2]
    with pytest.raises(SettingsError, match="penalty cannot be -1"):
        exact.lasso(x, y, -1)
    with pytest.raises(SettingsError, match="bandwidth cannot be 0"):
        exact.local_regression(x, y, x, 0)
    with pytest.raises(InputError, match="2 columns"):
        exact.ridge(x, y, np.float32(1)).predict([[1, 2]])
