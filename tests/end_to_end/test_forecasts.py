"""Time and keys through the commands, HTTP and the library."""

import random

import pytest

from stream_linreg import OnlineRegressor
from tests.serve.test_watching import samples
from tests.support.cli import cli, finish, newest_checkpoint, read_lines, wait_until
from tests.support.panels import HOUR, START, iso, panel
from tests.support.saved_formats import lines
from tests.support.serving import server

FLAGS = ("--time", "t", "--key", "k", "--horizon", "1d")


def with_iso(events):
    return [event | {"t": iso(event["t"])} for event in events]


def test_every_interface_gives_the_same_forecasts(tmp_path):
    events, future = with_iso(panel(400)), with_iso(panel(2, first=400))
    table = "T,K,x,y\n" + "".join(f"{e['t']},{e['k']},{e['x']},{e['y']}\n" for e in events)
    ran = cli("run", *FLAGS, "--state", tmp_path, "--predictions", "-", input=table).lines
    model, rows = OnlineRegressor(time="t", key="k", horizon="1d"), [{n: e[n] for n in "tkx"} for e in events]
    assert model.learn_many(rows, [e["y"] for e in events]).tolist() == [line["y_pred"] or 0 for line in ran]
    assert [line["key"] for line in ran] == [event["k"] for event in events]
    assert [line["y_pred"] is None for line in ran] == [True] * 72 + [False] * (len(ran) - 72)

    forecasts = cli("forecast", "--state", tmp_path).lines
    assert forecasts == model.forecast() and len(forecasts) == 3 * 24
    assert forecasts[0] == {"key": "k0", "time": iso(START + 400 * HOUR), "y_pred": pytest.approx(7.4, abs=1)}
    predicted = cli("predict", "--state", tmp_path, input=lines(future)).lines
    own = cli("inspect", "--state", tmp_path, "--key", "k1", "--json").report
    assert own == model.describe_key("k1") and own["coef"]["x"] == pytest.approx(30, rel=0.25)
    with server("--state", tmp_path) as served:
        assert served.get("/forecast").json() == forecasts
        assert served.get("/model", params={"key": "k1"}).json() == own
        assert served.post("/predict", json=future).json() == [
            line | {"model": "forecast"} for line in predicted
        ]
        assert samples(served)[("keys",)] == 3
        refusals = ("key=nobody", "steps=x", "steps=0", "steps=50000")
        assert [served.get(f"/forecast?{query}").status_code for query in refusals] == [404, 400, 400, 400]
        assert "'t' is missing" in served.post("/predict", json={"k": "k0", "x": 1}).json()["error"]

    beyond = cli("forecast", "--state", tmp_path, "--key", "k2", "--steps", 25)
    assert "recursive" in beyond.stderr and beyond.lines[24]["recursive"]
    assert "such as 'k0'" in cli("forecast", "--state", tmp_path, "--key", "nobody", status=1).stderr
    assert "inside their horizon" in cli("predict", "--state", tmp_path, input=lines(events[:3])).stderr
    shown = (
        cli("inspect", "--state", tmp_path).stdout + cli("inspect", "--state", tmp_path, "--key", "k1").stdout
    )
    assert all(part in shown for part in ("3 keys", "naive", "worst keys", "seasons 1d and 7d", "lag(y, 7d)"))


def test_kills_change_no_bit(tmp_path, spawn):
    (path := tmp_path / "events.jsonl").write_text(lines(panel(500, range(1, 400))))
    flags, rng = (path, *FLAGS, "--max-keys", 390, "--checkpoint-every", "1ms"), random.Random(0)
    outputs = {name: ("--state", tmp_path / name, "--predictions", tmp_path / f"{name}.out") for name in "ab"}
    expected, saved = cli("run", *flags, *outputs["a"]).report, []
    for _ in range(3):
        process = spawn("run", *flags, *outputs["b"])
        wait_until(lambda: (now := newest_checkpoint(tmp_path / "b")) and now.events > max(saved, default=0))
        for _ in range(rng.randrange(20)):
            newest_checkpoint(tmp_path / "b")
        process.kill()
        finish(process, status=None)
        saved.append(newest_checkpoint(tmp_path / "b").events)
        if saved[-1] == expected["events"]:
            break
    found = cli("run", *flags, *outputs["b"]).report
    assert saved[0] < expected["events"] and expected["keys"]["evicted"]
    assert (found["models"], found["keys"]) == (expected["models"], expected["keys"])
    assert (tmp_path / "a.out").read_bytes() == (tmp_path / "b.out").read_bytes()


def test_bad_times_and_keys_are_rejected_with_their_reasons(tmp_path):
    good = {"t": "2024-01-01", "k": "a", "y": 1}
    bad = [good | {"t": None}, good | {"t": "soon"}, good | {"k": None}, good | {"k": "x" * 2000}]
    assert cli("run", *FLAGS, "--rejects", tmp_path / "r", input=lines([good, *bad])).report["learned"] == 1
    reasons = [line["reason"] for line in read_lines(tmp_path / "r")]
    for reason, part in zip(
        reasons, ("'t' is missing", "'soon' cannot be read", "'k' is missing", "1,000 bytes"), strict=True
    ):
        assert part in reason


def test_dates_that_could_be_either_stop_the_run_and_lose_nothing(tmp_path):
    (path := tmp_path / "a.csv").write_text("t,y\n01/02/2024,1\n01/03/2024,2\n")
    run = ("run", path, "--time", "t", "--state", tmp_path / "m")
    assert "--time-format" in cli(*run, status=1).stderr
    assert cli(*run, "--time-format", "%d/%m/%Y").report["learned"] == 2
    assert cli("forecast", "--state", tmp_path / "m").report["time"] == "2024-04-01"


@pytest.mark.parametrize("time", ["2024-07-03T09:46:40Z", 1720000000028])
def test_an_unused_time_is_no_feature_and_the_run_names_its_flags(time, tmp_path):
    events = [{"ts": time, "total": 1.72e9 + i, "y": i} for i in range(5)]
    result = cli("run", input=lines(events))
    assert "--time ts, --horizon" in result.stderr and list(result.report["models"]["sgd"]["coef"]) == [
        "total"
    ]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["run", "--horizon", "1d"], "needs --time"),
        (["run", "--time", "t", "--horizon", "soon"], "such as 90, 90s"),
        (["run", "--time", "t", "--seasons", "weekly"], "--seasons takes"),
        (["run", "--time", "y"], "of their own"),
        (["run", "--key", "k", "--serve", "refit"], "cannot go with"),
        (["fit", "--time", "t"], "cannot go with"),
    ],
)
def test_settings_that_cannot_work_are_refused(arguments, complaint):
    assert complaint in cli(*arguments, status=2).stderr


def test_the_demos_forecast_beats_the_naive_one():
    result = cli("demo", "--scene", "forecast", "-n", 8000, "--rate", 1e6, "--json")
    assert "beats the naive one" in result.stderr and "Next week at s01" in result.stderr
    assert result.report["time"]["seasons"] == ["7d", "1y"]
