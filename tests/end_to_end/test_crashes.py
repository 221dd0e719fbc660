import os
import random
import resource
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from stream_linreg.checkpoint.folder import StateFolder
from tests.support.cli import (
    COMMAND,
    cli,
    events,
    finish,
    newest_checkpoint,
    read_lines,
    snapshot,
    wait_until,
)


def learned_by(state):
    return summary.learned if (summary := newest_checkpoint(state)) else 0


def write_input(count, ids=False):
    """Events with a broken line in every thousand."""
    lines = cli("generate", "-n", count, "--drift").stdout.splitlines(keepends=True)
    if ids:
        rng = random.Random(0)
        lines = [f'{{"user": "u{i // 20 + rng.randrange(3_000)}", {line[1:]}' for i, line in enumerate(lines)]
    lines[500::1000] = ['{"x0": oops\n'] * len(lines[500::1000])
    Path("in.jsonl").write_text("".join(lines))


def assert_same_outcome(ours, theirs):
    for name in (
        "predictions.jsonl",
        "rejects.jsonl",
        "model.json",
        *["scored"] * Path(theirs, "scored").exists(),
    ):
        assert Path(ours, name).read_bytes() == Path(theirs, name).read_bytes(), name


def run_into(state, *more):
    more += ("--scored", f"{state}/scored") * ("--alert" in more)
    return "run", "in.jsonl", "--state", state, "--predictions", f"{state}/predictions.jsonl", *more


@pytest.mark.parametrize(
    ("count", "kills", "flags"),
    [
        (600_000, 6, ()),
        (400_000, 4, ("--max-levels", 5_000, "--cross", "user:x0", "--curves", "x1", "--serve", "refit")),
        (150_000, 4, ("--quantiles", "0.1,0.9", "--alert", 3, "--alert-accept", 50, "--explain")),
        pytest.param(8_000_000, 50, ("--batch-size", 7, "--serve", "best"), marks=pytest.mark.soak),
    ],
)
def test_kill_9_changes_no_bit(spawn, count, kills, flags):
    write_input(count, ids="--max-levels" in flags)
    whole = cli(*run_into("whole", *flags)).report
    assert "--max-levels" not in flags or whole["levels"]["evicted"] > 30_000
    size, output, rng = (
        Path("whole/predictions.jsonl").stat().st_size,
        Path("cut/predictions.jsonl"),
        random.Random(0),
    )
    killed_midway = 0
    for mark in sorted(rng.uniform(0, 0.8) * size for _ in range(kills)):
        process = spawn(*run_into("cut", *flags), "--checkpoint-every", rng.choice([0.001, 0.02, 100]))
        written = output.stat().st_mtime_ns if output.exists() else 0
        wait_until(
            lambda: output.exists() and (now := output.stat()).st_size > mark and now.st_mtime_ns != written,  # noqa: B023
            process,
        )
        time.sleep(rng.uniform(0, 0.01))
        process.kill()
        finish(process, status=None)
        killed_midway += learned_by("cut") < whole["learned"]
        if learned_by("cut") == whole["learned"]:
            break
    cut = cli(*run_into("cut", *flags)).report
    assert killed_midway >= 2
    assert (cut["events"], cut["rejected"]) == (count, count // 1000)
    assert cut["models"] == whole["models"]
    assert_same_outcome("cut", "whole")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_on_an_open_pipe_saves_what_was_read(spawn, number):
    process = spawn("run", "--state", "s", "--predictions", "-", "--checkpoint-every", 1000)
    for line in events(20).splitlines(keepends=True):  # each is answered before the next is sent
        process.stdin.write(line.encode())
        process.stdin.flush()
        assert b"y_pred" in process.stdout.readline()
    process.send_signal(number)
    assert process.wait(60) == 0
    assert learned_by("s") == 20


def test_a_second_writer_is_refused_and_readers_are_not(spawn):
    first = spawn("run", "--state", "s", "--checkpoint-every", 0.01)
    first.stdin.write(events(50).encode())
    first.stdin.flush()
    wait_until(lambda: learned_by("s") == 50, first)
    newest = StateFolder("s").kept()[-1]
    assert "another process" in cli("run", "--state", "s", input=events(5), status=1).stderr
    assert cli("inspect", "--state", "s", "--json").report["learned"] == 50
    assert StateFolder("s").kept()[-1] == newest  # an idle daemon writes nothing
    assert finish(first, events(5)).report["learned"] == 55


def test_a_damaged_checkpoint_is_made_good_from_the_previous_and_the_file():
    for count in (300, 600):
        Path("in.jsonl").write_text(events(count))
        cli(*run_into("s"))
    shutil.copytree("s", "before")
    next(StateFolder("s").kept()[-1].path.glob("arrays-*")).write_bytes(b"rot")
    assert "is damaged" in cli(*run_into("s")).stderr
    assert_same_outcome("s", "before")

    for manifest in Path("s").glob("checkpoints/*/manifest"):
        manifest.write_bytes(b"rot")
    files = snapshot("s")
    assert "no good checkpoint" in cli(*run_into("s"), status=1).stderr
    assert snapshot("s") == files


def test_a_full_disk_leaves_a_good_checkpoint():
    os.mkdir("disk")
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-ec", "mount -t tmpfs -o size=1m tmpfs disk"]
    if not shutil.which("unshare") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("cannot mount a small file system here; the store's own tests use a file size limit")
    Path("few.jsonl").write_text(events(100))
    Path("many.jsonl").write_text(events(50_000, seed=1))
    run = shlex.join([*COMMAND, "run", "--state", "disk/s"])
    mount[-1] += f"; {run} few.jsonl; {run} many.jsonl || echo status $?; cp -r disk/s s"
    done = subprocess.run(mount, capture_output=True, text=True, check=True)
    assert done.stdout.endswith("status 1\n")
    assert "No space left on device; checkpoint" in done.stderr
    assert cli("run", "--state", "s", "few.jsonl", "many.jsonl").report["learned"] == 50_100


def test_an_output_that_cannot_grow_stops_the_run_before_its_checkpoint():
    Path("in.jsonl").write_text(events(20_000))
    failed = cli(
        *run_into("s"), status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, -1))
    )
    assert "cannot write predictions" in failed.stderr
    cli(*run_into("s"))
    assert [line["at"] for line in read_lines("s/predictions.jsonl")] == list(range(1, 20_001))


def test_divergence_keeps_the_last_good_checkpoint():
    cli("run", "--state", "s", "--alpha", 0.01, input=events(500))
    before = snapshot("s")[Path("s/model.json")]
    assert "--alpha" in cli("run", "--state", "s", "--alpha", 1e4, input=events(5000), status=1).stderr
    assert (learned_by("s"), Path("s/model.json").read_bytes()) == (500, before)


def test_an_input_error_keeps_what_came_before_it():
    Path("good.jsonl").write_text(events(100))
    Path("bad.jsonl.gz").write_bytes(b"\x1f\x8b" + bytes(range(200)))
    assert "bad.jsonl.gz" in cli("run", "good.jsonl", "bad.jsonl.gz", "--state", "s", status=1).stderr
    assert learned_by("s") == 100
