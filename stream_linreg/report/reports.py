"""Where reports go: JSON Lines for programs, a table for a terminal."""

import os
import stat
import sys
from typing import Any, Protocol, TextIO

from stream_linreg.ports import Status
from stream_linreg.report.text import json_line

Report = dict[str, Any]


class Reporter(Protocol):
    interval: float  # seconds between reports, unless --report-every says otherwise

    def show(self, report: Report, status: Status) -> None: ...

    def close(self) -> None:
        return


class JsonReporter(Reporter):
    interval = 10.0

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def show(self, report: Report, status: Status) -> None:
        self._stream.buffer.write(json_line(report).encode())
        self._stream.flush()


def open_reporter(as_json: bool, stdout_is_taken: bool, reads_stdin: bool, for_people: bool) -> Reporter:
    """`for_people` gives the last table, in place of JSON, where the stream is not a terminal."""
    stream = sys.stderr if stdout_is_taken else sys.stdout
    if as_json or not (stream.isatty() or for_people):
        return JsonReporter(stream)
    from stream_linreg.report.table import TableReporter

    # Redrawing would wipe out what the user types, or predictions on their way to the same screen.
    typing = reads_stdin and sys.stdin.isatty()
    printing = stdout_is_taken and not stat.S_ISREG(os.fstat(1).st_mode)
    return TableReporter(stream, live=stream.isatty() and not (typing or printing))
