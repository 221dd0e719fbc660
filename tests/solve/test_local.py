import numpy as np
import pytest
import statsmodels.api as sm

from stream_linreg.exact import local_regression
from stream_linreg.solve.local import LocalModel
from tests.support.tables import mixed_table, standardised, to_columns, to_rows


def weighted_fits(z, y, queries, bandwidth):
    for query in queries:
        distances = ((z - query) ** 2).sum(axis=1)
        weights = np.exp((distances.min() - distances) / (2 * bandwidth**2))
        yield sm.WLS(y, np.column_stack((np.ones(len(y)), z - query)), weights).fit().params[0]


@pytest.mark.parametrize(("width", "bandwidth"), [(1, 0.01), (1, 0.5), (3, 0.15), (3, 1), (8, 0.6), (70, 3)])
def test_equals_weighted_least_squares(width, bandwidth):
    rng = np.random.default_rng(width)
    x, queries = rng.normal(1e3, 5, (1500, width)), rng.normal(1e3, 3, (12, width))
    y = np.sin(x[:, 0] / 3) + rng.normal(0, 0.1, len(x))
    z, asked = ((table - x.mean(axis=0)) / x.std(axis=0) for table in (x, queries))
    expected = list(weighted_fits(z, y, asked, bandwidth))
    np.testing.assert_allclose(local_regression(x, y, queries, bandwidth), expected, atol=1e-7)


@pytest.mark.filterwarnings("ignore:The design matrix is rank")
def test_categories_gaps_and_copies():
    x, y, numeric = mixed_table(0)
    rows, z = to_rows(x, y, numeric), standardised(x)
    ours = LocalModel(rows, to_columns(numeric), 2.0).predict(rows.cut(290, 310))
    np.testing.assert_allclose(ours, list(weighted_fits(z, y, z[290:310], 2.0)), atol=1e-6)


@pytest.mark.parametrize("bandwidth", [1e-90, 1e-3, 0.3, 1e90, "auto"])
def test_far_queries_follow_the_line(bandwidth):
    x = np.random.default_rng(1).random((300, 1))
    far = np.array([[-1e3], [100], [1e12], [1e90]])
    np.testing.assert_allclose(local_regression(x, 3 * x[:, 0] + 1, far, bandwidth), 3 * far[:, 0] + 1, 1e-6)


@pytest.mark.parametrize("rows", [1, 2, 3, 5])
@pytest.mark.parametrize("width", [0, 2])
def test_a_few_rows_are_enough(rows, width):
    x = np.random.default_rng(2).random((rows, width))
    assert local_regression(x, np.full(rows, 4.0), np.ones((1, width))) == pytest.approx([4.0])


@pytest.mark.parametrize(("bend", "most"), [(1.0, 0.06), (0.0, 0.03)])
def test_the_automatic_bandwidth_suits_the_curve(bend, most):
    rng = np.random.default_rng(3)
    x, queries = rng.uniform(0, 20, (3000, 1)), rng.uniform(0, 20, (300, 1))
    y = x[:, 0] + bend * np.sin(2 * x[:, 0]) + rng.normal(0, 0.2, len(x))
    errors = local_regression(x, y, queries) - queries[:, 0] - bend * np.sin(2 * queries[:, 0])
    assert np.sqrt(np.mean(errors**2)) < most
