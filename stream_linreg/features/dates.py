"""Which values are dates or times, and so neither categories nor numbers."""

import re

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_OR_TIME = rf"""
    \d{{4}}[-/.]\d\d?[-/.]\d\d?(?![\d.]) | \d\d?[-/]\d\d?[-/]\d\d(\d\d)?\b | \d\d?\.\d\d?\.\d{{4}}\b
    | \d\d?:\d\d(:\d\d|$|\s?[ap]m) | [0-2]\d\.[0-5]\d\.[0-5]\d$ | \d{{8}}T\d{{4}}
    | ([a-z]{{3,9}},?\s)? (\d\d?[-\s]{_MONTH}[-\s,]+\d\d | {_MONTH}\s+\d\d?,?\s\d\d)"""

# The last word of a name such as ts, eventTime, created_at or source.ts_ms, before any unit.
_TIME_NAME = r"""
    (^|[^a-z])
    (t|ts|dt|at|on|when|created|updated|modified|epoch|unix|clock|zeit|fecha|\w*(time|date|stamp|datum))
    ([^a-z]?(s|sec|secs|seconds|ms|millis|us|micros|ns|nanos|utc))? $"""
_FIRST_SECOND, _LAST_SECOND = 946_684_800, 4_102_444_800  # the years 2000 and 2100


def is_unix_time(name: str, number: float) -> bool:
    """Its size alone does not tell a time from a sum of money, so its name must say so too."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name[-100:]).lower()
    in_range = any(_FIRST_SECOND <= number / 1000**power < _LAST_SECOND for power in range(4))
    return in_range and bool(re.search(_TIME_NAME, words, re.VERBOSE))


def is_date(text: str) -> bool:
    return bool(re.match(_DATE_OR_TIME, text, re.IGNORECASE | re.VERBOSE))
