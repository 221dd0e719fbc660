"""Warnings about a fit's input: absent fields, text among numbers, mixed units and codes for missing."""

from collections.abc import Iterator

import numpy as np

from stream_linreg.arrays import Block, LinearModel, Rows
from stream_linreg.errors import SettingsError
from stream_linreg.features.encoder import Encoder
from stream_linreg.features.roles import Roles, some
from stream_linreg.features.units import Units
from stream_linreg.monitor.codes import CODES
from stream_linreg.monitor.warnings import SAMPLE_CELLS, codes_in, find_sentinel, numbers_of
from stream_linreg.rows import joined, select


class Review:
    def __init__(self, encoder: Encoder) -> None:
        self.roles, self._units, self._vocabulary = Roles(encoder), Units(), encoder.vocabulary
        self._sample: list[Rows] = []
        self._room = SAMPLE_CELLS

    def see(self, block: Block, rows: Rows) -> None:
        self.roles.note(block)
        if block.with_units:
            self._units.note(block, self.roles.encoder, ~np.isnan(rows.y), 0)
        if self._room > 0:
            self._sample.append(first := select(rows, ~np.isnan(rows.y)))
            self._room -= len(first.values) + first.dense.size + first.size + 1

    def warnings(self, model: LinearModel) -> list[str]:
        """Raises SettingsError if a feature that was asked for is not there."""
        known, found = self.roles.describe(), []
        for flag, absent in self.roles.never_seen().items():
            found.append(f"--{flag} names {some(absent)}, but the input's fields are {some(list(known))}")
            if flag == "features":
                raise SettingsError(found[0])
        fields = self._vocabulary.tables.fields
        has_both = (fields["column"] >= 0) & (fields["texts"] > 0)
        if mixed := [name for name, index in self._vocabulary.field_index.items() if has_both[index]]:
            found.append(
                f"{some(mixed)}: text among the numbers was taken as missing. For codes, use --categorical."
            )
        columns = self._vocabulary.columns
        sample = joined(self._sample, columns)
        if codes := codes_in(self._vocabulary, sample, lambda: model):
            found.append(f"{some(codes)}: {CODES}")
        return [*found, *self._of_values(sample)]

    def _of_values(self, sample: Rows) -> Iterator[str]:
        seen = np.append(self._vocabulary.seen, self._vocabulary.counts["grown"])
        found: dict[str, list[str]] = {}
        for name, column, values in numbers_of(self.roles, sample):
            if clash := self._units.clash(name, values, seen[column], 0):
                yield f"{name}: {clash}"
            elif len(values) and (sentinel := find_sentinel(values)):
                found.setdefault(f"{sentinel[0]:.12g}", []).append(name)
        for value, names in found.items():
            remedy = f"If it means missing, use --missing {value}."
            yield f"{some(names)}: {value} recurs far outside the other values. {remedy}"
