"""The latest snapshot as Prometheus metrics. No label holds users' text; an undefined figure is left out."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stream_linreg.runtime import health
from stream_linreg.serve.publisher import Snapshot

PREFIX = "stream_linreg_"

_COUNTS = {
    "events": "Events read.",
    "learned": "Events learned.",
    "unlabelled": "Events that came without a target.",
    "rejected": "Events that could not be used.",
    "passed_over": "Labelled events that came under --freeze.",
    "drifts": "Sharp, lasting rises in error.",
    "levels_evicted": "Levels that went to make room for others.",
    "keys_evicted": "Keys that went to make room for others.",
    "late": "Events that came too far out of order for a full forecast.",
}
_SCORES = {
    "r2": "Rolling R squared.",
    "r2_frozen": "R squared of a saved copy on the events after it.",
    "rmse": "Rolling root mean squared error.",
    "mae": "Rolling mean absolute error.",
}
_LABEL_LEVELS = {
    "waiting": "Events that wait for their label.",
    "early": "Labels that wait for their event.",
}
_LABEL_COUNTS = {
    "joined": "Late labels joined to their event.",
    "duplicates": "Repeats of an id.",
    "expired": "Events whose label never came.",
    "orphans": "Labels whose event never came.",
}


def registry_of(
    state: Callable[[], health.Health], latest: Callable[[], Snapshot | None]
) -> CollectorRegistry:
    """`latest` gives None while the daemon is being opened."""
    registry = CollectorRegistry()
    registry.register(_DaemonCollector(state, latest))
    ProcessCollector(registry=registry)
    return registry


class _DaemonCollector(Collector):
    def __init__(self, state: Callable[[], health.Health], latest: Callable[[], Snapshot | None]) -> None:
        self._state, self._latest = state, latest

    def collect(self) -> Iterator[Metric]:
        now = self._state().status
        statuses = {one.status: float(one.status == now) for one in health.ALL}
        yield _gauges("status", "1 for the status that /healthz gives.", "status", statuses)
        if (snapshot := self._latest()) is None:
            return
        report, pulse, labels = snapshot.figures, snapshot.pulse, snapshot.figures.get("labels", {})
        for key, text in _COUNTS.items():
            yield CounterMetricFamily(PREFIX + key, text, pulse.counts[key])
        for key, text in _LABEL_COUNTS.items():
            yield CounterMetricFamily(f"{PREFIX}labels_{key}", text, pulse.counts.get(f"labels_{key}"))
        for key, text in _LABEL_LEVELS.items():
            yield GaugeMetricFamily(f"{PREFIX}labels_{key}", text, labels.get(key))
        for name, text, value in (
            ("wild", "Events with a wild value, which the refit leaves out.", report["wild"]),
            ("levels", "Category values held.", report.get("levels", {}).get("held", 0)),
            ("keys", "Keys held.", report.get("keys", {}).get("held", 0)),
            ("warnings", "Warnings in the report.", len(report["warnings"])),
            ("alpha", "The learning rate.", report["alpha"]),
            ("events_per_second", "Events read in the last second.", snapshot.rate),
            ("lag", "Kafka records not yet read.", pulse.lag),
            ("checkpoint_age_seconds", "Time since the last checkpoint.", pulse.checkpoint_age),
            ("unsaved", "1 while the model differs from the last checkpoint.", int(pulse.unsaved)),
        ):
            yield GaugeMetricFamily(PREFIX + name, text, value)
        models = report["models"] | {"served": report["served"]}
        for key, text in _SCORES.items():
            yield _gauges(key, text, "model", {name: model.get(key) for name, model in models.items()})
        if group := report.get("group"):
            present = sum(not worker["left"] for worker in group["workers"].values())
            yield GaugeMetricFamily(
                PREFIX + "group_learned", "Events that the group has committed.", group["learned"]
            )
            yield GaugeMetricFamily(
                PREFIX + "group_workers", "Workers that have not left the group.", present
            )


def _gauges(name: str, text: str, label: str, values: Mapping[str, float | None]) -> Metric:
    family = GaugeMetricFamily(PREFIX + name, text, labels=[label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([key], value)
    return family
