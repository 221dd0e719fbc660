"""Which of SGD and the refit answers requests.

While the two are level, chance changes a report's `best` every few spans. Clients should not see the
answering model flip for that, so it stays until the other is clearly better.
"""

from stream_linreg.report.reports import Report
from stream_linreg.settings.model import ModelSettings, Serve

# The share of the squared error that the other model's saved copies must save.
CLEAR_GAIN = 0.05

# Until then few copies have been scored, and `best` itself asks for a wide lead.
EARLY_SPANS = 4

# After this long without an event `best` answers again, so a model at rest agrees with `predict`.
REST_SECONDS = 60.0


def choose(current: Serve | None, report: Report, settings: ModelSettings) -> Serve:
    best: Serve = "sgd" if report["best"] == "sgd" else "refit"
    if current is None or report["learned"] < EARLY_SPANS * settings.rolling:
        return best
    ours, theirs = (
        report["models"]["sgd" if one == "sgd" else settings.model]["r2_frozen"] for one in (current, best)
    )
    if ours is None or theirs is None:
        return best
    return best if 1 - theirs < (1 - CLEAR_GAIN) * (1 - ours) else current
