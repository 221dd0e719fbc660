"""The model that answers requests changes only on clear evidence."""

import pytest

from stream_linreg.serve.choice import choose


@pytest.mark.parametrize(
    ("current", "sgd", "ridge", "best", "chosen"),
    [
        (None, 0.901, 0.9, "sgd", "sgd"),
        ("refit", 0.901, 0.9, "sgd", "refit"),
        ("sgd", 0.9, 0.901, "ridge", "sgd"),
        ("refit", 0.991, 0.99, "sgd", "sgd"),  # the same gap in R² is here a tenth of the error
        ("sgd", -3.0, -2.0, "ridge", "refit"),
        ("sgd", None, None, "ridge", "refit"),
    ],
)
def test_the_answering_model_stays_while_the_two_are_level(current, sgd, ridge, best, chosen):
    report = {"best": best, "models": {"sgd": {"r2_frozen": sgd}, "ridge": {"r2_frozen": ridge}}}
    assert choose(current, report, "ridge") == chosen
