"""A block's scored labels: their keys by name, and the latest alerts among them."""

from typing import Any

import numpy as np

from stream_linreg.arrays import PADDING, Bytes, Scored, Texts
from stream_linreg.jit.vector import Records
from stream_linreg.monitor.metrics import finite
from stream_linreg.residuals.layout import LINE

RECENT_ALERTS = 10


class Lines:
    def __init__(self, size: int) -> None:
        self.records = np.zeros(size, LINE)
        self.records["y"], self.records["slot"] = np.nan, -1
        self._starts, self._ends = np.full((2, size), -1)
        self._names: list[Bytes] = []
        self._bytes = 0

    def name_keys(self, keys: Records, names: Bytes) -> None:
        """Those of the lines so far. Call it before any key is evicted, which moves the others."""
        lines = np.flatnonzero(self.records["slot"] >= 0)
        slots, which = np.unique(self.records["slot"][lines], return_inverse=True)
        starts, sizes = (keys[field][slots].astype(np.int64) for field in ("name_start", "name_size"))
        places = sizes.cumsum() - sizes
        self._names.append(names[np.repeat(starts - places, sizes) + np.arange(sizes.sum())])
        self._starts[lines], self._ends[lines] = (
            self._bytes + places[which],
            self._bytes + (places + sizes)[which],
        )
        self._bytes += len(self._names[-1])
        self.records["slot"][lines] = -1

    def scored(self, ids: Texts | None) -> Scored:
        data = np.concatenate([*self._names, np.zeros(PADDING, np.uint8)])
        keys = Texts(data, self._starts, self._ends) if self._names else None
        y, y_pred, z, alert = (self.records[name] for name in ("y", "y_pred", "z", "alert"))
        return Scored(y, y_pred, z, alert, ids, keys)


def latest_alerts(scored: Scored, events_before: int) -> list[dict[str, Any]]:
    """Newest first."""
    alerts = []
    for i in np.flatnonzero(scored.alert)[: -RECENT_ALERTS - 1 : -1].tolist():
        key = scored.keys.at(i) if scored.keys else None
        named = {"event": events_before + i + 1, "key": None if key is None else key.decode(errors="replace")}
        alerts.append(named | {name: finite(getattr(scored, name)[i]) for name in ("y", "y_pred", "z")})
    return alerts
