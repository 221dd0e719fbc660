"""Finds an input's format, delimiter and header from its first lines.

Lines are examined in order, and the first line that allows a decision makes it. So the result does not
depend on how much more of the input had been read.
"""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from stream_linreg.arrays import Bytes
from stream_linreg.errors import InputError
from stream_linreg.formats.text.csv.rows import filled_width, fits, split_row
from stream_linreg.formats.text.dialect import Dialect
from stream_linreg.formats.text.scanner.framing import lines_end
from stream_linreg.formats.text.spelling import WORDS, UnusableError, spelled_number
from stream_linreg.limits import MAX_EVENT_BYTES, MAX_FIELDS
from stream_linreg.settings.input import InputSettings

DELIMITERS = "\t;|, "  # a comma or a space may be part of a number, so they come last
ENOUGH_ROWS = 50  # rows of numbers after which no header is expected
MOST_LINES = 1000
MOST_BYTES = 2 * MAX_EVENT_BYTES

_ARRAY = re.compile(rb"\s*(?:\[\s*)?")
_OBJECT = re.compile(r'\{\s*(?:"|\}|$)')
_QUOTED_OBJECT = re.compile(r'"\s*\[?\{\s*\\"')  # CSV would double the quote
_LONE_RETURN = re.compile(rb"\r[^\r\n]")


class Opening(NamedTuple):
    dialect: Dialect
    start: int  # of the events, after any title and header
    title_lines: int = 0


class Undecided(Exception):
    """More input is needed."""


class LongFirstLine(Exception):
    """The first line is over the size limit, and tells nothing."""


class _Line:
    def __init__(self, content: bytes, end: int) -> None:
        self.content, self.end = content, end
        self.text = content.decode(errors="replace").removeprefix("\ufeff").rstrip("\r\n")
        self._cells: dict[str, list[str]] = {}

    def cells(self, delimiter: str) -> list[str]:
        if delimiter not in self._cells:
            try:
                self._cells[delimiter] = split_row(self.text, delimiter)
            except UnusableError:
                self._cells[delimiter] = []
        return self._cells[delimiter]


def _is_number(cell: str) -> bool:
    return spelled_number(cell, ".") is not None or spelled_number(cell, ",") is not None


def _all_numbers(cells: list[str]) -> bool:
    return all(cell in WORDS or _is_number(cell) for cell in cells)


class Sniffer:
    """One look at `data[:size]`, the start of an input. A `live` one may pause, so it is judged sooner."""

    def __init__(self, data: Bytes, size: int, final: bool, live: bool, target: str, settings: InputSettings):
        self._data, self._head, self._final, self._live = data, data[:size].tobytes(), final, live
        self._target, self._settings = target.strip().casefold(), settings
        self._start = len(codecs.BOM_UTF8) if self._head.startswith(codecs.BOM_UTF8) else 0
        self._delimiters = settings.separator or DELIMITERS
        self._may_be_json = settings.format == "auto" and not (settings.columns or settings.separator)
        first_line, line_feed, _ = self._head.partition(b"\n")
        returns = len(_LONE_RETURN.findall(first_line, 0, MOST_BYTES))
        self._newline = "\r" if returns >= 3 or (returns and final and not line_feed) else "\n"
        self._lines: list[_Line] = []
        self._headers: list[tuple[int, str]] = []  # lines that name the target, with their delimiter
        self._rows: list[tuple[int, str]] = []  # lines that hold numbers, likewise

    def opening(self) -> Opening:
        if not self._final and codecs.BOM_UTF8.startswith(self._head):
            raise Undecided
        if self._settings.format == "jsonl" or self._settings.format == "json":
            return self._json(self._settings.format)
        if self._may_be_json and (array := _ARRAY.match(self._head, self._start, MOST_BYTES)):
            if b"[" in array[0] and self._head[array.end() : array.end() + 1] in (b"{", b"]"):
                return self._json("json")
            if array.end() == len(self._head) and not self._final:
                raise Undecided
        objects = 0
        lines = self._read_lines()
        for line in lines:
            text = line.text.strip()
            if self._may_be_json and not self._lines and _QUOTED_OBJECT.match(text):
                return self._json("jsonl")
            if self._may_be_json and _OBJECT.match(text):
                objects += text.endswith("}") or not self._headers
                if objects >= max(len(self._rows), 1):
                    return self._json(self._json_format(text, lines))
            elif opening := self._weigh(line):
                return opening
        return self._best_guess()

    def _read_lines(self) -> Iterator[_Line]:
        head, start = self._head, self._start
        for _ in range(MOST_LINES):
            if start > MOST_BYTES or (start == len(head) and self._final):
                return
            end = head.find(self._newline.encode(), start) + 1
            if (end or len(head)) - start > MAX_EVENT_BYTES + 1:
                if start == self._start:
                    raise LongFirstLine
                return
            if not end and not self._final:
                raise Undecided
            end = end or len(head)
            if head.count(b'"', start, end) % 2 and not re.search(rb'(?<!")":|^\s*\{', head[start:end]):
                rest = (self._data, start, len(head))
                ends = [
                    lines_end(*rest, ord(d), ord(self._newline), self._final, True) for d in self._delimiters
                ]
                if start in ends:
                    raise Undecided
                end = max(ends)
            if head[start:end].strip():
                yield _Line(head[start:end], end)
            start = end

    def _json(self, format: Literal["jsonl", "json"]) -> Opening:
        return Opening(Dialect(format), self._start)  # to JSON, a lone carriage return is no line break

    def _json_format(self, text: str, lines: Iterator[_Line]) -> Literal["jsonl", "json"]:
        if self._newline == "\r" or text.endswith("},"):
            return "json"
        following = None if text.endswith("}") else next(lines, None)
        continues = (
            following is not None and following.text[:1] in ' \t"},' and following.text.strip()[:1] != "{"
        )
        return "json" if continues else "jsonl"

    def _weigh(self, line: _Line) -> Opening | None:
        """Note what a line may be, and give a verdict if it settles one."""
        index = len(self._lines)
        self._lines.append(line)
        if index == 0 and re.fullmatch("sep=.", line.text) and line.text.isascii():  # Excel's own hint
            self._delimiters = self._settings.separator or line.text[-1]
            return None
        if columns := list(self._settings.columns):
            fitting = next((d for d in self._delimiters if fits(columns, line.cells(d))), None)
            return self._headerless(tuple(columns), fitting) if fitting else None
        for header, delimiter in self._headers:
            if self._heads(self._lines[header].cells(delimiter), line.cells(delimiter)):
                return self._headed(header, delimiter)
        for delimiter in self._delimiters:
            if self._target in (cell.strip().casefold() for cell in line.cells(delimiter)):
                self._headers.append((index, delimiter))
                break
        splitting = self._numbers_delimiter(line)
        if splitting:
            self._rows.append((index, splitting))
            if len(self._rows) == ENOUGH_ROWS or (self._live and self._is_plain_table(index, splitting)):
                return self._best_guess()
        return None

    def _heads(self, header: list[str], row: list[str]) -> bool:
        """Whether a line that names the target is the header of this row, and no title or row itself."""
        if not fits(header, row) or (filled_width(header) == 1 < filled_width(row)):
            return False
        below = row[[cell.strip().casefold() for cell in header].index(self._target)]
        return _is_number(below) or (below in WORDS and filled_width(row) >= filled_width(header) - 1)

    def _numbers_delimiter(self, line: _Line) -> str | None:
        if self._may_be_json and re.search(r'(?<!")":', line.text):
            return None  # the end of a JSON line that was cut
        for delimiter in self._delimiters:
            cells = line.cells(delimiter)
            if len(cells) > 1 and any(map(_is_number, cells)) and (delimiter != " " or _all_numbers(cells)):
                return delimiter
        alone = len(self._lines) > 1 and _is_number(line.text.strip(' \t"'))
        return (self._settings.separator or ",") if alone else None

    def _is_plain_table(self, index: int, delimiter: str) -> bool:
        cells = self._lines[index].cells(delimiter)
        if any(delimiter != " " for _, delimiter in self._headers):
            return False
        if self._is_header(index - 1, delimiter, filled_width(cells), len(cells)):
            is_first = index == 1 and len(self._lines[0].cells(delimiter)) == len(cells)
            return is_first or sum(map(_is_number, cells)) > 1
        return len(cells) > 1 and bool(cells[-1]) and _all_numbers(cells)

    def _is_header(self, index: int, delimiter: str, least: int, most: int) -> bool:
        names = self._lines[index].cells(delimiter) if index >= 0 else []
        return least <= filled_width(names) <= most and not any(map(_is_number, names))

    def _best_guess(self) -> Opening:
        """The verdict when no line that names the target heads a row."""
        if self._settings.columns:
            return self._headerless(self._settings.columns, self._settings.separator or ",")
        shapes = {index: (d, len(self._lines[index].cells(d))) for index, d in self._rows}
        for header, delimiter in self._headers:
            if delimiter != " " and header not in shapes:
                return self._headed(header, delimiter)
        if shapes:
            [(shape, _)] = Counter(shapes.values()).most_common(1)
            delimiter, width = shape
            rows = [index for index in shapes if shapes[index] == shape]
            filled = max(filled_width(self._lines[index].cells(delimiter)) for index in rows)
            first = rows[0]
            while self._is_header(first - 1, delimiter, filled, width):  # rows of text alone may come between
                first -= 1
            if first < rows[0]:
                return self._headed(first, delimiter)
            return self._headerless((*(f"x{i}" for i in range(filled - 1)), "y"), delimiter)
        for delimiter in self._delimiters.replace(" ", ""):
            widths = [len(line.cells(delimiter)) for line in self._lines]
            if len(widths) > 1 and len(set(widths)) == 1 and widths[0] > 1:
                return self._headed(0, delimiter)
        if self._lines and not self._may_be_json:
            return self._headed(0, self._settings.separator or ",")
        return self._json("jsonl")

    def _headerless(self, columns: tuple[str, ...], delimiter: str) -> Opening:
        return self._table(columns, delimiter, self._start, 0)

    def _headed(self, index: int, delimiter: str) -> Opening:
        line = self._lines[index]
        try:
            line.content.decode()
        except UnicodeDecodeError:
            raise InputError(
                "the header is not UTF-8: name its encoding, such as --encoding cp1252"
            ) from None
        return self._table(tuple(line.cells(delimiter)), delimiter, line.end, index)

    def _table(self, columns: tuple[str, ...], delimiter: str, start: int, title_lines: int) -> Opening:
        if len(columns) > MAX_FIELDS:
            raise InputError(f"there are {len(columns)} columns, over the limit of {MAX_FIELDS}")
        return Opening(Dialect("csv", columns, delimiter, self._newline), start, title_lines)
