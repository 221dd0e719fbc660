"""Fails a run whose input, as a whole, has nothing to learn from."""

import shlex
import time
from collections.abc import Collection

from stream_linreg.arrays import Outcome
from stream_linreg.errors import InputError
from stream_linreg.formats.envelopes.route import suggested_path
from stream_linreg.ports import Batch

# A new model gives up on a stream with no end in sight after this long, and this many events.
PATIENCE_SECONDS = 3.0
PATIENCE_UNLABELLED = 10
PATIENCE_REJECTED = 1000

_FIELDS_SHOWN = 40


def list_fields(names: Collection[str]) -> str:
    more = f" and {len(names) - _FIELDS_SHOWN} more" if len(names) > _FIELDS_SHOWN else ""
    return ", ".join(list(names)[:_FIELDS_SHOWN]) + more or "none"


class UsableInput:
    """Watches batches until one proves the input usable: an accepted event, and the target if one is due."""

    def __init__(self, target: str | None, fresh: bool = True, finite: bool = True) -> None:
        """`fresh` is for a model that has seen no event, and `finite` for an input whose end is in sight."""
        self._target = target
        self._fresh = fresh
        self._finite = finite
        self._proven = False
        self._accepted = 0
        self._rejected = 0
        self._first_reason = ""
        self._path: str | None = None
        self._fields: dict[str, None] = {}
        self._since: float | None = None

    @property
    def in_doubt(self) -> bool:
        return self._since is not None and not self._proven

    @property
    def blocks_checkpoints(self) -> bool:
        """A run that may yet fail must not move the position, or the corrected run would skip its input."""
        return self.in_doubt and (self._fresh or self._finite)

    def observe(self, batch: Batch, outcome: Outcome) -> None:
        if self._proven or not len(batch.block):
            return
        if self._since is None:
            self._since = time.monotonic()
            # An input that is resumed part-way was found usable by an earlier run.
            self._proven = not self._fresh and (batch.places.numbers[0] > 1 or bool(batch.places.prefixes))
        accepted = len(batch.block) - len(outcome.rejects)
        self._accepted += accepted
        self._rejected += len(outcome.rejects)
        self._proven |= accepted > 0 and (self._target is None or batch.block.target_seen)
        if len(self._fields) <= _FIELDS_SHOWN:
            self._fields.update(dict.fromkeys(batch.block.names))
        if self._target and not (self._proven or self._path):
            self._path = suggested_path(batch.block, self._target)
        if outcome.rejects and not self._first_reason:
            self._first_reason = outcome.rejects[min(outcome.rejects)]

    def check_so_far(self) -> None:
        if self._proven or self._since is None or self._finite or not self._fresh:
            return
        enough = self._accepted >= PATIENCE_UNLABELLED or self._rejected >= PATIENCE_REJECTED
        if enough and time.monotonic() - self._since >= PATIENCE_SECONDS:
            self.check_at_end()

    def check_at_end(self) -> None:
        if not self.in_doubt:
            return
        if not self._accepted:
            raise InputError(f"all {self._rejected:,} events were rejected; the first: {self._first_reason}")
        inside = (
            f"If the events are inside {self._path!r}, give --unwrap {shlex.quote(self._path)}. "
            if self._path
            else ""
        )
        raise InputError(
            f"no event has the target field {self._target!r}. Fields seen: {list_fields(self._fields)}. "
            f"{inside}Name the target with --target; if labels come later, join them with --id; "
            "to use a saved model, see `predict`"
        )
