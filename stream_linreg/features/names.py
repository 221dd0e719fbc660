"""What a model knows of the names in a block. Blocks mostly repeat the last one's, and maybe add some."""

import numpy as np

from stream_linreg.arrays import PADDING, Block
from stream_linreg.features import tables as t
from stream_linreg.features.identity import seed_of
from stream_linreg.features.vocabulary import Vocabulary

_NO_IDS, _NO_GUESSES = np.empty(0, np.uint64), np.empty(0, np.int32)


class Names:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._settings = vocabulary, vocabulary.settings
        self.old_name = {new: old for old, _, new in (pair.partition("=") for pair in self._settings.rename)}
        self._forget(False)

    def _forget(self, from_header: bool) -> None:
        self.spelled: list[str] = []  # by key, as the model spells them
        self._given: tuple[str, ...] = ()
        self._from_header, self._version = from_header, -1
        self._unknown: dict[str, list[int]] = {}  # the keys of each name that has no field yet
        self._fields_known = len(self._vocabulary.field_index)
        self._fields, self._seeds, self._forced = np.empty(0, np.int32), _NO_IDS, np.empty(0, np.bool_)
        self._text, self._ends = np.zeros(PADDING, np.uint8), np.zeros(1, np.int64)

    def of(self, block: Block) -> list[str]:
        """The block's names as the model spells them."""
        if block.names is not self._given:
            extends = (
                not (block.from_header or self._from_header)
                and block.names[: len(self._given)] == self._given
            )
            if not extends:
                self._forget(block.from_header)
            self._add(self._matched(block.names) if block.from_header else block.names[len(self._given) :])
            self._given = block.names
        return self.spelled

    def cells(self, block: Block) -> t.Cells:
        vocabulary = self._vocabulary
        self.of(block)
        if self._version != vocabulary.version:
            for index, name in enumerate(vocabulary.field_names[self._fields_known :], self._fields_known):
                if keys := self._unknown.pop(name, None):
                    self._fields[keys] = index
            self._fields_known, self._version = len(vocabulary.field_index), vocabulary.version
            self._places = vocabulary.places(self._fields)
        of_keys = self._fields, self._places, self._seeds, self._forced, self._text, self._ends
        return t.Cells(
            block.starts,
            block.keys,
            block.values,
            block.text,
            block.y,
            block.bound,
            _NO_IDS,
            _NO_GUESSES,
            *of_keys,
        )

    def _matched(self, header: tuple[str, ...]) -> tuple[str, ...]:
        """Case carries no meaning in a header."""
        settings, own = self._settings, set(header)
        named = (*settings.features, *settings.ignore, *settings.categorical, *settings.knots, *self.old_name)
        named += settings.series_fields
        known = (*self._vocabulary.field_index, *named, *(name for pair in settings.crosses for name in pair))
        spelling, exact = {name.casefold(): name for name in known if name not in own}, set(known)
        return tuple(name if name in exact else spelling.pop(name.casefold(), name) for name in header)

    def _add(self, given: tuple[str, ...]) -> None:
        names, settings, fields = [self.old_name.get(name, name) for name in given], self._settings, []
        for key, name in enumerate(names, len(self.spelled)):
            is_ignored = settings.excludes(name) or settings.only_stamps(name)
            fields.append(t.IGNORED if is_ignored else self._vocabulary.field_index.get(name, t.UNKNOWN))
            if fields[-1] == t.UNKNOWN:
                self._unknown.setdefault(name, []).append(key)
        encoded = [name.encode(errors="replace") for name in names]
        self.spelled, self._version = self.spelled + names, -1
        self._fields = np.append(self._fields, np.array(fields, np.int32))
        self._seeds = np.append(self._seeds, np.array(list(map(seed_of, names)), np.uint64))
        self._forced = np.append(self._forced, np.array(list(map(settings.is_categorical, names)), np.bool_))
        self._text = np.append(
            self._text[:-PADDING], np.frombuffer(b"".join(encoded) + bytes(PADDING), np.uint8)
        )
        self._ends = np.append(
            self._ends, self._ends[-1] + np.cumsum(list(map(len, encoded)), dtype=np.int64)
        )
