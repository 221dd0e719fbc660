"""Scored lines, quantiles, reasons, weights and counts through the commands."""

import json
from pathlib import Path

import numpy as np
import pytest

from stream_linreg import exact
from tests.support.cli import cli, read_lines


def test_a_late_label_gets_a_scored_line_with_its_events_prediction_and_key():
    rng, records = np.random.default_rng(0), []
    for i in range(600):
        records.append({"id": f"e{i}", "shop": f'"s{i % 3}', "a": (a := rng.normal()), "w": 2})
        records.append({"id": f"e{i}", "y": a + i % 3 + rng.normal() / 9 + 50 * (i == 500)})
    flags = "--id id --key shop --weight w --alert 9 --quantiles 0.1,0.90 --explain --json"
    report = cli(
        "run",
        *flags.split(),
        "--predictions=p",
        "--scored=s",
        input="".join(json.dumps(record) + "\n" for record in records),
    ).report
    predicted, scored = read_lines("p"), read_lines("s")
    assert list(scored[-1]) == ["at", "id", "key", "y", "y_pred", "residual", "z", "alert"]
    assert list(predicted[-1]["q"]) == ["0.1", "0.9"] and "a" in predicted[-1]["parts"]
    for event, line in zip(predicted, scored, strict=True):
        assert (line["at"], line["id"], line["key"]) == (event["at"] + 1, event["id"], event["key"])
        assert line["y_pred"] == event["y_pred"]
    assert scored[-1]["residual"] == scored[-1]["y"] - scored[-1]["y_pred"]
    assert [line["id"] for line in scored if line["alert"]] == ["e500"]
    assert report["alerts"]["recent"][0] == {"event": 1_002} | {
        k: scored[500][k] for k in ("key", "y", "y_pred", "z")
    }


def test_a_weighted_fit_of_counts_is_saved_and_served():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=500), rng.integers(4, size=500)
    y = rng.poisson(np.exp(x))
    rows = "".join(f"{a},{w},{b}\n" for a, w, b in zip(x.tolist(), weights, y, strict=True))
    Path("in.csv").write_text(f"x,W,y\n{rows}0.5,-2,1\n")
    flags = "--loss poisson --weight w --lambda 0 --state s --json"
    report, oracle = (
        cli("fit", "in.csv", *flags.split()).report,
        exact.poisson(x.repeat(weights)[:, None], y.repeat(weights), 0),
    )
    assert report["coef"] == pytest.approx({"x": oracle.coef[0]}) and report["rejected"] == 1
    assert report["deviance"] == pytest.approx(oracle.report["deviance"])
    (line,) = cli("predict", "--state", "s", "--explain", input='{"x": 1}\n').lines
    assert line["y_pred"] == pytest.approx(oracle.predict([[1]])[0])
    assert line["base"] + line["parts"]["x"] == pytest.approx(np.log(line["y_pred"]))
