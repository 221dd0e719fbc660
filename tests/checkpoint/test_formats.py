"""A checkpoint of each format opens whole. Each folder in formats/ was written once, and is never rewritten.

`python -m tests.checkpoint.test_formats` adds the folder for a new format.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from stream_linreg.checkpoint.format import VERSION
from tests.support.cli import cli
from tests.support.streams import late_labels, messy_events

FORMATS = Path(__file__).parent / "formats"
FLAGS = [
    "--id",
    "id",
    "--label-wait",
    "1e12",
    "--rolling",
    "50",
    "--window",
    "300",
    "--interval",
    "0.9",
    "--baseline",
    "river",
    "--features",
    "a,b,city,late",
]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def numbers(value, path=""):
    if isinstance(value, dict):
        return {k: v for key, inner in value.items() for k, v in numbers(inner, f"{path}/{key}").items()}
    return {path: value} if isinstance(value, int | float) else {}


def observe(state, following):
    """The saved figures and predictions, and the counts once the stream has gone on."""
    saved = cli("inspect", "--state", state, "--json").report
    predictions = cli("predict", "--state", state, input=following).lines
    later = cli("run", "--state", state, input=following).report
    return {
        "saved": {key: saved[key] for key in ("events", "learned", "y_mean", "labels", "models")},
        "predictions": {str(line["at"]): line["y_pred"] for line in predictions},
        "later": {key: later[key] for key in ("events", "learned", "y_mean", "labels")},
    }


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_each_format_opens_whole(version, tmp_path):
    folder = FORMATS / str(version)
    shutil.copytree(folder / "state", tmp_path / "state")
    expected = numbers(json.loads((folder / "expected.json").read_text()))
    found = numbers(observe(tmp_path / "state", (folder / "following.jsonl").read_text()))
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-9, abs=1e-12)


if __name__ == "__main__":
    folder, scratch = FORMATS / str(VERSION), FORMATS / "scratch"
    folder.mkdir(parents=True)
    records = late_labels([e for e in messy_events(700) if abs(e["a"]) < 9], np.random.default_rng(0), 30)
    cli("run", "--state", folder / "state", *FLAGS, "--rejects", "-", input=lines(records[:-60]))
    (folder / "following.jsonl").write_text(lines(records[-60:]))
    shutil.copytree(folder / "state", scratch)
    (folder / "expected.json").write_text(json.dumps(observe(scratch, lines(records[-60:])), indent=1) + "\n")
    shutil.rmtree(scratch)
