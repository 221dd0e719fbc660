"""Reads what release 0.1.0 saved, as today's named arrays.

Format 1 held the kernels' records whole, rows with a cell for every value, and one `learner` for both SGD and
the scores. Its blobs were all sealed, with arrays in NumPy's `.npy` format after the header.
"""

import io
from typing import Any

import msgspec
import numpy as np
from numpy.lib import format as npy

from stream_linreg.arrays import USUAL, Bytes, Floats, LinearModel, Rows
from stream_linreg.checkpoint import blobs
from stream_linreg.checkpoint.blobs import MANIFEST, BlobName, DamagedError, Read
from stream_linreg.features.identity import id_of, read_back, seed_of
from stream_linreg.features.tables import CROSS
from stream_linreg.jit.vector import LANES
from stream_linreg.join.kernels import WAITING
from stream_linreg.join.memos import SHORTEST_NOTE
from stream_linreg.join.pages import PAGE_BITS, PAGE_FLOATS, SIZE_BITS
from stream_linreg.learn.format_1 import learner_from_format_1
from stream_linreg.residuals import layout as residuals
from stream_linreg.residuals.store import form_of
from stream_linreg.rows import tail_owners
from stream_linreg.settings.model import FORMER_SETTINGS, ModelSettings
from stream_linreg.state import Arrays, State, by_field

# Format 1's vectors had these models in their first lanes. It did not score what was served.
_MODELS = ("sgd", "refit", "last_y", "river", "frozen_sgd", "frozen_refit")
_SGD, _REFIT, _FROZEN_SGD, _FROZEN_REFIT, _TARGET = 0, 1, 4, 5, 7
_TALLIED = ("count", "mean", "spread", "squared_error")
_FIGURES = LinearModel._fields[1:]


class _Blobs(msgspec.Struct):
    meta: dict[str, Any]
    arrays: BlobName
    parts: dict[str, BlobName]


def migrate(header: Any, read: Read) -> State:
    """An engine's state, or a worker's summary."""
    names = blobs.typed(MANIFEST, header, _Blobs)
    old = State(names.meta, _arrays(names.arrays, read))
    if "report" in old.meta:
        return _summary(old)
    parts = {part: _arrays(name, read) for part, name in names.parts.items()}
    settings, learner = msgspec.convert(old.meta["settings"], ModelSettings), old.part("learner")
    kinds, learned = old.arrays["vocabulary.kinds"], int(learner.arrays["head"]["learned"][0])
    state = State({"settings": FORMER_SETTINGS | old.meta["settings"], "counts": old.meta["counts"]})
    state.add("vocabulary", _vocabulary(old.part("vocabulary"), learned))
    state.add("roles", State(old.meta["roles"] | {"id": [settings.id, None]}))
    state.add("learner", State({}, learner_from_format_1(learner.arrays, settings, kinds)))
    state.add("monitor", _monitor(learner.arrays, kinds))
    if settings.interval:
        state.add("residuals", _residuals(learner.arrays["bands"], settings))
    state.add("refits", _refits(old.part("refits"), parts, learner.arrays, kinds))
    if "waiting" in old.meta:
        state.add("waiting", _waiting(old.part("waiting"), parts, kinds, settings))
    if "river" in old.meta:
        state.add("river", old.part("river"))
    return state


def _arrays(name: str, read: Read) -> Arrays:
    _, header, rest = blobs.unseal(name, read(name))
    reader = io.BytesIO(rest)
    try:
        return {key: npy.read_array(reader, allow_pickle=False) for key in header["names"]}
    except Exception as error:  # NumPy passes on whatever Python's own parser raises for a bad header
        raise DamagedError(f"{name} has an unreadable array ({error})") from None


def _vocabulary(old: State, learned: int) -> State:
    fields, columns = old.arrays["fields"], old.arrays["columns"]
    grown = max(learned, columns["seen"].max(initial=0))
    arrays = by_field("fields", fields) | by_field("columns", columns) | {"columns.kind": old.arrays["kinds"]}
    arrays |= {"counts.grown": np.array([grown]), "counts.asked": np.array([0])}
    arrays |= by_field("crosses", np.zeros(0, CROSS)) | {"fields.tried": fields["texts"]}
    for name, count in (("first_at", 0), ("text_at", grown), ("asked_at", 0), ("columnless", 0)):
        arrays[f"fields.{name}"] = np.full(len(fields), count)
    names, arrays["columns.knot"] = old.meta["names"], np.zeros(len(columns))
    for column in np.flatnonzero(old.arrays["kinds"] < USUAL).tolist():  # levels had other ids
        field, stem = old.meta["fields"][columns["field"][column]], names[column].removesuffix(f"#{column}")
        value = (stem if stem != names[column] and stem in names else names[column])[len(field) + 1 :]
        arrays["columns.hash"][column] = id_of(seed_of(field), read_back(value), False)
    return State({"fields": old.meta["fields"], "columns": names, "gapped": []}, arrays)


def _rows(old: Arrays, kinds: Bytes) -> Rows:
    # Where all rows had the same columns, those were saved once.
    cells = Rows(
        np.empty(0), old["starts"], np.resize(old["columns"], len(old["values"])), old["values"], old["y"]
    )
    owners, is_dense = tail_owners(cells), kinds[cells.columns] == USUAL
    dense, place_of = np.full((cells.size, np.sum(kinds == USUAL)), np.nan), np.cumsum(kinds == USUAL) - 1
    dense[owners[is_dense], place_of[cells.columns[is_dense]]] = cells.values[is_dense]
    starts = np.searchsorted(owners[~is_dense], np.arange(cells.size + 1))
    return Rows(dense, starts, cells.columns[~is_dense], cells.values[~is_dense], cells.y)


def _fixed(learner: Arrays, lane: int, kinds: Bytes) -> LinearModel:
    """Format 1 kept a model's prediction for an empty row, and nothing for columns that SGD had not seen."""
    figures = np.zeros((3, len(kinds)))
    figures[:, : len(learner["fixed"])] = [learner["fixed"][name][:, lane] for name in _FIGURES]
    return LinearModel(learner["head"]["fixed_base"][0, lane] - figures[2].sum(), *figures)


def _monitor(learner: Arrays, kinds: Bytes) -> State:
    head, ring, tallies = learner["head"], learner["ring"], learner["tallies"]
    kept = "in_span excused spans last_y y_sum y_sum_error usual_error drift_score drifts"
    arrays = {f"head.{name}": head[name] for name in kept.split()} | {"head.since_drift": head["drift_calm"]}
    arrays |= {"weights": np.ones(len(ring)), "served.scored": np.zeros(1)}
    arrays |= {"targets": ring[:, _TARGET], "served.recent": np.full(len(ring), np.nan)}
    arrays |= {f"served.{name}": np.zeros(len(tallies)) for name in _TALLIED}
    for lane, model in enumerate(_MODELS):
        arrays[f"{model}.recent"] = ring[:, lane]
        arrays[f"{model}.scored"] = tallies["count"][:2, [lane]].sum(axis=0)
        arrays |= {f"{model}.{name}": tallies[name][:, lane] for name in _TALLIED}
        if lane in (_FROZEN_SGD, _FROZEN_REFIT):
            fixed = _fixed(learner, lane, kinds)
            arrays |= {f"{model}.{name}": getattr(fixed, name) for name in _FIGURES}
            arrays[f"{model}.base"] = np.array([fixed.centre + fixed.missing[kinds != USUAL].sum()])
    return State({}, arrays)


def _residuals(bands: Any, settings: ModelSettings) -> State:
    """Format 1's interval was one multiple of the mean error on each side, for every event."""
    terms = np.zeros((len(bands), 2, LANES))
    terms[:, :, residuals.CONSTANT] = bands["multiple"][:, None] * [-1, 1]
    arrays = {f"errors.{name}": bands[name] for name in ("quick", "steady", "seen")}
    arrays |= {"errors.usual": bands["steady"], "head.lessons": bands["seen"][:1]}
    arrays |= {"multiples.terms": terms, "multiples.seen": np.column_stack([bands["seen"]] * 2)}
    arrays |= {f"interval.{name}": np.append(bands[name], 0) for name in ("offered", "covered")}
    return State({"levels": settings.quantile_levels, "interval": settings.interval, "alerts": []}, arrays)


def _notes(memos: Floats, settings: ModelSettings) -> Floats:
    """What is noted today of the intervals that waiting events were given."""
    centres, widths, notes = (
        memos[:, 8:10],
        memos[:, 14:],
        np.full((len(memos), residuals.note_length(2)), np.nan),
    )
    notes[:, :SHORTEST_NOTE] = notes.shape[1], 1.0, form_of(settings.quantile_levels), 0.0
    notes[:, [residuals.OFFERED_AT, residuals.FLOOR, residuals.SERVED_BY, residuals.UNIT]] = (
        np.inf,
        -np.inf,
        _SGD,
        1.0,
    )
    notes[:, residuals.CENTRE : residuals.CENTRE + 2] = centres
    ends = np.stack([centres - widths, centres + widths], axis=2).reshape(-1, 4)
    notes[:, residuals.QUANTILES : residuals.QUANTILES + 4] = ends
    return notes


def _refits(old: State, parts: dict[str, Arrays], learner: Arrays, kinds: Bytes) -> State:
    segments = [
        *((first, parts[name]) for first, name in old.meta["sealed"]),
        (old.meta["open_first"], old.arrays),
    ]
    window = State({"segments": len(segments), "wild": old.meta["wild"]})
    for number, (first, arrays) in enumerate(segments):
        keep = {"keep": arrays["keep"]} if "keep" in arrays else {}
        window.add(str(number), State({"first": first}, _rows(arrays, kinds)._asdict() | keep))
    columns, cells = old.meta["shape"]
    state = State({"shape": {"columns": columns, "cells": cells, "dense": int(np.sum(kinds == USUAL))}})
    state.add("window", window)
    if fit := old.meta.get("fit"):
        latest = LinearModel(old.arrays["centre"][0], *old.arrays["fit"])
        state.add("latest", State(fit, {name: np.atleast_1d(a) for name, a in latest._asdict().items()}))
        # The fit that predicted the stream may be an earlier one, whose event count was not saved.
        if not np.isnan((scored := _fixed(learner, _REFIT, kinds)).centre):
            meta = fit | {"at": fit["at"] - 1, "lambda": old.meta["penalty"][1] or fit["lambda"]}
            state.add(
                "installed", State(meta, {name: np.atleast_1d(a) for name, a in scored._asdict().items()})
            )
    return state


def _waiting(old: State, parts: dict[str, Arrays], kinds: Bytes, settings: ModelSettings) -> State:
    arrays, slots = {"asked": old.arrays["asked"]}, [np.zeros(1, np.int64)]
    for name in old.meta["parts"]:
        floats, starts = _records(parts.pop(name), kinds, settings)
        first = 0
        while first < len(starts) - 1:
            end, page = np.searchsorted(starts, starts[first] + PAGE_FLOATS, "right") - 1, len(arrays) - 1
            arrays[f"pages.{page}"] = floats[starts[first] : starts[end]].copy()
            slots.insert(-1, (page << PAGE_BITS) + starts[first:end] - starts[first])
            first = end
    entries = old.arrays["entries"]
    arrays |= by_field("entries", entries, "goal") | by_field("ledger", old.arrays["book"])
    arrays["entries.slot"] = np.concatenate(slots)[np.where(entries["state"] == WAITING, entries["slot"], -1)]
    return State({}, arrays | {"entries.frozen": np.zeros(len(entries), np.bool_)})


def _records(part: Arrays, kinds: Bytes, settings: ModelSettings) -> tuple[Floats, Any]:
    """Waiting rows as the records of `join.pages`, end to end, and where each starts."""
    rows, memos = _rows(part, kinds), part["memos"].reshape(-1, 16)
    # The last two lanes held the intervals' half-widths. Now they hold what was served, which is unknown.
    notes = [_notes(memos, settings)] if settings.interval else []
    memos = np.column_stack([memos[:, :14], np.full((rows.size, 2), np.nan), *notes])
    fixed = 1 + memos.shape[1] + rows.width
    starts = fixed * np.arange(rows.size + 1) + 2 * rows.starts
    headers = np.diff(starts) | memos.shape[1] << SIZE_BITS | rows.width << 2 * SIZE_BITS
    floats, in_tail = np.empty(starts[-1]), np.ones(starts[-1], np.bool_)
    in_tail[starts[:-1, None] + np.arange(fixed)] = False
    floats[~in_tail] = np.column_stack([headers, memos, rows.dense]).ravel()
    floats[in_tail] = np.column_stack([rows.columns, rows.values]).ravel()
    return floats, starts


def _summary(old: State) -> State:
    report, tallies = old.meta["report"], old.arrays["tallies"]
    served = dict.fromkeys(("r2", "rmse", "mae", "r2_total")) | {"scored": 0}
    meta = {"report": report | {"served": served}, "folds": len(old.meta["rows"]), "y_sum": old.meta["y_sum"]}
    state = State(meta)
    state.add("vocabulary", _vocabulary(State(old.meta["vocabulary"], old.arrays), report["learned"]))
    for number, rows in enumerate(old.meta["rows"]):
        state.add(f"fold {number}", State({"rows": rows}, old.part(str(number)).arrays))

    def table(records: Any, lane: int) -> Floats:
        return np.stack([records[name][:, lane] for name in _TALLIED], axis=1)

    recent = table(old.arrays["recent"], _SGD)
    recent = np.column_stack([recent, recent[:, 0] * (report["models"]["sgd"]["mae"] or 0)])
    scored = {
        "recent": recent,
        "lifetime": table(tallies[:2], _SGD),
        "frozen": table(tallies[2:], _FROZEN_SGD),
    }
    state.add("sgd", State({}, scored))
    state.add("served", State({}, {name: rows[:0] for name, rows in scored.items()}))
    return state
