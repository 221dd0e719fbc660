"""The scanner's test for text that may be a number with affixes, which it leaves to the Python parser.

Such text has digits, marks, and *tokens*: runs of ASCII letters, or single other characters. A table of bits,
indexed by a hash, says which tokens may stand before a number and which after.
"""

import re
from collections.abc import Iterable
from functools import cache

import numpy as np

from stream_linreg.arrays import Bytes
from stream_linreg.formats.text import affixes
from stream_linreg.formats.text.spelling import FORMAT_MARKS
from stream_linreg.jit import inline
from stream_linreg.jit.vector import Record
from stream_linreg.jit.words import Word, byte_at, i64, u64, word_at

TOKEN_BITS, OPENINGS = 14, 1 << 12
BEFORE, AFTER = 1, 2
MIXER = 0x9E3779B97F4A7C15
ZERO, LETTER_A, DOLLAR, MINUS, PLUS, DOT, COMMA = b"0a$-+.,"
_TOKEN = re.compile(r"[A-Za-z]+|[^\0-\x7f]")
# A currency's symbol after capitals, as in JP¥, whose letters are listed nowhere.
_POUND_OR_YEN = 0xC2
# Beside digits, signs and tokens.
MARKS = "".join(mark for mark in f"{FORMAT_MARKS}{affixes.FLAGS}/" if mark.isascii())


def _slots(words: Iterable[str]) -> list[int]:
    tokens = (token.encode()[:8] for word in words for token in _TOKEN.findall(word))
    return [int.from_bytes(token, "little") * MIXER % (1 << 64) >> 64 - TOKEN_BITS for token in tokens]


@cache
def tables(with_affixes: bool) -> tuple[Bytes, Bytes]:
    """The bits of each token; and by `opening_at`, whether text that begins with a letter may be a number."""
    tokens, openings = np.zeros(1 << TOKEN_BITS, np.uint8), np.zeros((64, 64), np.uint8)
    if with_affixes:
        tokens[_slots([*affixes.AFTER, *affixes.MULTIPLES, *affixes.MEASURES, affixes.FLAGS])] = AFTER
        tokens[_slots([*affixes.BEFORE, "–—"])] = BEFORE | AFTER
        for first, second, *_ in (word.encode() for word in affixes.BEFORE if word[0].isascii() and word[1:]):
            openings[second & 63, first & 63] = True
    tokens[_slots([FORMAT_MARKS])] = BEFORE | AFTER
    return tokens, openings.ravel()


@inline
def opening_at(text: Bytes, start: int) -> Word:
    return u64((byte_at(text, start) & 63) | (byte_at(text, start + 1) & 63) << 6)


@inline
def is_letter(byte: int) -> bool:
    return bool(u64((byte | 32) - LETTER_A) < u64(26))


@inline
def may_be_formatted(data: Bytes, position: int, end: int, rules: Record) -> bool:
    """True for any text that `formatted_number` must judge, and false for words, codes, dates and times."""
    dots = digits = run = run_before = 0
    other_marks = has_dash = False
    while position < end:
        start, byte = position, byte_at(data, position)
        position += 1
        if (byte >= ZERO) & (byte < ZERO + 10):
            digits, run = digits + 1, run + 1
        elif (byte == MINUS) | (byte == PLUS):
            following = byte_at(data, position)
            if (digits > 0) & (position < end) & (following >= ZERO) & (following < ZERO + 10):
                return False
            other_marks, has_dash = other_marks | (digits > 0), True
        elif is_letter(byte) | (byte >= 128):
            while position < end and (
                byte_at(data, position) >> 6 == 2 if byte >= 128 else is_letter(byte_at(data, position))
            ):
                position += 1
            token = word_at(data, start) & (~u64(0) >> u64(8 * max(8 - (position - start), 0)))
            known = i64(rules.tokens[(token * u64(MIXER)) >> u64(64 - TOKEN_BITS)])
            following = byte_at(data, position) if position < end else 0
            is_country = (
                (following == DOLLAR)
                | (following == _POUND_OR_YEN)
                | (byte_at(data, max(start - 1, 0)) == DOLLAR)
            )
            if not (known & (AFTER if (digits > 0) | has_dash else BEFORE) or (byte < 128 and is_country)):
                return False
            has_dash |= token & u64(0xFFFF) == u64(0x80E2)  # a dash is among these
            digits += i64(token & u64(0xFFFF) == u64(0xBCEF))  # and a wide digit among these
            other_marks, run = True, 0
        elif rules.number_marks[u64(byte)]:
            dots += i64(byte == DOT)
            other_marks |= byte != DOT
            run_before, run = run, 0
        else:
            return False
    if (digits == 0) & (not has_dash):
        return False
    return other_marks | (bool(rules.point == COMMA) & ((dots == 1) | (run_before == 3)))
