"""GET /live: all that the page shows, with only the points of history that it does not have yet."""

import time
from collections.abc import Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from stream_linreg.engine import Predictor, SeriesPredictor
from stream_linreg.errors import StreamLinregError
from stream_linreg.runtime.health import IDLE_SECONDS, Health
from stream_linreg.serve.publisher import Snapshot
from stream_linreg.serve.responses import as_json
from stream_linreg.settings.model import ModelSettings
from stream_linreg.settings.run import RunSettings

CHARTED_STEPS = 400  # of a forecast, at most


class LiveEndpoint:
    """`latest` gives None until the model is open, and `describe` must be called before then."""

    def __init__(self, health: Callable[[], Health], latest: Callable[[], Snapshot | None]) -> None:
        self._health, self._latest = health, latest
        self._run = str(time.time_ns())
        self._about: dict[str, Any] = {}

    def describe(self, model: ModelSettings, run: RunSettings) -> None:
        self._about = {
            "target": model.target,
            "rolling": model.rolling,
            "interval": model.interval,
            "refit": model.model,
            "logarithm": model.log_target or model.loss == "poisson",
            "frozen": run.freeze,
            "serve": run.serve,
        }

    async def get(self, request: Request) -> Response:
        if (snapshot := self._latest()) is None:
            return as_json({"health": self._health()._asdict()})
        their_run, _, after = request.query_params.get("after", "").partition("-")
        history, predictor = snapshot.history, snapshot.predictor
        if history and their_run == self._run and after.isdecimal() and len(after) < 20:
            history = history[max(int(after) + 1 - history[0].number, 0) :]
        silence = time.monotonic() - snapshot.pulse.progress_at
        return as_json(
            {
                "run": self._run,
                "about": self._about,
                "health": snapshot.health()._asdict(),
                "last_event": {"age": silence, "is_old": silence >= IDLE_SECONDS},  # no age if none came
                "serving": predictor.name if predictor else None,
                "steps": _steps(predictor),
                "report": snapshot.report(),
                "history": [point._asdict() for point in history],
                "pairs": snapshot.pairs,
                "rejects": snapshot.rejects,
            }
        )


def _steps(predictor: Predictor | None) -> int | None:
    """How many to chart. None without --time or --key, and 0 while the model knows no step to go on by."""
    if not isinstance(predictor, SeriesPredictor):
        return None
    try:
        return min(predictor.steps_in_horizon, CHARTED_STEPS)
    except StreamLinregError:
        return 0
