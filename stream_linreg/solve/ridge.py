"""Ridge and least squares from mean products, whose last line is y's."""

import numpy as np

from stream_linreg.arrays import Floats

# Largest first, so that a tie goes to the simpler model.
PENALTIES = 10.0 ** np.arange(4, -8.1, -0.5)

# Below this share of the largest eigenvalue, an eigenvalue of the moments is rounding error.
_RANK_TOLERANCE = 1e-13
# From this λ up, the penalty alone keeps the equations well conditioned.
_SAFE_PENALTY = 1e-8
# A feature with less weight than this in the null space takes no part in a dependence.
_NULL_WEIGHT = 1e-7


def ridge_path(products: Floats, penalties: Floats) -> Floats:
    """θ by problem, feature and penalty, for a stack of problems."""
    spectrum, basis = np.linalg.eigh(products[:, :-1, :-1])
    along = basis.transpose(0, 2, 1) @ products[:, :-1, -1:]
    return np.asarray(basis @ (along / (np.abs(spectrum)[:, :, None] + penalties)))


def ridge(products: Floats, penalty: float, scale: Floats) -> Floats:
    """θ for one penalty. At 0 it is least squares, of least norm in the features' own units."""
    gram, target = products[:-1, :-1], products[:-1, -1]
    # Uncentred features can be so large that the penalty is lost in rounding.
    if penalty >= _SAFE_PENALTY and penalty > _RANK_TOLERANCE * gram.trace():
        shifted = gram.copy()
        shifted.reshape(-1)[:: len(gram) + 1] += penalty
        return np.asarray(np.linalg.solve(shifted, target), np.float64)
    size = np.sqrt(gram.diagonal() + penalty)
    spectrum, basis = np.linalg.eigh((gram + penalty * np.eye(len(gram))) / size / size[:, None])
    real = spectrum > _RANK_TOLERANCE * spectrum.max(initial=0.0)
    theta = basis[:, real] @ (target / size @ basis[:, real] / spectrum[real])
    return np.asarray(least_norm(theta, basis[:, ~real], size * (1.0 if penalty else scale)) / size)


def least_norm(theta: Floats, null: Floats, scale: Floats) -> Floats:
    """Move `theta` along the orthonormal columns of `null` until `theta / scale` is shortest."""
    if not null.size:
        return theta
    null = null * (np.linalg.norm(null, axis=1) > _NULL_WEIGHT)[:, None]
    step = np.linalg.lstsq(null / scale[:, None], theta / scale, rcond=_NULL_WEIGHT)[0]
    return np.asarray(theta - null @ step)
