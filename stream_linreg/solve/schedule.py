"""How long the window is, and at which event counts it is cut and refitted."""

from typing import NamedTuple

from stream_linreg import limits
from stream_linreg.errors import SettingsError
from stream_linreg.settings.model import ModelSettings

WINDOW = 50_000
REFIT_EVERY = 10_000
FIRST_REFIT = 16
YOUNG, YOUNG_EVERY = 20_000, 1_000
NARROW_RAMP, WIDE_RAMP = 2, 8
NARROW_COLUMNS = 150
CELL_BYTES, ROW_BYTES = 12, 16
MOST_SEGMENTS, SHORTEST_SEGMENT = 64, 256


class Schedule(NamedTuple):
    window: int = WINDOW
    refit_every: int = REFIT_EVERY
    ramp: int = NARROW_RAMP  # early refits come at this ratio of counts, until they are `refit_every` apart
    fewest: int = 0  # rows for an early refit

    @property
    def segment(self) -> int:
        return max(min(self.window // 5, self.refit_every), self.window // MOST_SEGMENTS, SHORTEST_SEGMENT)

    def next_seal(self, learned: int) -> int:
        return (learned // self.segment + 1) * self.segment

    def installed_at(self, asked_at: int) -> int:
        """Halfway to the next request. A young model's fit is quick and soon stale, so it is used at once."""
        return asked_at if self._is_young(asked_at) else (asked_at + self.next_refit(asked_at) + 1) // 2

    def _is_young(self, learned: int) -> bool:
        return self.ramp == NARROW_RAMP and learned < min(self.window, YOUNG)

    def next_refit(self, learned: int) -> int:
        """Often while the model is young, since each event then adds much to what is known."""
        early = FIRST_REFIT
        while early <= learned or early < self.fewest:
            early *= self.ramp
        young = self._is_young(learned)
        gap = min(max(YOUNG_EVERY, self.refit_every // 10), self.refit_every) if young else self.refit_every
        periodic = min((learned // every + 1) * every for every in (gap, self.refit_every))
        return early if early < min(gap, max(self.window, WINDOW) * 2) else periodic


class Shape(NamedTuple):
    columns: int = 0  # in use
    cells: float = 0.0  # values in the average row
    dense: int = 0  # places in the dense block, which take room even where they are missing


def plan(settings: ModelSettings, shape: Shape) -> Schedule:
    columns, cells, dense = shape
    row_bytes = ROW_BYTES + max(CELL_BYTES * cells, 8 * dense)
    window = settings.window or min(
        WINDOW, max(1, int(limits.DEFAULT_WINDOW_BYTES / row_bytes) // 1000) * 1000
    )
    if window * row_bytes > limits.MAX_WINDOW_BYTES:
        raise SettingsError(
            f"--window {window:,} needs {window * row_bytes / 2**30:,.1f} GiB at {cells:.0f} values an "
            f"event, over the limit of {limits.MAX_WINDOW_BYTES >> 30} GiB: use at most "
            f"{int(limits.MAX_WINDOW_BYTES / row_bytes):,}"
        )
    # Rough nanoseconds, so that refits take a minor share of the time at any width.
    solving = 450.0 * columns**2 + 0.2 * columns**3
    summing = 0.04 * cells**2 * min(window, WINDOW) if cells > 64 else 0.0
    every = max(1, round((solving + summing) / (50.0 + 2.0 * cells) / REFIT_EVERY)) * REFIT_EVERY
    if settings.fits_counts:  # such a fit passes over the whole window, and can reuse no segment's sums
        every = max(2 * every, WINDOW)
    if columns <= NARROW_COLUMNS:
        return Schedule(window, settings.refit_every or every)
    # With far fewer rows than columns, a fit takes long and explains next to nothing.
    return Schedule(window, settings.refit_every or every, WIDE_RAMP, columns // 4)
