"""How much an event counts in a step: its weight over the usual one, so that no unit of weight matters."""

from stream_linreg.jit import inline
from stream_linreg.jit.words import likely
from stream_linreg.learn.model import Model

WEIGHT_MEMORY = 10_000.0  # events; long, so that a spell of light events teaches little
CURVATURE_MEMORY = 256.0  # short, since counts may fall a thousandfold and must still be followed
REVIEW_EVERY, STALE = 64, 4.0  # events; a mean that is so many times their greatest is of a time that is over
HEAVIEST = 1000.0  # usual weights, so that one vast weight does not silence all that follows
HEAVIEST_PLAIN = 10.0  # under a numeric α, whose step can overshoot


@inline
def relative(model: Model, weight: float) -> float:
    usual = model.experts[0].usual_weight
    return float(min(weight / usual, HEAVIEST)) if usual > 0 else 1.0


@inline
def _followed(usual: float, value: float, count: float) -> float:
    return usual + (min(value, HEAVIEST * usual) - usual) / count if usual > 0 else value


@inline
def take(model: Model, weight: float, curvature: float) -> float:
    """Note a row's weight and its loss's curvature, and give how many usual rows it counts as."""
    state = model.experts[0]
    if likely(weight == state.usual_weight and curvature == state.usual_curvature):
        return 1.0
    share = relative(model, weight) * (
        curvature / state.usual_curvature if state.usual_curvature > 0 else 1.0
    )
    count = state.learned + 1.0
    state.usual_weight = _followed(state.usual_weight, weight, min(count, WEIGHT_MEMORY))
    state.usual_curvature = _followed(state.usual_curvature, curvature, min(count, CURVATURE_MEMORY))
    state.greatest_curvature = max(state.greatest_curvature, curvature)
    if count % REVIEW_EVERY == 0:
        state.usual_curvature = min(state.usual_curvature, STALE * state.greatest_curvature)
        state.greatest_curvature = 0.0
    return float(min(max(share, 1e-100), HEAVIEST_PLAIN if model.options[0].alpha else HEAVIEST))
