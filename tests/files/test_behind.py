"""Lines that are written on another thread keep their order, and their failure stops any checkpoint."""

import os
from contextlib import closing

import pytest

from stream_linreg.errors import StreamLinregError
from stream_linreg.files.behind import BehindSink
from stream_linreg.files.sink import PREDICTIONS, Start
from tests.support.batches import predicted
from tests.support.cli import read_lines

NEW = Start({}, replayable=True, resumed=False, overwrite=False)


def test_a_sync_covers_all_that_was_written_in_order(tmp_path):
    with closing(BehindSink(PREDICTIONS, str(path := tmp_path / "out"), NEW)) as sink:
        for first, end in ((0, 50_000), (50_000, 50_002), (50_002, 90_000)):
            sink.write(*predicted(range(first, end)))
        assert sink.sync()["length"] == path.stat().st_size
        assert [line["y_pred"] for line in read_lines(path)] == list(range(90_000))


def test_a_failed_write_fails_every_later_sync(tmp_path):
    with (
        closing(BehindSink(PREDICTIONS, str(path := tmp_path / "out"), NEW)) as sink,
        path.open() as unwritable,
    ):
        os.dup2(unwritable.fileno(), sink._file.fileno())
        sink.write(*predicted(range(1_000)))
        for _ in range(2):
            with pytest.raises(StreamLinregError, match="cannot write"):
                sink.sync()
