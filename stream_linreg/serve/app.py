"""The routes."""

import asyncio
import gc
import logging
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from stream_linreg import limits
from stream_linreg.engine import Engine, Predictor, SeriesPredictor
from stream_linreg.errors import InputError, StreamLinregError
from stream_linreg.runtime.daemon import Daemon
from stream_linreg.runtime.health import STARTING, Health
from stream_linreg.serve.answers import Answerer
from stream_linreg.serve.live import LiveEndpoint
from stream_linreg.serve.metrics import registry_of
from stream_linreg.serve.predicting import PredictEndpoint
from stream_linreg.serve.publisher import Publisher, Snapshot
from stream_linreg.serve.responses import as_json, refusal, respond
from stream_linreg.settings.tree import Settings

log = logging.getLogger("stream_linreg")

MAX_TERMS = 100  # in one request
PAGE = Path(__file__).with_name("page")
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class Site:
    """Until `attach`, its health is `opening`, and routes that need a model answer 503."""

    def __init__(self, url: str, opening: Health, one_thread: Executor) -> None:
        self._url, self._opening, self._one_thread = url, opening, one_thread
        self._publisher: Publisher | None = None
        self._live = LiveEndpoint(self._health, lambda: self._publisher.latest if self._publisher else None)
        self._registry = registry_of(
            self._health, lambda: self._publisher.latest if self._publisher else None
        )
        routes = [
            Route("/predict", self._predict, methods=["POST"]),
            Route("/forecast", self._forecast),
            Route("/model", self._model),
            Route("/report", self._report),
            Route("/live", self._live.get),
            Route("/healthz", self._check),
            Route("/readyz", self._check),
            Route("/metrics", self._metrics),
            *(_file_route(path) for path in sorted(PAGE.rglob("*")) if path.suffix in _MEDIA_TYPES),
        ]
        self.app = Starlette(routes=routes, exception_handlers={HTTPException: _refuse})
        self.app.router.redirect_slashes = False

    def attach(self, daemon: Daemon, settings: Settings) -> None:
        model, self._opening = daemon.engine.settings, STARTING
        answerer = partial(Answerer, model, settings.input)
        answerer().warm_up(Engine(model).export("sgd"))
        self._endpoint = PredictEndpoint(self._predictor, answerer, self._one_thread)
        self._live.describe(model, settings.run)
        self._publisher = Publisher(daemon)
        gc.freeze()  # or a full collection holds the GIL while it walks every library's objects
        log.info("Serving on %s", self._url)

    def _health(self) -> Health:
        return self._publisher.latest.health() if self._publisher else self._opening

    def _latest(self) -> Snapshot:
        if self._publisher is None:
            raise HTTPException(503, self._opening.detail, {"Retry-After": "1"})
        return self._publisher.latest

    def _predictor(self) -> Predictor:
        if (found := self._latest().predictor) is None:
            raise HTTPException(503, "the model has learned no event yet", {"Retry-After": "1"})
        return found

    async def _predict(self, request: Request) -> Response:
        self._latest()  # refuses until there is an endpoint
        return await self._endpoint.post(request)

    async def _model(self, request: Request) -> Response:
        predictor, terms = self._predictor(), request.query_params.getlist("term")
        if (key := request.query_params.get("key")) is not None:
            return await self._aside(partial(self._forecaster().describe_key, key))
        if len(terms) > MAX_TERMS:
            raise HTTPException(400, f"ask for at most {MAX_TERMS} terms at once")
        return await self._aside(partial(predictor.weights, terms) if terms else predictor.describe)

    def _forecaster(self) -> SeriesPredictor:
        if not isinstance(predictor := self._predictor(), SeriesPredictor):
            raise HTTPException(400, "the model has no --time or --key")
        return predictor

    async def _forecast(self, request: Request) -> Response:
        predictor, asked, key = (
            self._forecaster(),
            request.query_params.get("steps"),
            request.query_params.get("key"),
        )
        if asked is not None and not (asked.isdecimal() and len(asked) < 10):
            raise HTTPException(400, "steps must be a whole number")

        def job() -> list[dict[str, Any]]:
            steps = predictor.steps_in_horizon if asked is None else int(asked)
            if steps * (predictor.keys if key is None else 1) > limits.MAX_FORECAST_STEPS:
                raise HTTPException(
                    400, f"ask for at most {limits.MAX_FORECAST_STEPS:,} steps in all: name a key"
                )
            return [line for lines in predictor.forecast(steps, key) for line in lines]

        return await self._aside(job)

    async def _aside(self, job: Callable[[], Any]) -> Response:
        """On the other thread, since a large table would hold up predictions."""
        try:
            return as_json(await asyncio.wrap_future(self._one_thread.submit(job)))
        except StreamLinregError as error:
            raise HTTPException(
                404 if isinstance(error, InputError) else 400, str(error)
            ) from None  # no such key

    async def _report(self, request: Request) -> Response:
        return as_json(self._latest().report())

    async def _check(self, request: Request) -> Response:
        now = self._health()
        passes = now.live if request.scope["path"] == "/healthz" else now.ready
        return as_json({"status": now.status, "detail": now.detail}, 200 if passes else 503)

    async def _metrics(self, request: Request) -> Response:
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return respond(encode(self._registry), media_type)


async def _refuse(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return refusal(error.status_code, error.detail, error.headers)


def _file_route(path: Path) -> Route:
    content = path.read_bytes()

    async def send(request: Request) -> Response:
        return respond(content, _MEDIA_TYPES[path.suffix])

    return Route("/" + path.relative_to(PAGE).as_posix().removesuffix("index.html"), send)
