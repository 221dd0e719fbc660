"""Which of SGD and the refit answers requests.

While the two are level, chance changes a report's `best` every few spans. Clients should not see the
answering model flip for that, so it stays until the other is clearly better.
"""

from stream_linreg.report.reports import Report
from stream_linreg.settings.model import Serve

# The share of the squared error that the other model's saved copies must save.
CLEAR_GAIN = 0.05


def choose(current: Serve | None, report: Report, refit_name: str) -> Serve:
    best: Serve = "sgd" if report["best"] == "sgd" else "refit"
    if current is None:
        return best
    ours, theirs = (
        report["models"]["sgd" if one == "sgd" else refit_name]["r2_frozen"] for one in (current, best)
    )
    if ours is None or theirs is None:  # only one of them can be judged, and `best` allows for that
        return best
    return best if 1 - theirs < (1 - CLEAR_GAIN) * (1 - ours) else current
