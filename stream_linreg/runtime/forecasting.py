"""Forecasts from a saved model, for the steps to come."""

import logging
import sys

from stream_linreg.report.text import json_lines
from stream_linreg.runtime.saved import load_saved
from stream_linreg.settings.tree import Settings

log = logging.getLogger("stream_linreg")


def write_forecasts(settings: Settings, steps: int | None, key: str | None) -> None:
    predictor = load_saved(settings)[0].forecaster()
    if steps and steps > (direct := predictor.steps_in_horizon):
        log.info(
            "The model's horizon ends at step %d. Later steps take the earlier forecasts for targets, and "
            "are marked recursive; its scores do not hold for them.",
            direct,
        )
    for lines in predictor.forecast(steps, key):
        sys.stdout.buffer.write(json_lines(lines).encode())
    sys.stdout.flush()
