import io
import json

from stream_linreg.ports import Status
from stream_linreg.report.table import TableReporter
from stream_linreg.report.text import json_line, printable

HOSTILE = "[red]\x1b[2J\x9b\u202e:cat:"


def report(**changes):
    sgd = {
        "r2": 0.91,
        "rmse": 12.1,
        "intercept": 89.6,
        "coef": {HOSTILE: 1e6} | {f"x{j}": j for j in range(20)},
    }
    counts = {"events": 1002, "learned": 1000, "unlabelled": 0, "rejected": 2}
    models = {"sgd": sgd, "river": {"r2": -3e50, "rmse": None}}
    return {"final": True, **counts, "alpha": 0.0031, "warnings": [HOSTILE], "models": models} | changes


def test_text_cannot_control_a_terminal():
    assert printable(f"é{HOSTILE}\n\udcff") == r"é[red]\x1b[2J\x9b\u202e:cat:\n\udcff"


def test_json_lines_escape_controls_and_have_no_nan():
    line = json_line({HOSTILE: float("nan")})
    assert line.isascii()
    assert json.loads(line) == {HOSTILE: None}


def test_the_table_shows_the_largest_coefficients_and_names_as_text():
    screen = io.StringIO()
    TableReporter(screen, live=False).show(report(lag=1234), Status())
    shown = screen.getvalue()
    for expected in ("1,002 events", "2 rejected", "lag 1,234", "α 0.00310", "0.9100", "-3.00e+50", "x13"):
        assert expected in shown
    assert printable(HOSTILE) in shown
    assert "x12" not in shown and "13 of less effect" in shown


def test_the_live_table_has_progress_and_warnings(monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    screen = io.StringIO()
    reporter = TableReporter(screen, live=True)
    reporter.show(report(final=False), Status(done_bytes=10**6, total_bytes=4 * 10**6))
    reporter.close()
    assert "25% of 4.0 MB" in screen.getvalue()
    assert f"warning: {printable(HOSTILE)}" in screen.getvalue()
