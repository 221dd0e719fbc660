"""Times that the kernel does not read: those of a --time-format, or with words in them."""

import datetime
import re
import warnings
from typing import cast

from stream_linreg.errors import SettingsError
from stream_linreg.times import parsing
from stream_linreg.times.calendar import SECOND

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_LONGEST = 80  # characters
_CLOCK = r"([T ]%[HI]:%M(:%S(\.%f)?)?( ?%p)?(Z| ?%z)?)?"
_ORDERS = {
    parsing.EITHER: r"%Y([-/.])%m\1%d|%Y%m%d(?=[T ])",
    parsing.DAY_FIRST: r"%d([-/.])%m\1%[Yy]",
    parsing.MONTH_FIRST: r"%m([-/.])%d\1%[Yy]",
}
# dateutil takes what a text leaves out from a default, so two of them show what that is.
_DEFAULTS = datetime.datetime(2000, 1, 1), datetime.datetime(2001, 3, 1)


def order_of(time_format: str) -> int | None:
    """The order of day and month, if the kernel reads this format."""
    return next(
        (order for order, date in _ORDERS.items() if re.fullmatch(f"(?:{date}){_CLOCK}", time_format)), None
    )


def check_format(time_format: str) -> None:
    try:
        datetime.datetime.strptime(_EPOCH.strftime(time_format), time_format)
    except (ValueError, re.error) as error:
        raise SettingsError(f"--time-format cannot be {time_format!r}: {error}") from None
    if not re.search("%[YyGcx]", time_format):
        raise SettingsError(f"--time-format needs a year, as in %d/%m/%Y; not {time_format!r}")


def read_time(text: str, time_format: str | None, zone: datetime.tzinfo) -> tuple[float, int]:
    """The time and its kind, as `parsing` gives them."""
    try:
        if len(text) > _LONGEST:
            raise ValueError
        moment = datetime.datetime.strptime(text, time_format) if time_format else _guess(text)
        elapsed = (moment if moment.tzinfo else moment.replace(tzinfo=zone)) - _EPOCH
    except (ValueError, ArithmeticError, Warning):
        return float("nan"), parsing.UNREAD
    return float(round(elapsed.total_seconds() * SECOND)), parsing.DATED


def _guess(text: str) -> datetime.datetime:
    """Raises ValueError unless the text gives at least a year and a month."""
    from dateutil import parser, tz

    if quarter := re.fullmatch(r"(\d{4})[- ]?Q([1-4])", text):
        return datetime.datetime(int(quarter[1]), 3 * int(quarter[2]) - 2, 1)
    if re.fullmatch(r"\d{4}-?W\d\d(-?\d)?", text):
        return cast(datetime.datetime, parser.isoparse(text))
    if not re.search("[a-zA-Z]{3}", re.sub("UTC|GMT", "", text)):  # digits in an order that is not usual
        raise ValueError

    def zone(name: str | None, offset: int | None) -> datetime.tzinfo | None:
        if name and offset is None:
            raise ValueError  # CST and its like stand for several zones
        return None if offset is None else tz.tzoffset(name, offset)

    with warnings.catch_warnings(action="error"):
        one, other = (parser.parse(text, default=default, tzinfos=zone) for default in _DEFAULTS)
    if one != other:
        raise ValueError
    return cast(datetime.datetime, one)
