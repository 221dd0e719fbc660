"""The scanner's reading of one value. Whatever it is unsure of is left to the Python parser."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_linreg.arrays import Bytes, Floats
from stream_linreg.formats.blocks import padded
from stream_linreg.formats.text.dialect import Dialect
from stream_linreg.formats.text.scanner import affixes
from stream_linreg.formats.text.scanner.affixes import is_letter, may_be_formatted, opening_at
from stream_linreg.formats.text.scanner.floats import PARSED, TOO_HARD, ZERO, any_number
from stream_linreg.formats.text.spelling import Spelling
from stream_linreg.jit import inline
from stream_linreg.jit.vector import Record
from stream_linreg.jit.words import SPAN, byte_at, equal_mask, find_stop, i64, range_mask, same_bytes, u64

UNSURE, NUMBER, ABSENT, TEXT = range(4)
QUOTE, BACKSLASH, SPACE, TAB, DOT, COMMA, LETTER_U = b'"\\ \t.,u'
LONGEST_VALUE = 100_000  # under the csv module's own limit
BARE_WORDS = ("null", "true", "false", "NaN", "Infinity", "-Infinity")

RULES = np.dtype(
    [
        ("json", np.bool_),  # or else CSV, in which a quote is escaped by doubling it
        ("newline", np.uint8),
        ("stops", np.uint8, 3),  # what ends a bare value, beside control characters
        ("bare_point", np.uint8),  # the decimal mark outside quotes
        ("point", np.uint8),  # and inside them
        ("usual_ends", np.uint8, 3),  # the first few bytes that end a number
        ("ends_number", np.uint8, 256),
        ("number_marks", np.uint8, 256),  # this and the next two are described in `affixes`
        ("tokens", np.uint8, 1 << affixes.TOKEN_BITS),
        ("number_openings", np.uint8, affixes.OPENINGS),
        ("word_sizes", np.int64, 256),  # by first byte, a bit for the size (modulo 64) of each word
    ],
    align=True,
)
WORD = np.dtype(
    [("value", np.float64), ("text", np.int32), ("size", np.int32), ("kind", np.int32), ("bare", np.bool_)],
    align=True,
)


def _table(entries: dict[int, int], default: int = 0) -> NDArray[np.int64]:
    table = np.full(256, default, np.int64)
    table[list(entries)] = list(entries.values())
    return table


ESCAPES = _table(dict(zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t', strict=True)))
HEX = _table({ord(digit): int(digit, 16) for digit in "0123456789abcdefABCDEF"}, default=-1 << 20)


class Syntax(NamedTuple):
    rules: NDArray[Any]  # one RULES
    words: NDArray[Any]
    word_text: Bytes
    missing_numbers: Floats


def json_syntax(spelling: Spelling, dialect: Dialect) -> Syntax:
    return _syntax(spelling, dialect, b",}]", b",}] \t\r\n", set())


def csv_syntax(spelling: Spelling, dialect: Dialect, unsure_words: set[str]) -> Syntax:
    delimiter = dialect.delimiter.encode()
    return _syntax(spelling, dialect, delimiter + b'""', delimiter + b"\r\n", unsure_words)


def _syntax(spelling: Spelling, dialect: Dialect, stops: bytes, ends: bytes, unsure: set[str]) -> Syntax:
    is_json = dialect.format != "csv"
    point = ord(spelling.decimal)
    rules = np.zeros(1, RULES)
    rules["json"], rules["newline"] = is_json, ord(dialect.newline)
    rules["stops"], rules["usual_ends"] = list(stops), list(ends[:3])
    # If the decimal mark is the delimiter too, a bare cell cannot hold it. A digit there matches no mark.
    rules["point"], rules["bare_point"] = point, DOT if is_json else ZERO if point in stops else point
    rules["ends_number"][0, list(ends)] = rules["number_marks"][0, list(affixes.MARKS.encode())] = True
    rules["tokens"], rules["number_openings"] = affixes.tables(spelling.affixes)
    text = b""
    words = []
    for word, value in (spelling.words | dict.fromkeys(unsure, 0.0)).items():
        if spelled := word.encode(errors="surrogatepass"):
            kind = UNSURE if word in unsure else ABSENT if math.isnan(value) else NUMBER
            # JSON's own true stays 1 even if the text "true" is named as missing.
            bare = word in BARE_WORDS and (kind == NUMBER or word in ("null", "NaN"))
            words.append((value, len(text), len(spelled), kind, bare))
            rules["word_sizes"][0, spelled[0]] |= np.int64(1) << (len(spelled) & 63)
            text += spelled
    return Syntax(rules, np.array(words, WORD), padded(text), np.array(spelling.missing_numbers, np.float64))


@inline
def is_utf8(data: Bytes, position: int, end: int) -> bool:
    while position < end and range_mask(data, position, 128, 128) == 0:
        position += SPAN
    while position < end:
        lead, second = byte_at(data, position), byte_at(data, position + 1)
        position += 1
        if lead < 0x80:
            continue
        after = position + 1 + i64(lead >= 0xE0) + i64(lead >= 0xF0)
        overlong = (lead < 0xC2) | ((lead == 0xE0) & (second < 0xA0)) | ((lead == 0xF0) & (second < 0x90))
        unassigned = (lead > 0xF4) | ((lead == 0xED) & (second > 0x9F)) | ((lead == 0xF4) & (second > 0x8F))
        wanted = (1 << (after - position)) - 1
        if (
            overlong
            | unassigned
            | (after > end)
            | (range_mask(data, position, 0x80, 0x40) & wanted != wanted)
        ):
            return False
        position = after
    return True


@inline
def _hex4(data: Bytes, position: int) -> int:
    """Four hexadecimal digits, or a negative number."""
    code = 0
    for i in range(4):
        code = code * 16 | HEX[u64(byte_at(data, position + i))]
    return code


@inline
def _unescape(data: Bytes, position: int, end: int, escape: int, out: Bytes, used: int) -> int:
    """Write a quoted value's content to `out[used:]`. Gives where it ends there, or −1."""
    while position < end:
        code, extra = byte_at(data, position), 0
        position += 1
        if code == escape:
            letter = byte_at(data, position)
            code = _hex4(data, position + 1) if letter == LETTER_U else ESCAPES[u64(letter)]
            position += 5 if letter == LETTER_U else 1
            if code >> 10 == 0x36:
                low = _hex4(data, position + 2)
                paired = (byte_at(data, position) == BACKSLASH) & (byte_at(data, position + 1) == LETTER_U)
                code = 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF) if paired & (low >> 10 == 0x37) else 0
                position += 6
            if (code <= 0) | (code >> 10 == 0x37) | (position > end):
                return -1
            extra = i64(code >= 0x80) + i64(code >= 0x800) + i64(code >= 0x10000)
        out[u64(used)] = (0xFF80 >> extra) & 0xFF | code >> 6 * extra if extra else code
        used += 1
        while extra:
            extra -= 1
            out[u64(used)] = 0x80 | (code >> 6 * extra) & 0x3F
            used += 1
    return used


@inline
def is_plain_word(text: Bytes, start: int, size: int, first: int, rules: Record) -> bool:
    """True for most ASCII text that begins with a letter and means itself. `first` is its first byte."""
    is_special = rules.number_openings[opening_at(text, start)] | (
        (rules.word_sizes[u64(first)] >> size) & 1 == 1
    )
    has_symbol = (equal_mask(text, start, affixes.DOLLAR) & 0b1110) != 0  # as in US$12
    return bool(is_letter(first) & (not is_special) & (not has_symbol))


@inline
def meaning_of(
    text: Bytes, start: int, end: int, syntax: Syntax, bare: bool, is_id: bool
) -> tuple[int, float]:
    """What the unpadded, non-empty text stands for. Of an id, only whether it is a number."""
    rules = syntax.rules[0]
    strict = bare | is_id
    status, value = any_number(text, start, end, DOT if strict else i64(rules.point), strict)
    if (status == PARSED) | ((status == TOO_HARD) & is_id):
        return NUMBER, value
    if status == TOO_HARD:
        return UNSURE, 0.0
    if (rules.word_sizes[u64(byte_at(text, start))] >> ((end - start) & 63)) & 1:
        for word in syntax.words:
            if word.size == end - start and same_bytes(text, start, syntax.word_text, word.text, end - start):
                if bare:
                    usable = word.bare & ((word.kind == ABSENT) | (not is_id))
                    return i64(word.kind) if usable else UNSURE, word.value
                return TEXT if is_id & (word.kind != UNSURE) else i64(word.kind), word.value
    unsure = bare or (not is_id and may_be_formatted(text, start, end, rules))
    return UNSURE if unsure else TEXT, 0.0


@inline
def read_value(
    data: Bytes, position: int, limit: int, syntax: Syntax, is_id: bool, spill: Bytes, used: int
) -> tuple[int, int, float, int, int]:
    """The value at `position`: its kind, where it ends, its number, and the start and end of its text.

    Text that had escapes is written to `spill[used:]`, whose offsets count on from the end of `data`.
    """
    rules = syntax.rules[0]
    origin = position
    while not rules.json and position < limit and byte_at(data, position) == SPACE:
        position += 1
    quoted = (position < limit) & (byte_at(data, position) == QUOTE)
    escape = BACKSLASH if rules.json else QUOTE
    start, escaped = position + i64(quoted), False
    if quoted:
        end = find_stop(data, start, limit, QUOTE, escape, escape, SPACE)
        while (
            (end + 1 < limit)
            & (byte_at(data, end) == escape)
            & (rules.json | (byte_at(data, end + 1) == QUOTE))
        ):
            end, escaped = find_stop(data, end + 2, limit, QUOTE, escape, escape, SPACE), True
        if (end == limit) | (byte_at(data, end) != QUOTE):
            return UNSURE, 0, 0.0, 0, 0
    else:
        end = find_stop(
            data, start, limit, rules.stops[0], rules.stops[1], rules.stops[2], SPACE + rules.json
        )
    after = end + i64(quoted)
    bare = rules.json & (not quoted)
    if after - origin > LONGEST_VALUE or not (bare or is_utf8(data, start, end)):
        return UNSURE, 0, 0.0, 0, 0
    text, base = data, 0
    if escaped:
        start, end = used, _unescape(data, start, end, escape, spill, used)
        text, base = spill, len(data)
        if end < 0:
            return UNSURE, 0, 0.0, 0, 0
    verbatim = is_id & rules.json & quoted
    if not (verbatim | bare):
        while start < end and ((byte_at(text, start) == SPACE) | (byte_at(text, start) == TAB)):
            start += 1
        while start < end and ((byte_at(text, end - 1) == SPACE) | (byte_at(text, end - 1) == TAB)):
            end -= 1
    kind, value = UNSURE if bare else ABSENT, 0.0
    if start < end:
        kind, value = (TEXT, 0.0) if verbatim else meaning_of(text, start, end, syntax, bare, is_id)
    return kind, after, value, base + start, base + end
