"""Blocks to Rows, growing the vocabulary in event order."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import NO_FLOATS, Block, Bytes, Columns, Floats, Rows
from stream_linreg.features import kernels, lookup, screening
from stream_linreg.features import tables as t
from stream_linreg.features.identity import Identifier, value_at
from stream_linreg.features.names import Names
from stream_linreg.features.vocabulary import Vocabulary
from stream_linreg.features.weights import read_weights
from stream_linreg.loss import Loss
from stream_linreg.rows import empty_rows, with_room
from stream_linreg.settings.model import ModelSettings


class Encoded(NamedTuple):
    """One row an event. `rows.y` is the target through the loss's link."""

    rows: Rows
    y: Floats
    rejects: dict[int, str]


class Encoder:
    """For one thread."""

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary | None = None) -> None:
        self.settings, self.loss = settings, Loss.of(settings)
        self.vocabulary = vocabulary or Vocabulary(settings)
        self.scratch = t.Scratch(
            found=np.zeros(1, t.FOUND),
            values=np.empty(limits.MAX_COLUMNS),
            present=np.zeros(limits.MAX_COLUMNS // 64, np.uint64),
            others=np.empty(limits.MAX_FIELDS, np.uint64),
        )
        self.names = Names(self.vocabulary)
        self._identify = Identifier(fold=not settings.case_sensitive)
        self.old_name = self.names.old_name

    @property
    def columns(self) -> Columns:
        return self.vocabulary.columns

    def encode(self, block: Block, grow: bool = True, weighed: bool = False) -> Encoded:
        """Only labelled events grow the vocabulary. If they are `weighed`, a row of weight 0 has no y."""
        y, rejects = self.screen(block)
        goal, size, first = self.loss.link(y), len(block), 0
        weights, unusable = self.weights(block) if weighed else (NO_FLOATS, {})
        if len(weights):
            y[list(unusable)], weights, rejects = np.nan, np.nan_to_num(weights, nan=1.0), unusable | rejects
            goal = np.where((weights > 0) & (y == y), goal, np.nan)
        rows = empty_rows(size, len(self.columns.dense), 0)
        cells = self.cells(block)
        while True:
            tables = self.vocabulary.tables
            derived = len(tables.tail_products) + 2 * len(tables.crosses) + 1
            room = int(block.starts[size] - block.starts[first]) + (size - first) * derived
            rows = with_room(rows, first, self.columns, size, room)._replace(y=goal)
            first = kernels.encode(
                tables, self.vocabulary.levels.table, cells, grow, first, self.scratch, rows
            )
            if first == size:
                return Encoded(rows._replace(weights=weights), y, rejects)
            cells = self.grow(block, cells, first)

    def screen(self, block: Block) -> tuple[Floats, dict[int, str]]:
        """Each event's target, and the reason for each event that cannot be used."""
        y, faults = np.empty(len(block)), np.zeros(len(block), np.uint8)
        if screening.screen(self.vocabulary.tables, self.names.cells(block), self.loss.y_above, y, faults):
            return y, block.rejects | self.reasons(faults)
        return y, block.rejects

    def weights(self, block: Block) -> tuple[Floats, dict[int, str]]:
        return read_weights(block, self.names, self.settings.weight, self.vocabulary.tables.sentinels)

    def reasons(self, faults: Bytes) -> dict[int, str]:
        reasons = {
            screening.HUGE_TARGET: f"the target's magnitude is over {limits.MAX_MAGNITUDE:g}",
            screening.TARGET_OUT_OF_RANGE: self.loss.range_fault,
            screening.HUGE_FEATURE: f"a feature's magnitude is over {self.vocabulary.tables.largest:.3g}",
        }
        return {i: reasons[faults[i]] for i in np.flatnonzero(faults > screening.REJECTED).tolist()}

    def cells(self, block: Block) -> t.Cells:
        return self._identify(self.names.cells(block), self.vocabulary.levels.table)

    def lacking(self, names: Sequence[str], block: Block) -> list[str]:
        """Those of these fields that the block does not name."""
        present = set(self.names.of(block)) if names else ()
        return [name for name in names if name not in present]

    def grow(self, block: Block, cells: t.Cells, event: int) -> t.Cells:
        """Add some of what `find_row` found new in the event. Gives the cells to try it again with."""
        vocabulary, levels, names = self.vocabulary, self.vocabulary.levels, self.names.of(block)
        start, end = block.starts[event : event + 2]
        terms, needs = levels.table.terms[: levels.head["terms"]], defaultdict(list)
        for term in terms[terms["need"] != lookup.NOTHING]:
            key = block.keys[start + term["cell"]]
            needs[term["need"]].append((names[max(key, ~key)], term))
        for found in needs.values():  # in name order, so that the order of an event's keys never matters
            found.sort(key=lambda need: (_natural(need[0]), need[0], need[1]["group"]))

        if needs[lookup.FIELD]:
            for name, term in needs[lookup.FIELD]:
                vocabulary.add_field(
                    name, value_at(cells, start + term["cell"]), self.settings.is_categorical(name)
                )
        elif needs[lookup.NUMBER]:
            numbers = dict.fromkeys(name for name, _ in needs[lookup.NUMBER])
            vocabulary.add_numbers(list(numbers), int(np.count_nonzero(block.keys[start:end] >= 0)))
        elif needs[lookup.PROOF]:
            vocabulary.prove(needs[lookup.PROOF][0][0])
        elif needs[lookup.COLUMN]:
            for name, term in needs[lookup.COLUMN]:
                values = [
                    value_at(cells, start + cell) for cell in (term["cell"], term["partner"]) if cell >= 0
                ]
                vocabulary.add_level(name, int(term["group"]), values, int(term["id"]))
        elif needs[lookup.REST]:
            vocabulary.add_rest()
        elif (gap := int(self.scratch.found["gap"][0])) != t.UNKNOWN:
            vocabulary.add_gap(gap)
        else:
            levels.make_room(int(self.scratch.found["new_levels"][0]))
        return self.names.cells(block)._replace(ids=cells.ids, guesses=cells.guesses)


def _natural(name: str) -> tuple[str, int, str]:
    """A sort key that puts x2 before x10."""
    stem = name.rstrip("0123456789")
    return stem.casefold(), len(name), name[len(stem) :]
