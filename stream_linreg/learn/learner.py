"""The owner of the learner's arrays: settings and columns in, the mix and saved state out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_linreg.arrays import OCCASIONAL, USUAL, Bytes, Floats, Ints, LinearModel
from stream_linreg.jit.vector import LANES, aligned_zeros
from stream_linreg.learn import experts, sgd
from stream_linreg.learn import model as m
from stream_linreg.learn.preconditioner import SAMPLE, SAMPLE_A_NUMBER
from stream_linreg.learn.scaler import WILD
from stream_linreg.limits import MAX_COLUMNS, MAX_PRECONDITIONED
from stream_linreg.loss import LOSSES
from stream_linreg.settings.model import ModelSettings

Arrays = dict[str, NDArray[Any]]


class Learner:
    """Arrays have room for the column limit from the start; untouched pages cost no memory."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings, self.width = settings, 0
        self.model = model = m.Model(
            options=aligned_zeros(1, m.OPTIONS),
            experts=aligned_zeros(1, m.EXPERTS),
            mixer=aligned_zeros(1, m.MIXER),
            preconditioner=aligned_zeros(1, m.PRECONDITIONER),
            scratch=aligned_zeros(1, m.SCRATCH),
            theta=aligned_zeros(m.TERMS, m.VECTORS),
            pending=aligned_zeros(m.TERMS, m.VECTORS),
            terms=aligned_zeros(m.TERMS, m.TERM),
            scalers=aligned_zeros(m.INTERCEPT // LANES + 1, m.SCALER),
            kinds=np.zeros(MAX_COLUMNS, np.uint8),
            dense_columns=np.zeros(MAX_COLUMNS, np.int32),
        )
        for name in (
            "power",
            "alpha_min",
            "l1",
            "l2",
            "batch_size",
            "standardize",
            "intercept",
        ):
            model.options[name] = getattr(settings, name)
        model.options["alpha"] = 0 if settings.alpha == "auto" else settings.alpha
        model.options["loss"] = LOSSES[settings.loss]
        model.options["has_curves"] = bool(settings.curves)
        model.options["centred"] = settings.standardize and settings.intercept
        model.mixer["weights"][0, 0] = model.experts["decay"] = 1
        self._experts, self._weights = model.experts[0], model.mixer["weights"][0]

    @property
    def learned(self) -> int:
        return int(self._experts["learned"])

    @property
    def diverged(self) -> bool:
        return bool(self._experts["diverged"])

    @property
    def alpha(self) -> float:
        """The next step's α; under auto, the experts' mean on a slope, by the size of their weights."""
        settings, age = self.settings, self._experts["age"]
        if settings.alpha != "auto":
            return float(
                max(settings.alpha_min, settings.alpha / (self._experts["steps"] + 1) ** settings.power)
            )
        alphas = experts.SLOPE_GAIN * self._experts["decay"] / max(1, self.model.options["dense_width"][0])
        alphas[0] = experts.FIRST_GAIN / (1 + age[0])
        return float(np.average(alphas, weights=np.abs(self._weights)))

    def follow_columns(self, kinds: Bytes) -> None:
        """Take in the columns that the vocabulary has added, or brought out of hiding."""
        known = self.width
        self._set_columns(kinds)
        if len(kinds) > known and (kinds[known:] == USUAL).any():
            # The weights have a new number to share the work with, so α starts to decay again.
            self._experts["age"] = self._experts["calm"] = 0
            self.model.preconditioner[["age", "next_inversion", "held"]] = 0

    def introduce(self, kinds: Bytes, recent: Floats) -> None:
        """Take in new dense columns whose past is known: `recent` has the dense values of the latest rows.

        Their scalers and the covariance start from those rows, so α need not start again.
        """
        model, known, width = self.model, int(self.model.options["dense_width"][0]), recent.shape[1]
        mean, scale = (model.scalers[name][divmod(np.arange(known), LANES)] for name in ("mean", "scale"))
        recent = recent[~(np.abs(recent[:, :known] - mean) > WILD * scale).any(axis=1)]
        if width == known or not len(recent):
            return
        self._set_columns(kinds)
        new, values = divmod(np.arange(known, width), LANES), recent[:, known:]
        mean = np.r_[mean, values.mean(axis=0)]
        model.scalers["mean"][new] = model.scalers["anchor"][new] = mean[known:]
        model.scalers["count"][new], model.scalers["variance"][new] = len(values), values.var(axis=0)
        model.scalers["peak"][new] = np.abs(values - mean[known:]).max(axis=0)

        state, size = model.preconditioner[0], min(width, MAX_PRECONDITIONED)
        rows = recent[:: 1 + len(recent) // (2 * (SAMPLE + SAMPLE_A_NUMBER * size))]
        inputs = (np.where(rows == rows, rows, mean) - mean * model.options["centred"])[:, :size]
        products = np.einsum("ij,ik->jk", inputs, inputs) / len(inputs)  # BLAS would decide the bits
        products = np.pad(products, ((0, 0), (0, -size % LANES)))
        state["covariance"][: products.size] = products.ravel()
        state["age"], state["next_inversion"], state["held"] = len(recent), 0, 0

    def _set_columns(self, kinds: Bytes) -> None:
        self.model.kinds[: len(kinds)] = kinds
        if len(kinds) != self.width:
            dense = np.flatnonzero(kinds == USUAL)
            self.model.dense_columns[: len(dense)] = dense
            self.model.options["dense_width"], self.width = len(dense), len(kinds)

    def _slopes(self) -> tuple[Ints, Ints]:
        """The numeric columns, and their slopes' terms."""
        kinds = self.model.kinds[: self.width]
        columns = np.flatnonzero(kinds >= USUAL)
        is_dense = kinds[columns] == USUAL
        return columns, np.where(is_dense, is_dense.cumsum() - 1, m.SLOPES + columns)

    def mix(self) -> LinearModel:
        out = np.empty((3, self.width))
        return LinearModel(sgd.write_mix(self.model, out, self.width), *out)

    def adopt(self, fit: LinearModel) -> None:
        """Start every expert from a fitted model, which has an entry for each of the learner's columns."""
        model, (columns, slopes) = self.model, self._slopes()
        mean, scale = (model.scalers[name][divmod(slopes, LANES)] for name in ("mean", "scale"))
        coef, fill, missing = fit.coef[columns], fit.fill[columns], fit.missing[columns]
        at_centre = coef * (mean * model.options["centred"] - fill)
        occasional = model.kinds[columns] == OCCASIONAL
        levels = fit.coef.copy()
        levels[columns] = np.where(occasional, at_centre - missing, missing - coef * (mean - fill))
        intercept = fit.centre + np.where(occasional, missing, at_centre).sum()

        indices = np.r_[m.INTERCEPT, slopes, m.LEVELS + np.arange(self.width)]
        model.theta["each"][indices] = np.r_[intercept, coef, levels][:, None]
        model.terms["unpenalised"][indices] = np.r_[
            0, coef * (scale if self.settings.standardize else 1), levels
        ]
        model.terms["updated_at"][indices] = self.learned + 1
        model.pending["each"][indices] = model.preconditioner["held"] = 0

    def follow_settings(self, saved: ModelSettings) -> None:
        """Carry a restored model over to the settings that have changed since it was saved."""
        if any(
            getattr(saved, name) != getattr(self.settings, name)
            for name in ("alpha", "batch_size", "l1", "l2")
        ):
            self.adopt(self.mix())
            self._experts["in_batch"], self._weights[:] = 0, np.eye(LANES)[0]
            self.model.preconditioner[["age", "next_inversion"]] = 0

    def _saved(self) -> Iterator[tuple[str, NDArray[Any], Any]]:
        """Each saved array's name, and where it lies. A size comes before the arrays of that size."""
        model, slopes = self.model, np.r_[m.INTERCEPT, self._slopes()[1]]
        for part in ("experts", "mixer"):
            for name in getattr(model, part).dtype.names:
                if name != "last_restart":
                    yield f"{part}.{name}", getattr(model, part)[name], 0
        for name in m.SCALER.names or ():
            yield f"scaler.{name}", model.scalers[name], divmod(slopes, LANES)
        for part, indices in (("slopes", slopes), ("levels", m.LEVELS + np.arange(self.width))):
            yield f"{part}.theta", model.theta["each"], indices
            for name in ("count", "updated_at", "unpenalised"):
                yield f"{part}.{name}", model.terms[name], indices
            if self._experts["in_batch"]:
                yield f"{part}.pending", model.pending["each"], indices

        state, width = model.preconditioner, int(model.options["dense_width"][0])
        for name in ("held", "age", "next_inversion"):
            yield f"preconditioner.{name}", state[name], 0
        held, size = state["held"][0], min(width, MAX_PRECONDITIONED) * bool(state["age"][0])
        for name in ("gradients", "curvatures"):
            yield f"preconditioner.{name}", state[name][0], slice(held)
        for name, rows, columns in (
            ("inputs", held, width),
            ("covariance", size, size),
            ("inverse", size, size),
        ):
            stride = columns + -columns % LANES
            yield (
                f"preconditioner.{name}",
                state[name][0, : rows * stride].reshape(rows, stride),
                np.s_[:, :columns],
            )

    def state(self) -> Arrays:
        arrays = {name: np.array(array[where]) for name, array, where in self._saved()}
        return {"kinds": self.model.kinds[: self.width].copy()} | arrays

    def restore(self, arrays: Arrays) -> None:
        """Into a learner that has learned nothing."""
        self._set_columns(arrays["kinds"])
        for name, array, where in self._saved():
            array[where] = arrays[name]
        self._experts["last_restart"] = self._experts["restarted_at"].max()
        if self._experts["in_batch"]:
            pending = np.flatnonzero(self.model.pending["each"].any(axis=1))
            self.model.terms["is_pending"][pending] = True
            self.model.scratch["batch_terms"][0, : len(pending)] = pending
            self.model.scratch["batch_count"] = len(pending)
