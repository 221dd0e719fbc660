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
    def __init__(self, fate: str) -> None:
        """`fate` ends the sentence "further rejected events ..."."""
        self._fate = fate
        self.count = 0

    def write(self, batch: Batch, outcome: Outcome) -> None:
        before, self.count = self.count, self.count + len(outcome.rejects)
        if not outcome.rejects or before > SHOWN:
            return
        for event in heapq.nsmallest(SHOWN - before, outcome.rejects):
            original = batch.block.originals.at(event) if batch.block.originals else None
            excerpt = f": {original[:_EXCERPT_BYTES].decode(errors='backslashreplace')}" if original else ""
            place = place_of(batch.places, event)
            log.warning(
                "rejected event %s of %s (%s)%s", place, batch.origin, outcome.rejects[event], excerpt
            )
        if self.count > SHOWN:
            log.warning("further rejected events %s", self._fate)

    def sync(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        pass
