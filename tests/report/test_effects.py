"""Terms are ranked by what they do to predictions, whatever their units."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from tests.support.cli import cli


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """`income` has the smallest coefficient and the greatest effect. One event has a wild `x0`."""
    rng, state = np.random.default_rng(0), tmp_path_factory.mktemp("effects")
    table = pd.DataFrame({f"x{j}": rng.normal(size=1000) for j in range(12)})
    table["income"], table["city"] = (
        rng.normal(1e9, 2e4, 1000),
        rng.choice(["oslo", "lima"], 1000, p=[0.1, 0.9]),
    )
    table["y"] = table.filter(like="x").sum(axis=1) + (table["income"] - 1e9) / 1000
    table.loc[::4, "x1"] = np.nan
    wild = json.dumps(table.iloc[1].to_dict() | {"x0": 1e9})
    lines = table.to_json(orient="records", lines=True).splitlines()
    cli("run", "--state", state, input="\n".join([*lines[:500], wild, *lines[500:]]))
    return table, state


def test_deviations_are_those_of_pandas_without_the_wild_event(learned):
    table, state = learned
    terms = pd.get_dummies(table.drop(columns="y"), prefix_sep="=", dtype=float)
    terms["x1:missing"] = terms["x1"].isna()
    expected = terms.fillna(terms.mean()).std(ddof=0).to_dict()
    assert cli("inspect", "--state", state, "--json").report["deviation"] == pytest.approx(expected, rel=0.02)


def test_inspect_lists_the_greatest_effect_first(learned):
    assert re.search(r"intercept.*\n\s*income ", cli("inspect", "--state", learned[1]).stdout)
