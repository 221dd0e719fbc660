import json
import random

import pytest

from stream_linreg.formats import record_decoder
from stream_linreg.formats.text import affixes
from stream_linreg.formats.text.spelling import unit_of
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings
from tests.support.decoding import as_records, events_of
from tests.support.fuzz_typed import REJECTED, expected

NUMBERS = {
    **dict.fromkeys(
        ("US$7.58", "R$ 7.58", "USD 7.58", "7.58 EUR", "CHF7.58", "7.58 zł", "kr. 7.58", "Rs.7.58"), 7.58
    ),
    **dict.fromkeys(
        ("₩7.58", "7.58₽", "JP¥7.58", "7.58円", "7.58 $CA", "7.58 руб.", "7.58 km", "7.58m", "7.58 °C"), 7.58
    ),
    **dict.fromkeys(("7.58*", "7.58#", "7.58 †", "US$7.58**", "7.58 ALL"), 7.58),
    **dict.fromkeys(
        ("-US$1,234.5", "US$-1,234.5", "(USD 1,234.5)", "EUR (1,234.5)", "−1 234.5 SEK"), -1234.5
    ),
    **dict.fromkeys(("7.58K", "7.58k", "7.58 k€", "$7.58K", "7.58 Tsd. €", "0.758万"), 7580),
    **dict.fromkeys(("1.1M", "£1.1m", "1.1 Mio.", "1.1 million", "11 lakh", "₹0.11 Cr", "1.1MM"), 1_100_000),
    **dict.fromkeys(("2.0B", "2bn", "$2B", "2 Mrd. EUR", "20億"), 2e9),
    **dict.fromkeys(("$-", " $ -   ", "- €", "€–", "CHF -", "R$ -"), 0),
}
TEXTS = [
    "USD",
    "TOP 10",
    "A12",
    "12A",
    "12B",
    "5G",
    "5h",
    "M5",
    "K",
    "-",
    "sku-7K",
    "7KK",
    "3 rooms",
    "$",
    "2024-01-02",
    "US",
]


def read(texts, model=None, **settings):
    """By the scanner, to which a first event teaches the layout."""
    records = [json.dumps({"v": text}, ensure_ascii=False).encode() for text in ("first", *texts)]
    decoder = record_decoder(model or ModelSettings(), InputSettings(**settings))
    return [
        event if isinstance(event, str) else event.get("v")
        for event in events_of(decoder.decode(as_records(records)))[1:]
    ]


def test_numbers_with_currencies_multiples_units_and_marks():
    assert dict(zip(NUMBERS, read(NUMBERS), strict=True)) == NUMBERS


def test_codes_and_words_stay_text():
    assert read(TEXTS) == TEXTS


def test_the_decimal_mark_holds_for_them_too():
    assert read(["R$ 1.234,5", "7,5K", "1,5 Mio. €"], decimal=",") == [1234.5, 7500, 1.5e6]
    assert "in doubt" in read(["USD 1,234"])[0]


def test_a_category_and_an_older_model_keep_the_text():
    texts = ["4K", "USD 5", "$-"]
    assert (
        read(texts, ModelSettings(categorical=("v",)))
        == read(texts, ModelSettings(former_reading=True))
        == texts
    )


def test_a_multiple_is_no_unit():
    assert list(map(unit_of, ("$7K", "$7M", "7K", "7 EUR", "7 kg", "7%", "7*"))) == [
        "$",
        "$",
        None,
        "EUR",
        "kg",
        "%",
        None,
    ]


@pytest.mark.parametrize("model", [ModelSettings(), ModelSettings(categorical=("v",))])
def test_the_scanner_leaves_every_such_number_to_the_parser(model):
    rng = random.Random(0)
    pools = (
        affixes.AFTER,
        list(affixes.MULTIPLES),
        affixes.MEASURES,
        "*#†.() \u00a0-–+",
        ("US$", "$US", "A£", "A", "x"),
    )

    def some():
        return "".join(rng.choice(rng.choice(pools)) for _ in range(rng.choice((0, 1, 1, 1, 2))))

    texts = [some() + rng.choice(("7", "7.5", "1 234", "-", "１２", "-3")) + some() for _ in range(8000)]
    texts += [f"{word}7" for word in affixes.BEFORE] + [f"7 {word}" for pool in pools[:3] for word in pool]
    wanted = [expected({"v": text}, model) for text in texts]
    found = read(texts, model)
    assert [
        pair
        for pair in zip(texts, found, wanted, strict=True)
        if pair[2] != REJECTED and pair[1] != pair[2].get("v")
    ] == []
    assert model.categorical or sum(isinstance(value, float) for value in found) > 1500
