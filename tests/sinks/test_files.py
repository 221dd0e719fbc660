import os
from contextlib import closing

import numpy as np
import pytest

from stream_linreg.errors import SettingsError, StreamLinregError
from stream_linreg.sinks.files import PREDICTIONS, REJECTS, Start, open_lines, require_distinct
from tests.support.batches import predicted
from tests.support.cli import read_lines


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.jsonl"


def write(path, values, saved=None, replayable=True, resumed=False, overwrite=False):
    """One run's predictions; gives what its checkpoint would hold."""
    start = Start({"predictions": saved} if saved else {}, replayable, resumed, overwrite)
    with closing(open_lines(PREDICTIONS, str(path), start)) as sink:
        sink.write(*predicted(values))
        return sink.sync()


def crash_after(path, text=b'{"at":9,"y_pred":9.0,"y":null}\n{"at":10,"y_pr'):
    with path.open("ab") as file:
        file.write(text)


def values_in(path):
    return [line["y_pred"] for line in read_lines(path)]


@pytest.mark.parametrize(
    ("crashed_on_files", "resumed_on_files", "expected"),
    [(True, True, [1, 2]), (False, True, [1, 9, 2]), (True, False, [1, 9, 2])],
)
def test_lines_after_a_checkpoint_go_only_if_replayed(path, crashed_on_files, resumed_on_files, expected):
    saved = write(path, [1], replayable=crashed_on_files)
    crash_after(path)
    write(path, [2], saved, replayable=resumed_on_files, resumed=True)
    assert values_in(path) == expected


@pytest.mark.parametrize("text", [b'{"a', b'{"at":1,"y_pred":9.0,"y":null}\n'])
def test_a_crash_before_the_first_events_were_saved_is_undone(path, text):
    saved = write(path, [])
    crash_after(path, text)
    write(path, [2], saved)
    assert values_in(path) == [2]


def test_a_rotated_file_is_appended_to_and_never_cut(path):
    saved = write(path, [1])
    write(path, [5, 6, 7], overwrite=True)
    write(path, [2], saved, resumed=True)
    assert values_in(path) == [5, 6, 7, 2]


def test_a_new_model_does_not_replace_earlier_predictions_unasked(path):
    write(path, [1])
    with pytest.raises(SettingsError, match="--overwrite"):
        write(path, [2])
    assert values_in(path) == [1]


@pytest.mark.parametrize("content", [b"a,y\n1,2\n", b'{"at":1,"y":2}\n', b"no newline"])
def test_a_foreign_file_is_never_touched(path, content):
    saved = write(path, [])
    path.write_bytes(content)
    with pytest.raises(SettingsError, match="does not hold predictions"):
        write(path, [2], saved, resumed=True, overwrite=True)
    assert path.read_bytes() == content


def test_two_runs_cannot_share_a_file(path):
    first = open_lines(PREDICTIONS, str(path), Start({}, True, False, False))
    with closing(first), pytest.raises(StreamLinregError, match="another process"):
        write(path, [1])


def test_an_input_is_known_under_any_name(path, tmp_path):
    write(path, [1])
    os.link(path, tmp_path / "alias")
    with pytest.raises(SettingsError, match="also an input"):
        require_distinct([str(path)], {"predictions": str(tmp_path / "alias")})
    with pytest.raises(SettingsError, match="also the predictions file"):
        require_distinct([], {"predictions": f"{tmp_path}/new", "rejects": f"{tmp_path}/./new"})
    require_distinct([str(path)], {"predictions": os.devnull, "rejects": os.devnull})


def test_a_capped_file_holds_whole_lines_and_says_so_once(path, caplog):
    with closing(open_lines(REJECTS, str(path), Start({}, True, False, False), limit=300)) as sink:
        for _ in range(3):
            sink.write(*predicted([np.nan] * 4, rejects=dict.fromkeys(range(4), "broken")))
    assert 250 < path.stat().st_size <= 300
    assert {line["reason"] for line in read_lines(path)} == {"broken"}
    assert len(caplog.records) == 1
