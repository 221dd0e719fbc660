"""An engine's part of a report, and the verdict that ends a run."""

from typing import Any

import numpy as np

from stream_linreg.engine.pipeline import Pipeline
from stream_linreg.features.listing import Listing
from stream_linreg.monitor import layout as at
from stream_linreg.monitor import metrics
from stream_linreg.monitor.deviations import spreads_of
from stream_linreg.monitor.warnings import SAMPLE_CELLS, find_warnings
from stream_linreg.residuals.layout import SERVED
from stream_linreg.rows import select
from stream_linreg.series import reporting
from stream_linreg.series.reporting import FORECAST
from stream_linreg.settings.model import Serve
from stream_linreg.solve.refit import Fit
from stream_linreg.solve.wild import tame_rows


def learned(pipeline: Pipeline) -> int:
    """A forecast has learned a target once it holds it, though the shared model gets it a horizon later."""
    return int(pipeline.series.head["taken"]) if pipeline.series else pipeline.refits.window.end


def counts(pipeline: Pipeline) -> dict[str, int]:
    events, unlabelled, rejected, passed_over = pipeline.counts[0].tolist()
    found = {
        "events": events,
        "learned": learned(pipeline),
        "unlabelled": unlabelled,
        "rejected": rejected,
    }
    return found | ({"passed_over": passed_over} if passed_over else {})


def served_refit(pipeline: Pipeline, serve: Serve) -> Fit | None:
    """The fit that a saved copy of this model holds, or None if that is SGD."""
    wanted = pipeline.monitor.head["best"] == at.REFIT if serve == "best" else serve == "refit"
    return latest.fit if wanted and (latest := pipeline.refits.latest) else None


def describe_refit(fit: Fit | None, listing: Listing) -> dict[str, Any]:
    if fit is None or not fit.rows:
        return {"intercept": None, "coef": {}, "fill": {}, "lambda": None, "rows": 0}
    return listing.describe(fit.model) | {"lambda": fit.penalty, "rows": fit.rows}


def build(pipeline: Pipeline) -> dict[str, Any]:
    settings, monitor, refits, river = pipeline.settings, pipeline.monitor, pipeline.refits, pipeline.river
    columns, head, listing = pipeline.vocabulary.columns, monitor.head, Listing(pipeline.vocabulary)
    report: dict[str, Any] = counts(pipeline) | listing.counts()
    if pipeline.waiting:
        report["labels"] = pipeline.waiting.counts()
    sgd = monitor.figures(at.SGD) | listing.describe(pipeline.mix())
    refit = monitor.figures(at.REFIT) | describe_refit(served_refit(pipeline, "refit"), listing)
    models = {"sgd": sgd, settings.model: refit, "last_y": monitor.figures(at.LAST_Y)}
    served = monitor.figures(at.SERVED) | pipeline.residuals.figures(SERVED)
    best: str = settings.model if served_refit(pipeline, "best") else "sgd"

    size = min(refits.schedule.window, SAMPLE_CELLS // max(1, round(refits.shape.cells), refits.shape.dense))
    sample = refits.window.rows(size, columns)
    warnings = find_warnings(pipeline.roles, pipeline.units, pipeline.scales, sample, report, pipeline.mix)
    if pipeline.series:
        best, naive = FORECAST, models.pop("last_y")
        models = {FORECAST: served} | models | {"naive": naive}
        report |= reporting.figures(pipeline.series)
        warnings += reporting.warnings(pipeline.series)
    else:  # under a forecast, the shared models have no quantiles of their own
        sgd |= pipeline.residuals.figures(at.SGD)
        refit |= pipeline.residuals.figures(at.REFIT)
    if settings.alert:
        report["alerts"] = _alerts(pipeline)
    if river:
        models["river"] = monitor.figures(at.RIVER) | {"error": river.failure}
        if river.failure:
            warnings.append(f"The river baseline stopped ({river.failure}). Our models are unaffected.")
        elif (models["river"]["r2"] or 0) < -100 and (sgd["r2"] or 0) > -1:
            warnings.append("The river baseline has diverged at its default rate. Our models are unaffected.")
    tame = tame_rows(sample, columns)  # one wild value would set its column's deviation
    y_sum = head["y_sum"] + head["y_sum_error"]
    return report | {
        "best": best,
        "y_mean": metrics.finite(y_sum / report["learned"]) if report["learned"] else None,
        "alpha": metrics.finite(pipeline.learner.alpha),
        "fill": sgd["fill"],
        "deviation": spreads_of(sample if tame is None else select(sample, tame), columns).by_name(columns),
        "window": refits.schedule.window,
        "refit_every": refits.schedule.refit_every,
        "wild": refits.window.wild(columns),
        "drifts": int(head["drifts"]),
        "fields": pipeline.roles.describe(),
        "warnings": warnings,
        "served": {name: figure for name, figure in served.items() if name != "r2_frozen"},
        "models": models,
    }


def _alerts(pipeline: Pipeline) -> dict[str, Any]:
    residuals, series = pipeline.residuals, pipeline.series
    watches = series.arrays.watches[: series.head["held"]] if series else residuals.watch
    counts = {"count": int(residuals.head["alerts"]), "active": int(np.count_nonzero(watches["streak"]))}
    return counts | {"recent": list(residuals.recent_alerts)}


def verdict(pipeline: Pipeline) -> str | None:
    monitor = pipeline.monitor
    served = monitor.tallies(at.SERVED).recent
    ours, last_y = metrics.r2(served), metrics.r2(monitor.tallies(at.LAST_Y).recent)
    if ours is None or last_y is None:
        return None
    count = np.count_nonzero(~np.isnan(monitor.recent(at.SERVED)))
    is_sgd = np.array_equal(monitor.recent(at.SERVED), monitor.recent(at.SGD), equal_nan=True)
    if pipeline.series:
        return (
            f"Over the last {count:,} events, the forecast (R² {ours:.4g}) "
            f"{'beats' if ours > last_y else 'does not beat'} the naive one, "
            f"{reporting.naive(pipeline.series)} (R² {last_y:.4g})."
        )
    against_mean = "beats" if ours > 0 else "does not beat"
    against_last = "beats" if ours > last_y else "does not beat"
    joint = "and" if against_mean == against_last else "but"
    return (
        f"Over the last {count:,} events, {'SGD' if is_sgd else 'the served model'} "
        f"(R² {ours:.3g}) {against_mean} predicting the mean (R² 0) {joint} "
        f"{against_last} repeating the last y (R² {last_y:.3g})."
    )
