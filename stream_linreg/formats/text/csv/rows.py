"""What a CSV row means, and the layout that repeats that meaning."""

import csv
import re
from collections.abc import Sequence

from stream_linreg.errors import InputError
from stream_linreg.formats.text.dialect import Dialect
from stream_linreg.formats.text.event import Event, record_text
from stream_linreg.formats.text.scanner.layouts import (
    CATEGORY,
    END,
    FEATURE,
    ID,
    SKIP,
    START,
    TARGET,
    Layouts,
    LayoutStep,
)
from stream_linreg.formats.text.scanner.values import csv_syntax
from stream_linreg.formats.text.spelling import (
    BLANKS,
    Spelling,
    UnusableError,
    plain_number,
    shown,
    spelled_number,
)
from stream_linreg.settings.model import ModelSettings

# Empty cells past the header's last that the scanner expects. The Python parser takes any number.
SPARE_CELLS = 16
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?", re.ASCII)


def split_row(text: str, delimiter: str) -> list[str]:
    """The cells of one row, without their padding."""
    # The reader asks for the second line only if the first leaves a quote open.
    reader = csv.reader((text, ""), delimiter=delimiter, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error as error:
        raise UnusableError(f"broken CSV: {str(error).partition(' - ')[0]}") from None
    if reader.line_num > 1:
        raise UnusableError("broken CSV: a quote is never closed")
    return [cell.strip(BLANKS) for cell in cells]


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width


def fits(header: Sequence[str], row: Sequence[str]) -> bool:
    """Whether a row has a cell for each name, and no more but empty ones."""
    return 0 < filled_width(row) <= len(header) and filled_width(header) <= len(row)


def find_column(names: Sequence[str], wanted: str | None) -> int | None:
    """Where a name is in a header: as written if possible, or else in any case."""
    if wanted is None:
        return None
    found = [i for i, name in enumerate(names) if name == wanted] or [
        i for i, name in enumerate(names) if name.casefold() == wanted.strip().casefold()
    ]
    if len(found) > 1:
        raise InputError(f"the header has {len(found)} columns named {shown(wanted)}: rename all but one")
    return found[0] if found else None


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    """Names with repeats numbered: a, a.1, a.2."""
    taken = set(names)
    repeats: dict[str, int] = {}
    result = []
    for name in names:
        unique = name
        while name and name in repeats and unique in taken:
            repeats[name] += 1
            unique = f"{name}.{repeats[name]}"
        repeats.setdefault(name, 0)
        taken.add(unique)
        result.append(unique)
    return tuple(result)


class CsvEvents:
    def __init__(self, model: ModelSettings, dialect: Dialect) -> None:
        self._delimiter = dialect.delimiter
        self._spelling = Spelling(model, dialect)
        header = [name.strip() for name in dialect.columns]
        self._least_cells = filled_width(header)
        self._header = [name.casefold() for name in header[: self._least_cells]]
        self._columns = _distinct(header)
        self._roles = [FEATURE if name else SKIP for name in header]
        for role, wanted in ((ID, None if model.id == "@key" else model.id), (TARGET, model.target)):
            if (column := find_column(header, wanted)) is not None:
                self._roles[column] = role
        self.names = tuple(n for n, role in zip(self._columns, self._roles, strict=True) if role == FEATURE)
        for column, name in enumerate(self._columns):
            if self._roles[column] == FEATURE and self._spelling.categories.as_written(name):
                self._roles[column] = CATEGORY
        self.always_has_target = TARGET in self._roles
        # A row with the header's first name may be the header again, so the scanner leaves it to `read`.
        text_name = next((n for n in header if n and plain_number(n, self._spelling.decimal) is None), "")
        self._header_words = {text_name, text_name.lower(), text_name.upper(), text_name.title()} - {""}
        self.syntax = csv_syntax(self._spelling, dialect, self._header_words)

    def read(self, record: bytes) -> Event | None:
        """The event, or None for an empty row or a repeated header."""
        cells = split_row(record_text(record), self._delimiter)
        width = filled_width(cells)
        if not width or (width == self._least_cells and self._is_header(cells[:width])):
            return None
        if not (fits(self._columns, cells) or self._ends_in_note(cells)):
            raise UnusableError(f"wrong cell count: {len(cells)} where {self._least_cells} are expected")
        event = Event()
        for cell, name, role in zip(cells, self._columns, self._roles, strict=False):
            if role == FEATURE:
                event.set_feature(name, event.read(self._spelling, name, cell))
            elif role == CATEGORY:
                event.set_feature(name, self._spelling.category(cell))
            elif role == TARGET:
                event.set_target(event.read(self._spelling, name, cell))
            elif role == ID:
                event.id, event.id_is_number = cell.encode(), bool(_JSON_NUMBER.fullmatch(cell))
        return event

    def _ends_in_note(self, cells: list[str]) -> bool:
        """Whether a table of aligned numbers has words after a row, such as "Provisional"."""
        last, mark = self._least_cells - 1, self._spelling.decimal
        if self._delimiter != " " or len(cells) <= last + 1:
            return False
        is_number = [spelled_number(cell, mark) is not None for cell in cells[last:]]
        return (is_number[0] or set(cells[last]) == {"-"}) and not any(is_number[1:])

    def _is_header(self, cells: list[str]) -> bool:
        if self._header_words.isdisjoint(cells):
            return False
        names = [cell.strip().casefold() for cell in cells]
        if names != self._header and sorted(names) == sorted(self._header):
            raise ReorderedError(f"a header has the columns in another order, {shown(','.join(cells))}")
        return names == self._header

    def prepare(self, layouts: Layouts) -> None:
        """The header gives the whole layout."""
        delimiter = self._delimiter.encode()
        steps = [
            LayoutStep(i or START, delimiter if i else b"", role, name, i + 1)
            for i, (name, role) in enumerate(zip(self._columns, self._roles, strict=True))
        ]
        width = len(steps)
        steps += [LayoutStep(i, b"", END, "", START) for i in range(self._least_cells, width + 1)]
        steps += [LayoutStep(width, delimiter * spare, END, "", START) for spare in range(1, SPARE_CELLS)]
        layouts.add(steps)

    def teach(self, record: bytes, layouts: Layouts) -> bool:
        return False


class ReorderedError(UnusableError):
    """The rows that follow would be read under the wrong names."""
