import json
import os
import signal
from pathlib import Path

import pytest

from stream_linreg.cli import COMMANDS
from tests.support.cli import cli, events, finish, snapshot, start


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    (folder / "in").write_text(events(3000))
    cli("run", "--state", folder, folder / "in")
    return folder


@pytest.mark.parametrize("command", [(), *((name,) for name in COMMANDS)], ids=str)
def test_help_loads_no_heavy_library(command):
    done = cli(*command, "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Usage" in done.stdout and "click" in imported
    assert not imported & {"numba", "numpy", "scipy", "river", "kafka"}


def test_predict_agrees_with_model_json_and_changes_nothing(state):
    files, model = snapshot(state), json.loads((state / "model.json").read_text())
    done = cli("predict", "--state", state, input="B,A\n1,2\n-3,100\n")
    expected = [
        model["intercept"] + a * model["coef"]["a"] + b * model["coef"]["b"] for b, a in [(1, 2), (-3, 100)]
    ]
    assert [line["y_pred"] for line in done.lines] == pytest.approx(expected, rel=1e-12)
    assert f"the {model['model']} model" in done.stderr
    assert snapshot(state) == files


def test_predict_refuses_input_without_a_field_until_it_is_renamed(state):
    lines = '{"area":2,"b":1}\n'
    failed = cli("predict", "--state", state, input=lines, status=1)
    assert not failed.stdout and "--rename a=" in failed.stderr
    renamed = cli("predict", "--state", state, "--rename", "a=area", input=lines)
    assert renamed.report["y_pred"] == pytest.approx(9, abs=0.1)


def test_predict_answers_on_an_open_pipe(state, spawn):
    process = spawn("predict", "--state", state)
    for number, line in enumerate([b'{"a":1}\n', b'{"a":1,"b":2}\n'], 1):
        process.stdin.write(line)
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["at"] == number
    finish(process)


def test_inspect_shows_the_model_roles_and_checkpoints(state):
    shown = cli("inspect", "--state", state).stdout
    for expected in ("3,000 events", "intercept", "numeric", "file 1 of 1", "saved (UTC)"):
        assert expected in shown


@pytest.mark.parametrize("command", ["inspect", "predict"])
def test_a_missing_state_is_named_and_not_made(command):
    assert "nowhere has no checkpoint" in cli(command, "--state", "nowhere", status=1).stderr
    assert not Path("nowhere").exists()


def test_the_demo_compares_three_models():
    models = cli("demo", "-n", 5000, "--rate", 1e6, "--json").report["models"]
    assert all(models[name]["r2"] > 0.85 for name in ("sgd", "ridge", "river"))


def test_the_demo_gives_a_pipe_one_readable_table():
    shown = cli("demo", "-n", "3e3", "--rate", 1e6, "--report-every", 0.01, "--baseline", "off").stdout
    assert shown.startswith("3,000 events") and shown.count("R² rolling") == 1
    assert "{" not in shown and "\x1b" not in shown


def test_the_demos_reader_may_leave():
    process = start("demo", "-n", 100, "--baseline", "off")
    process.stdout.close()
    assert process.wait() == 0


@pytest.mark.parametrize("command", ["generate", "predict", "fit"])
def test_ctrl_c_ends_a_command_by_its_signal(command, state, spawn):
    process = spawn(command, *(("--state", state) if command == "predict" else ()))
    if command == "generate":
        process.stdout.readline()
    else:  # more than a pipe holds, so the command has begun to read
        process.stdin.write(b" " * 200_000)
        process.stdin.flush()
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT
    assert b"Aborted" not in process.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("generate", "-n", "1.5"), "not a valid whole number"),
        (("forecast", "--steps", "1e400"), "not a valid whole number"),
        (("run", "--predictions", "--json"), "--predictions needs a value before --json"),
        (("generate", "-n", "1", "--rate", "nan"), "not a finite number"),
        (("generate", "-n", "1", "--noise", "nan"), "not a finite number"),
    ],
)
def test_a_slip_in_a_flag_is_named(arguments, message):
    assert message in cli(*arguments, status=2).stderr


def test_the_demo_states_its_own_defaults():
    assert "Default: 5000." in " ".join(cli("demo", "--help").stdout.split())


@pytest.fixture(params=COMMANDS)
def short_command(request, state, tmp_path):
    if request.param == "forecast":
        cli("run", "--time", "t", "--state", tmp_path / "series", input='{"t":1,"y":1}\n{"t":2,"y":2}\n')
    arguments = {
        "run": [state / "in"],
        "demo": ["-n", 100, "--baseline", "off"],
        "generate": ["-n", 5],
        "inspect": ["--state", state],
        "predict": ["--state", state, state / "in"],
        "forecast": ["--state", tmp_path / "series"],
        "fit": [state / "in"],
    }
    return request.param, *arguments[request.param]


def test_a_closed_stdout_is_named(short_command):
    assert "stdout is closed" in cli(*short_command, preexec_fn=lambda: os.close(1), status=2).stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_that_cannot_be_written_fails_the_command(short_command):
    with open("/dev/full", "wb") as full:
        failed = cli(*short_command, stdout=full, env={"PYTHONUNBUFFERED": ""}, status=1)
    assert "No space left" in failed.stderr


def test_an_odd_environment_is_no_obstacle(short_command):
    env = {"PYTHONIOENCODING": "latin-1", "NUMBA_DISABLE_JIT": "1"}
    assert cli(*short_command, env=env, preexec_fn=lambda: (os.close(0), os.close(2))).stdout
