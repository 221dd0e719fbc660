import signal

import pytest

from stream_linreg.checkpoint.folder import StateFolder
from tests.support.cli import cli, wait_until


def saved_events(state):
    kept = StateFolder(str(state)).listing() if state.exists() else []
    return cli("inspect", "--state", state, "--json").report["events"] if kept else 0


@pytest.mark.parametrize("count", [40_000, pytest.param(1_000_000, marks=pytest.mark.soak)])
def test_kill_9_between_features_and_labels_loses_nothing(count, spawn, tmp_path):
    features = "".join(f'{{"id":"o{i}","km":{i % 97},"van":"v{i % 5}"}}\n' for i in range(count))
    labels = "".join(f'{{"id":"o{i}","y":{2 * (i % 97) + i % 5}}}\n' for i in reversed(range(count)))
    state = tmp_path / "state"
    process = spawn("run", "--id", "id", "--state", state, "--checkpoint-every", 0.05)
    process.stdin.write(features.encode())
    process.stdin.flush()
    wait_until(lambda: saved_events(state) == count, process)
    process.send_signal(signal.SIGKILL)
    process.wait()

    resumed = cli("run", "--state", state, input=labels).report
    assert (resumed["learned"], resumed["labels"]["waiting"], resumed["labels"]["early"]) == (count, 0, 0)
    assert resumed["models"] == cli("run", "--id", "id", input=features + labels).report["models"]
