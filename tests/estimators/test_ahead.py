import numpy as np
import pytest

from stream_linreg import OnlineRegressor
from stream_linreg.errors import SettingsError
from stream_linreg.estimators.process import ahead
from tests.support.streams import linear


def test_refits_on_a_second_thread_change_no_bit():
    x, y, _ = linear(150_000, 8)
    whole, pieces = OnlineRegressor(), OnlineRegressor()
    expected = [
        pieces.learn_many(x[i : i + 5_000], y[i : i + 5_000], serve="refit") for i in range(0, len(y), 5_000)
    ]
    assert (whole.learn_many(x, y, serve="refit") == np.concatenate(expected)).all()
    assert whole.report() == pieces.report()


def test_an_error_on_the_second_thread_comes_after_the_items_before_it():
    def items():
        yield 1
        raise SettingsError("no")

    found = []
    with pytest.raises(SettingsError):
        found.extend(ahead(items()))
    assert found == [1]
