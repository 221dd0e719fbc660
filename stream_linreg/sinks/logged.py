"""The first few rejected events, said on stderr."""

import heapq
import logging
from typing import Any

from stream_linreg.arrays import Outcome
from stream_linreg.sinks.format import place_of
from stream_linreg.sources.contract import Batch

log = logging.getLogger("stream_linreg")

SHOWN = 5
_EXCERPT_BYTES = 120


class LoggedRejects:
    def __init__(self, kept_in: str | None) -> None:
        self._kept_in = kept_in
        self._count = 0

    def write(self, batch: Batch, outcome: Outcome) -> None:
        if not outcome.rejects or self._count > SHOWN:
            return
        for event in heapq.nsmallest(SHOWN - self._count, outcome.rejects):
            original = batch.block.originals.at(event) if batch.block.originals else None
            excerpt = f": {original[:_EXCERPT_BYTES].decode(errors='backslashreplace')}" if original else ""
            place = place_of(batch.places, event)
            log.warning(
                "rejected event %s of %s (%s)%s", place, batch.origin, outcome.rejects[event], excerpt
            )
        self._count += len(outcome.rejects)
        if self._count > SHOWN:
            fate = (
                f"go to {self._kept_in}" if self._kept_in else "are only counted; --rejects FILE keeps them"
            )
            log.warning("further rejected events %s", fate)

    def sync(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        pass
