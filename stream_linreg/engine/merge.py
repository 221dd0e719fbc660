"""The group's model: one exact fit of all its workers' windows, and their counts and scores added up."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_linreg.arrays import Columns, Ints
from stream_linreg.engine.predictor import Predictor
from stream_linreg.engine.report import describe_refit
from stream_linreg.engine.summary import WorkerSummary
from stream_linreg.features.encoder import Encoder
from stream_linreg.features.listing import Listing
from stream_linreg.features.roles import Roles, some
from stream_linreg.features.union import unite
from stream_linreg.features.vocabulary import Vocabulary
from stream_linreg.monitor.deviations import Spreads
from stream_linreg.monitor.metrics import figures, finite
from stream_linreg.settings.model import ModelSettings
from stream_linreg.solve.moments import Moments, merge, reindex
from stream_linreg.solve.refit import fit_moments

NAME = "group"

_COUNTS = ("events", "learned", "unlabelled", "rejected", "wild", "drifts")
_UNSCORED = dict.fromkeys(("r2", "rmse", "mae", "r2_total", "r2_frozen")) | {"scored": 0}


class Member(NamedTuple):
    summary: WorkerSummary
    age: int | None  # events that the others have learned since it left; None while it has not


class Merged(NamedTuple):
    report: dict[str, Any]
    predictor: Predictor | None  # None until an event has been learned


def merge_members(members: Mapping[str, Member], settings: ModelSettings) -> Merged:
    members = dict(sorted(members.items()))
    summaries = [member.summary for member in members.values()]
    windows = {name: _remaining(member) for name, member in members.items()}
    counted = [name for name, folds in windows.items() if folds]
    # Columns that only aged-out windows had are left behind.
    vocabulary, places = unite([members[name].summary.vocabulary for name in counted], settings)
    by_fold: list[list[Moments]] = [[] for _ in range(settings.folds)]
    for name, place in zip(counted, places, strict=True):
        # A worker that has never had a field has no stand-ins for it, yet they count in all its rows.
        copies = [
            (column, source) for column, absent, source in vocabulary.columns.stand_ins if absent not in place
        ]
        for number, fold in enumerate(windows[name]):
            by_fold[number % settings.folds].append(reindex(fold, place, copies))
    merged_folds = [merge(parts) for parts in by_fold]
    fit = fit_moments(merged_folds, vocabulary.columns, settings)

    counts = {name: sum(summary.report[name] for summary in summaries) for name in _COUNTS}
    y_sum = math.fsum(part for summary in summaries for part in summary.y_sum)
    refit = _UNSCORED | describe_refit(fit, Listing(vocabulary))
    lost = any(map(_has_lost, (members[name].summary.vocabulary for name in counted), places))
    report = counts | {
        "y_mean": finite(y_sum / counts["learned"]) if counts["learned"] else None,
        "alpha": None,
        "best": settings.model,
        "fill": refit["fill"],
        "deviation": _spreads(merge(merged_folds), vocabulary.columns).by_name(vocabulary.columns),
        "fields": Roles(Encoder(settings, vocabulary)).describe(),
        "warnings": _warnings([members[name].summary for name in counted], lost),
        "served": {
            key: figure for key, figure in _pooled(members.values(), "served").items() if key != "r2_frozen"
        },
        "models": {"sgd": _pooled(members.values(), "sgd"), settings.model: refit},
        "workers": {
            name: member.summary.report
            | {"left": member.age is not None, "rows_in_group": sum(fold.rows for fold in windows[name])}
            for name, member in members.items()
        },
    }
    learned = sum(members[name].summary.report["learned"] for name in counted)
    predictor = Predictor(NAME, fit.model, vocabulary, {"learned": learned}) if fit.rows else None
    return Merged(report, predictor)


@np.errstate(all="ignore")
def _spreads(moments: Moments, columns: Columns) -> Spreads:
    width, owners, is_value = len(columns.names), moments.terms >> 1, moments.terms & 1 == 0
    variance, present, mean = np.zeros(width), np.ones(width), np.zeros(width)
    variance[owners[is_value]] = moments.scatter.diagonal()[:-1][is_value] / moments.weight
    mean[owners[is_value]] = moments.mean[:-1][is_value]
    present[owners[~is_value]] = moments.mean[:-1][~is_value]
    # Moments count a missing number as their origin, and a prediction counts it as the mean.
    return Spreads(variance - np.where(present > 0, mean**2 * (1 / present - 1), 0), present)


def _has_lost(vocabulary: Vocabulary, place: Ints) -> bool:
    """Whether the group had no room for one of a worker's columns. That of its other levels never goes."""
    is_rest = np.arange(len(place)) == vocabulary.counts["rest"]
    return bool((place[vocabulary.columns.live & ~is_rest] < 0).any())


def _remaining(member: Member) -> list[Moments]:
    """The folds that would still have a row in the window, had the worker learned what others have since."""
    folds, room = member.summary.folds, member.summary.report["window"] - (member.age or 0)
    first = len(folds)
    while first and room > 0:
        first -= 1
        room -= folds[first].rows
    return folds[first:]


def _pooled(members: Collection[Member], model: str) -> dict[str, Any]:
    """Each event was scored by the worker that learned it. Only totals include workers that have left."""
    present = [member.summary.tallies[model] for member in members if member.age is None]
    recent = np.concatenate([np.zeros((0, 5)), *(tallies.recent for tallies in present)])
    frozen = np.concatenate([np.zeros((0, 4)), *(tallies.frozen for tallies in present)])
    lifetime = np.concatenate([member.summary.tallies[model].lifetime for member in members])
    own = [
        member.summary.report["models"] | {"served": member.summary.report["served"]} for member in members
    ]
    return figures(recent, lifetime, frozen) | {"scored": sum(models[model]["scored"] for models in own)}


def _warnings(summaries: Sequence[WorkerSummary], columns_lost: bool) -> list[str]:
    roles: dict[str, set[str]] = {}
    for summary in summaries:
        for field, role in summary.report["fields"].items():
            roles.setdefault(field, set()).add(role.partition(":")[0])
    warnings = []
    if mixed := [field for field, seen in roles.items() if {"numeric", "category"} <= seen]:
        warnings.append(
            f"Numbers to some workers and categories to others: {some(mixed)}. "
            "Name them in --categorical or --ignore, in a new --group."
        )
    if any(summary.vocabulary.counts["rest"] >= 0 for summary in summaries):
        warnings.append(
            "Workers have learned values or names that have no column. The group's model holds only columns, "
            "and takes those for unseen. Each worker's own model has its own: use --serve best or sgd."
        )
    if columns_lost:
        warnings.append(
            "The group's model has no room for some of its workers' columns or levels, and leaves them out."
        )
    return warnings
