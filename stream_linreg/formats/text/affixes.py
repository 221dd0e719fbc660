"""What may stand before and after a number: currencies, multiples such as K, units, and footnote marks."""

import re
from functools import cache
from typing import NamedTuple

# Unicode's currency symbols, with the characters that stand for yuan, yen and won.
SYMBOLS = "$¢£¤¥֏؋৳฿៛﷼＄￠￡￥￦円元원" + "".join(map(chr, range(0x20A0, 0x20C1)))
# ISO 4217's currencies that are in use.
_CODES = """AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN
    BZD CAD CDF CHF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD
    GNF GTQ GYD HKD HNL HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK
    LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR
    PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SYP SZL
    THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XOF XPF YER ZAR ZMW
    ZWG"""
_ALSO_WORDS = {"ALL", "AMD", "CUP", "SOS", "TOP"}  # TOP 10 is no price
_NAMES = "kr Kr Rs Rp RM RMB Fr SFr zł Kč Ft lei TL KSh руб грн лв BTC"
_NAMES_AFTER = "eur usd euro euros Euro dollars yen"
# Powers of ten. A small m is a million only beside a currency.
MULTIPLES = {
    **dict.fromkeys(("k", "K", "Tsd", "thousand", "тыс", "千", "천"), 3),
    **dict.fromkeys(("万", "萬", "만"), 4),
    **dict.fromkeys(("lakh", "lakhs", "Lakh", "Lakhs", "Lac"), 5),
    **dict.fromkeys(("m", "M", "MM", "mn", "Mn", "mln", "Mio", "million", "Million", "млн"), 6),
    **dict.fromkeys(("cr", "Cr", "crore", "Crore"), 7),
    **dict.fromkeys(("億", "亿", "억"), 8),
    **dict.fromkeys(("B", "bn", "Bn", "bln", "Md", "Mrd", "mld", "billion", "Billion", "млрд"), 9),
    **dict.fromkeys(("tn", "trillion", "Trillion"), 12),
}
_MEASURES = "% ‰ ° °C °F ℃ mm cm m km mi ft m² m2 m³ sqm sqft mg kg lb lbs oz ml ms sec min hrs"
_MEASURES += " km/h m/s mph kW kWh MW MWh Hz hPa"
_LETTERS = "g t l L s h W V"  # measures only after a space: 5h and 12L are as often codes
FLAGS = "*#†‡"
SPACES = " \u00a0\u202f"

BEFORE = sorted({*_CODES.split(), *_NAMES.split(), *SYMBOLS} - _ALSO_WORDS)
AFTER = sorted({*BEFORE, *_ALSO_WORDS, *_NAMES_AFTER.split()})
MEASURES = (*_MEASURES.split(), *_LETTERS.split())


class Affixed(NamedTuple):
    core: str  # the number, with its sign or brackets
    power: int
    unit: str | None


@cache
def _pattern() -> re.Pattern[str]:
    def one_of(words: object) -> str:
        return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))  # type: ignore[call-overload]

    gap, money = f"[{SPACES}]*+", r"[A-Z]{1,3}\$|\$[A-Z]{2,3}(?![A-Za-z])|[A-Z]{1,2}[£¥]"
    return re.compile(
        rf"(?P<sign>[-+−(]?){gap}(?:(?P<before>{money}|{one_of(BEFORE)})(?:(?<=[a-z])\.)?{gap})?"
        rf"(?P<core>[-+−(]?\d(?:[\d.,'’{SPACES}]*\d)?|[-–—])(?P<closed>\)?){gap}"
        rf"(?:(?P<multiple>{one_of(MULTIPLES)})(?![A-Za-z])(?:(?<=\w\w\w)\.)?{gap})??"
        rf"(?:(?P<after>{money}|{one_of(AFTER)})\.?|(?P<measure>{one_of(MEASURES)}))?"
        rf"(?P<end>\)?){gap}[{FLAGS}]{{0,3}}"
    )


def without_affixes(text: str) -> Affixed | None:
    """None unless the text is a number's characters between such affixes."""
    if len(text) > 64 or not (match := _pattern().fullmatch(text)):
        return None
    core, multiple, measure, currency = (
        *match.group("core", "multiple", "measure"),
        match["before"] or match["after"],
    )
    if measure == "m" and currency and not multiple:
        multiple, measure = measure, None
    if not core[-1].isdigit():  # accountants write a zero as a dash
        return Affixed("0", 0, currency) if currency and not (multiple or measure or match["sign"]) else None
    is_seat = multiple == "B" and text == f"{core}B" and core.isdigit() and len(core) <= 2
    is_code = measure in _LETTERS.split() and text[match.start("measure") - 1] not in SPACES
    if is_seat or is_code or (measure and currency):
        return None
    return Affixed(
        match["sign"] + core + match["closed"] + match["end"], MULTIPLES.get(multiple, 0), currency or measure
    )
