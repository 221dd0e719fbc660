"""Which lessons the shared models take, when there are keys. A key's own model takes them all.

A key that is far noisier than most gets a share in inverse proportion to its variance, as in weighted least
squares. And among many keys all get a share, so that the refit's window reaches back over whole seasons: in
a few hours of ten thousand keys, nothing shows what last week is good for.
"""

from stream_linreg.jit import inline
from stream_linreg.series.layout import Series
from stream_linreg.series.population import toward_median
from stream_linreg.times.calendar import DAY

NOISY = 1.5  # a key's error over that of most, from which its share falls
CYCLES = 2.0  # of the longest season, that the window is to cover
LONGEST = 7 * DAY  # a sample of years would leave too few rows for what is new this month
MANY_LEVELS = 1000  # from which each is too rare to be learned from a sample


@inline
def pass_time(series: Series, elapsed: float) -> None:
    """Count a lesson that is this much later than the latest so far."""
    sample = series.sample[0]
    if elapsed > 0 and len(series.seasons):
        span = CYCLES * min(series.seasons[len(series.seasons) - 1].period, LONGEST)
        sample.lessons *= max(1.0 - elapsed / span, 0.0)
    sample.lessons += len(series.seasons) > 0


@inline
def takes(series: Series, error: float, levels: int) -> bool:
    """`error` is the usual one of the lesson's key, over its scale; or 0 if that is not known."""
    sample = series.sample[0]
    share = sample.window / sample.lessons if sample.lessons > sample.window and levels < MANY_LEVELS else 1.0
    if error > 0:
        sample.usual_error = toward_median(sample.usual_error, error)
        share *= min(NOISY * sample.usual_error / error, 1.0) ** 2
    sample.turn += share
    has_turn = sample.turn >= 1
    sample.turn -= has_turn
    return bool(has_turn)
