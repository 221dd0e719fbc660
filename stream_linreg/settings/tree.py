"""All of a command's settings as one typed tree, checked against each other before anything is opened."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from msgspec import structs

from stream_linreg import limits
from stream_linreg.errors import SettingsError
from stream_linreg.settings.fit import FitSettings
from stream_linreg.settings.http import HttpSettings
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.kafka import KafkaSettings
from stream_linreg.settings.loader import Given
from stream_linreg.settings.local import LocalSettings
from stream_linreg.settings.model import ModelSettings
from stream_linreg.settings.run import RunSettings

_LATE = (
    "events that wait for a label are held in one worker's state, and would be lost to their labels when a "
    "partition moves to another. Join labels before the topic, or run one process with --state"
)
_HISTORY = (
    "a key's history is held in one worker's state, and would stay behind when a partition moves to another. "
    "Run one process with --state"
)
_NO_FOLDER = "a worker's checkpoints are in Kafka, and only its last is kept"
_NOT_FOR_WORKERS = {
    "label_topic": _LATE,
    "label_delay": _LATE,
    "id": _LATE + ". A worker's predictions carry their input record's key",
    "time": _HISTORY,
    "key": _HISTORY,
    "state": _NO_FOLDER,
    "from_checkpoint": _NO_FOLDER,
    "freeze": "a worker always learns",
    "predictions": "a file cannot be part of its transaction, so use --predictions-topic",
    "rejects": "a file cannot be part of its transaction, so use --rejects-topic",
}


class Settings(NamedTuple):
    files: list[str]  # "-" is stdin; empty if the input is not files
    run: RunSettings
    input: InputSettings
    kafka: KafkaSettings
    http: HttpSettings
    fit: FitSettings
    local: LocalSettings
    model_overrides: Mapping[str, Any]  # for `model_over`
    descent_alpha: float | Literal["auto"] | None = None  # set for `fit --model batch-gd` alone
    fits_files: bool = False

    def model_over(self, saved: Mapping[str, Any] | None) -> ModelSettings:
        """The model's settings: those that the user gave, over a saved model's, over the defaults."""
        model = Given(self.model_overrides).load(ModelSettings, saved)
        if self.kafka.label_topic and not model.id:
            raise SettingsError("--label-topic needs --id, which joins each label to its event")
        if self.run.serve == "group" and model.interval:
            raise SettingsError(
                "--interval cannot go with --serve group: only a worker's own models are scored"
            )
        if model.is_series and (self.fits_files or self.local.local or self.run.serve in ("sgd", "refit")):
            what = (
                "`fit`" if self.fits_files else "--local" if self.local.local else f"--serve {self.run.serve}"
            )
            raise SettingsError(
                f"{what} cannot go with --time or --key: their forecast blends several models as events come"
            )
        if self.kafka.worker and not all(model.knots.values()):
            raise SettingsError(
                "workers must share their knots, so give them: --curves x=1/5/20. `fit` shows some"
            )
        # A fit, and a group's merged model, have no table of levels. All that they know is in columns.
        if model.exact_levels is None and (self.kafka.worker or self.fits_files):
            return structs.replace(model, exact_levels=limits.MAX_COLUMNS)
        return model


def resolve(given: Given, files: list[str]) -> Settings:
    """The checks that hold for every command."""
    settings = Settings(
        files,
        given.load(RunSettings),
        given.load(InputSettings),
        given.load(KafkaSettings),
        given.load(HttpSettings),
        given.load(FitSettings),
        given.load(LocalSettings),
        given.of(ModelSettings),
    )
    if settings.run.serve == "group" and not settings.kafka.worker:
        raise SettingsError("--serve group needs `run --worker`; alone, serve sgd, refit or best")
    if settings.run.serve and settings.local.local:
        raise SettingsError("--local fits the window itself, so it cannot go with --serve")
    return settings


def resolve_run(given: Given, files: list[str]) -> Settings:
    for name, why in _NOT_FOR_WORKERS.items():  # first, or --freeze would ask a worker for --state
        if given.values.get("worker") and given.values.get(name):
            raise SettingsError(f"--{name.replace('_', '-')} cannot go with --worker: {why}")
    settings = resolve(given, files)
    kafka = settings.kafka
    if not kafka.topic:
        if kafka.kafka and (kafka.label_topic or not kafka.output_topics):
            raise SettingsError("--kafka needs --topic")
        return settings._replace(files=files or ["-"])
    if files:
        raise SettingsError("give either files or --topic, not both")
    if not kafka.worker and not settings.run.state:
        raise SettingsError("Kafka needs --state DIR, where the model and its offsets are kept, or --worker")
    if kafka.worker and kafka.group is None:
        raise SettingsError("--worker needs --group NAME, the same for all the workers of one model")
    if kafka.worker and kafka.state_topic in (*kafka.input_topics, *kafka.output_topics):
        raise SettingsError(f"the topic {kafka.state_topic} holds the workers' state, and nothing else")
    return settings


def resolve_fit(given: Given, files: list[str]) -> Settings:
    """With --state and no file, what is fitted is the saved window, and `files` stays empty."""
    settings = resolve(given, files or ([] if given.values.get("state") else ["-"]))
    fit = settings.fit
    if [*settings.files, fit.validation, fit.test].count("-") > 1:
        raise SettingsError("stdin can be only one of the inputs")
    if settings.run.rejects == "-":
        raise SettingsError("the fit goes to stdout: give --rejects a file")
    if fit.degree == "auto" and not settings.files:
        raise SettingsError("a saved window has its model's degree: --degree auto needs a FILE")
    # A model's settings have no automatic degree and no batch-gd, whose α is not SGD's.
    model, alpha = dict(settings.model_overrides), None
    if fit.degree == "auto":
        del model["degree"]
    if fit.model == "batch-gd":
        model["model"], alpha = "ols", model.pop("alpha", "auto")
    return settings._replace(model_overrides=model, descent_alpha=alpha, fits_files=bool(settings.files))
