"""Locally weighted regression: for each query, least squares under weights exp(−‖z − zᵢ‖² / 2σ²)."""

from typing import Literal

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import Columns, Flags, Floats, Rows
from stream_linreg.errors import InputError
from stream_linreg.solve.moments import summarise
from stream_linreg.solve.problem import Problem
from stream_linreg.solve.ridge import RANK_TOLERANCE

_QUERIES = 256
_BLOCK_ROWS = 256
# Up to this many features, one matrix product sums the equations of many queries faster than one each.
_NARROW = 64
# Equations with a smaller eigenvalue than this share of their size have lost too many digits.
_WELL_POSED = 1e-8
# The nearest row weighs 1. A direction with less weighted spread than this keeps the global slope.
_LEAST_SPREAD = 1e-8
_LEAST_LOG_WEIGHT = -50.0
# Log weights are differences of products, and lose too many digits when those are larger than this.
_LARGEST_PRODUCT = 1e6
_FARTHEST = 1e100
_NARROWEST = 1e-20
_TRIAL_QUERIES = 200
_TRIAL_FOLDS = 10


class LocalModel:
    """Rows, all with a y, prepared for queries. z is their features, standardised over them."""

    def __init__(self, rows: Rows, columns: Columns, bandwidth: float | Literal["auto"]) -> None:
        if not rows.size:
            raise InputError("local regression needs rows to weigh, and there are none")
        self._problem = problem = Problem([summarise(rows, columns)], columns, intercept=True)
        if rows.size * len(problem.terms) > limits.MAX_LOCAL_NUMBERS:
            raise InputError(
                f"{rows.size:,} rows of {len(problem.terms):,} features are too many for local regression, "
                f"which holds at most {limits.MAX_LOCAL_NUMBERS:,} numbers: use a smaller --window"
            )
        spectrum, basis = np.linalg.eigh(problem.products[:-1, :-1])
        real = spectrum > RANK_TOLERANCE * spectrum.max(initial=0.0)
        self._whiten = basis[:, real] / np.sqrt(spectrum[real])
        z = problem.features(rows)
        # Local fits model the global fit's residuals, so far from all rows the global fit is what remains.
        design = self._design(z)
        self._global = np.append(problem.means[-1], problem.products[-1, :-1] @ self._whiten)
        self._points = np.column_stack(
            (z, -0.5 * np.einsum("ij,ij->i", z, z), np.log(rows.all_weights), np.ones(rows.size))
        )
        self._table = np.column_stack((design, rows.y - design @ self._global))
        self.bandwidth = self._choose_bandwidth() if bandwidth == "auto" else float(bandwidth)

    def predict(self, queries: Rows) -> Floats:
        out = np.empty(queries.size)
        for first in range(0, queries.size, _QUERIES):
            z = self._problem.features(queries.cut(first, first + _QUERIES)).clip(-_FARTHEST, _FARTHEST)
            design = self._design(z)
            local = _local_fits(self._points, self._table, z, self.bandwidth)
            out[first : first + _QUERIES] = np.einsum("ij,ij->i", design, self._global + local)
        return out

    def _design(self, z: Floats) -> Floats:
        return np.column_stack((np.ones(len(z)), z @ self._whiten))

    def _choose_bandwidth(self) -> float:
        """Narrow σ until two steps in a row fail to predict held-out rows better."""
        size, width = len(self._points), self._points.shape[1] - 3
        best_bandwidth = bandwidth = 8 * np.sqrt(max(width, 1))
        if size < 3:
            return float(bandwidth)
        trials = np.random.default_rng(0).permutation(size)[:_TRIAL_QUERIES]
        groups = np.array_split(trials, -(-len(trials) // max(size // _TRIAL_FOLDS, 1)))
        rests = [(np.delete(self._points, held, 0), np.delete(self._table, held, 0)) for held in groups]
        best_error, misses = np.inf, 0
        while misses < 2 and bandwidth > 1 / size:
            error = 0.0
            for held, (points, table) in zip(groups, rests, strict=True):
                local = _local_fits(points, table, self._points[held, :-3], bandwidth)
                fitted = np.einsum("ij,ij->i", self._table[held, :-1], local)
                error += float(np.sum(np.exp(self._points[held, -2]) * (self._table[held, -1] - fitted) ** 2))
            if error < best_error:
                best_error, best_bandwidth, misses = error, bandwidth, 0
            elif bandwidth < np.sqrt(width) / 2:  # wider ones differ by little more than noise
                misses += 1
            bandwidth /= 2 if bandwidth > np.sqrt(width) else np.sqrt(2)
        return float(best_bandwidth)


def _local_fits(points: Floats, table: Floats, z: Floats, bandwidth: float) -> Floats:
    """For each query, the weighted fit of the table's last column on its others."""
    # probe · point is the log weight plus a constant, which is later chosen so the nearest row weighs 1.
    ones = np.ones((len(z), 1))
    probes = np.hstack((np.hstack((z, ones)) / max(bandwidth, _NARROWEST) ** 2, ones, 0 * ones))
    size = table.shape[1]
    fits = np.empty((len(z), size - 1))
    solved = np.zeros(len(z), np.bool_)
    if size <= _NARROW:
        sums, solved = _weighted_products(points, table, probes)
        spectrum = np.linalg.eigvalsh(sums[:, :-1, :-1])
        solved &= spectrum[:, 0] > _WELL_POSED * spectrum[:, -1]
        fits[solved] = np.linalg.solve(sums[solved, :-1, :-1], sums[solved, :-1, -1:])[:, :, 0]
    for query in np.flatnonzero(~solved):
        log_weights = points @ probes[query]
        fits[query] = _careful_fit(table, log_weights - log_weights.max())
    return fits


def _weighted_products(points: Floats, table: Floats, probes: Floats) -> tuple[Floats, Flags]:
    """Each query's weighted sums of products of the table's columns, and whether they can be trusted."""
    blocks = [slice(first, first + _BLOCK_ROWS) for first in range(0, len(points), _BLOCK_ROWS)]
    across = np.ascontiguousarray(probes.T)
    peak = np.max([(points[block] @ across).max(axis=0) for block in blocks], axis=0)
    across[-1] = -peak
    first, second = np.triu_indices(table.shape[1])
    packed = np.zeros((len(first), len(probes)))
    for block in blocks:
        weights = points[block] @ across
        np.exp(weights.clip(_LEAST_LOG_WEIGHT, 0.0, out=weights), out=weights)
        lines = np.ascontiguousarray(table[block].T)
        packed += (lines[first] * lines[second]) @ weights
    sums = np.empty((len(probes), table.shape[1], table.shape[1]))
    sums[:, first, second] = sums[:, second, first] = packed.T
    return sums, np.abs(peak) < _LARGEST_PRODUCT


def _careful_fit(table: Floats, log_weights: Floats) -> Floats:
    """One fit from the rows that weigh anything, centred on them so that few digits are lost."""
    near = np.flatnonzero(log_weights > _LEAST_LOG_WEIGHT)
    weights, local = np.exp(log_weights[near]), table[near, 1:]
    mean = weights @ local / weights.sum()
    local -= mean
    local *= np.sqrt(weights)[:, None]
    products = local.T @ local
    spectrum, basis = np.linalg.eigh(products[:-1, :-1])
    if len(spectrum) and spectrum[0] > max(_WELL_POSED * spectrum[-1], _LEAST_SPREAD**2):
        slopes = basis @ (products[-1, :-1] @ basis / spectrum)
    else:
        triangle = np.asarray(np.linalg.qr(local, mode="r"))
        left, singular, right = np.linalg.svd(triangle[:, :-1], full_matrices=False)
        real = singular > _LEAST_SPREAD
        slopes = (triangle[:, -1] @ left[:, real] / singular[real]) @ right[real]
    return np.append(mean[-1] - mean[:-1] @ slopes, slopes)
