"""What the daemon asks of an output."""

from typing import Any, Protocol

from stream_linreg.arrays import Outcome
from stream_linreg.sources.contract import Batch


class Sink(Protocol):
    def write(self, batch: Batch, outcome: Outcome) -> None:
        """Send this batch's share on at once."""

    def sync(self) -> dict[str, Any]:
        """Return once all that was written is durable, with the JSON to keep in the checkpoint."""

    def close(self) -> None: ...
