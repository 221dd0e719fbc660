"""The live page, in headless Chromium."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from stream_linreg.settings.http import TOKEN_VARIABLE
from tests.support.browsing import charted, open_page
from tests.support.cli import cli, events
from tests.support.serving import server

pytestmark = pytest.mark.xdist_group("serve-page")  # one process sets the fixture up

TOKEN = "correct-horse-battery"
MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 390, "height": 800}

# Whether the R² chart has a pixel in the colour of any of these CSS variables.
INKED = """names => {
  const canvas = document.querySelector("#r2-chart canvas");
  const image = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const pixels = new Uint32Array(image.data.buffer);
  return names.some(name => {
    const hex = getComputedStyle(document.body).getPropertyValue("--" + name).trim();
    return pixels.includes(parseInt("ff" + hex.slice(5) + hex.slice(3, 5) + hex.slice(1, 3), 16));
  });
}"""

# The text that is cut off, or lies outside the window.
UNREADABLE = """() => [...document.querySelectorAll("#about, #answering, bdi, code, .word")]
  .filter(one => one.scrollWidth > one.clientWidth + 1 || one.getBoundingClientRect().right > innerWidth)
  .map(one => one.textContent)"""

COLOURS = """names => names.map(name => getComputedStyle(document.body).getPropertyValue("--" + name))"""


def contrast(*colours):
    """By WCAG 2's definition, of two colours in hex."""
    digits = [text[1:] if len(text) == 7 else "".join(2 * digit for digit in text[1:]) for text in colours]
    channels = np.array([list(bytes.fromhex(text)) for text in digits]) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    light = linear @ [0.2126, 0.7152, 0.0722] + 0.05
    return light.max() / light.min()


def test_the_demo_through_a_restart_and_a_new_token(browser):
    with server(command="demo", env={TOKEN_VARIABLE: TOKEN}) as served:
        page, faults = open_page(browser, served, http_credentials={"username": "me", "password": TOKEN})
        expect(page.locator("#status")).to_have_text("learning")
        expect(page.locator("#grade")).to_have_text("beats the baselines")
        expect(page.locator("#answering")).to_have_text(re.compile("Stream: sgd · /predict: (sgd|ridge)"))
        expect(page.locator("#models .model")).to_have_text(["sgd", "ridge", "last_y", "river"])
        expect(page.locator("#coefficients bdi").first).to_have_text("area_m2")
        before = charted(page, "r2", lambda data: len(data[0]) > 1)[0]
        assert page.evaluate(INKED, ["sgd", "refit", "river"])
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            card, *texts = page.evaluate(COLOURS, ["card", "good", "warn", "bad", "faint", "sgd"])
            assert min(contrast(card, text) for text in texts) >= 4.5
        assert not faults

        stranger, _ = open_page(browser, served, http_credentials={"username": "me", "password": "wrong"})
        expect(stranger.locator("h1")).to_have_text("The token is wrong or missing")
        served.process.terminate()
        assert served.process.wait() == 0
        expect(page.locator("#status")).to_have_text("no answer from the server")

    again = "--http", served.url.split("/")[2]
    with server(*again, env={TOKEN_VARIABLE: TOKEN}):
        times, rates = charted(page, "rate", lambda data: None in data[1])
        assert times[: len(before)] == before and rates[0] is not None and rates[-1] == 0
    with server(*again, env={TOKEN_VARIABLE: TOKEN[::-1]}):
        expect(page.locator("#status")).to_have_text("wrong token")
        expect(page.locator("#login")).to_be_visible()
        asked = []
        page.on("request", asked.append)
        page.wait_for_timeout(500)
        assert not asked


def test_a_wide_model_with_markup_and_long_text_on_a_phone(browser):
    names = [MARKUP + "_" * 80, *(f"x{i}" for i in range(999))]
    rows = np.random.default_rng(0).normal(size=(120, len(names))).round(2)
    rows[:, 0] *= 1e6  # so its coefficient is the smallest of all
    target, junk = "the_price_that_was_agreed_in_euros_with_tax_and_fees", MARKUP + "z" * 400
    lines = [json.dumps(dict(zip(names, row, strict=True)) | {target: row[0] / 1e5}) for row in rows.tolist()]
    with server("--baseline", "river", "--target", target) as served:
        page, faults = open_page(browser, served, viewport=PHONE)
        expect(page.locator("#status")).to_have_text("idle")
        expect(page.locator("#cause")).to_contain_text("No event has been read yet")
        expect(page.locator("#grade")).to_have_text("too early to say")
        report = served.feed("\n".join([*lines, junk, ""]))
        assert report["models"]["river"]["r2"] < -100

        expect(page.locator("#coef-note")).to_have_text("the 100 of most effect, of 1,000")
        expect(page.locator("#coefficients bdi").first).to_have_text(names[0])
        expect(page.locator("#r2-note")).to_contain_text("is drawn at")
        expect(page.locator("#warnings li")).to_have_text(report["warnings"])
        expect(page.locator("#rejects code")).to_have_text(junk)
        page.fill("#filter", "<b>")
        expect(page.locator("#coef-note")).to_have_text("no term has “<b>” in its name")
        page.fill("#filter", "<IMG")
        expect(page.locator("#coefficients bdi")).to_have_text(names[:1])
        assert page.locator("main img").count() == 0
        assert page.evaluate(UNREADABLE) == []
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        assert not faults


def test_a_feed_that_goes_wrong_is_put_into_words(browser, shortened):
    shortened(IDLE_SECONDS=0.5)
    with server("--rolling", 100, "--id", "id", "--alert", 4) as served:
        page, faults = open_page(browser, served)
        served.feed(lines := events(2000))
        expect(page.locator("#grade")).to_have_text("beats the baselines")
        actual, _, predicted = (series[1:-1] for series in charted(page, "pairs", lambda data: data[0][2:]))
        assert actual == sorted(json.loads(line)["y"] for line in lines.splitlines()[-100:])
        assert np.abs(np.subtract(actual, predicted)).mean() == pytest.approx(
            served.get("/report").json()["served"]["mae"]
        )

        report = served.feed('{"a":100,"b":0,"y":7}\n')
        expect(page.locator("#grade")).to_have_text("worse than the mean")
        expect(page.locator("#grounds")).to_contain_text("A few huge errors")
        assert report["alerts"]["recent"][0]["event"] == 2001
        expect(page.locator("#alerts tr").nth(1).locator("td")).to_contain_text(["2,001", "7"])

        served.feed('{"a":0,"b":0,"y":5}\n' * 100 + '{"id":1,"a":1,"b":1}\n' + "junk\n" * 10)
        expect(page.locator("#grade")).to_have_text("constant target")
        expect(page.locator("#status")).to_have_text("idle after rejects")
        expect(page.locator("#pace")).to_contain_text(re.compile(r"Last event \d+ s ago, at "))
        expect(page.locator("#counts div", has_text="1 waiting")).to_contain_text("as of the last event")
        expect(page.locator("#counts div", has_text="orphans")).to_contain_text("whose event never came")
        assert not faults


@pytest.mark.parametrize(
    ("flags", "band", "sides"),
    [
        (("--interval", 0.8), "80% interval", lambda line: (line["low"], line["high"])),
        (("--quantiles", "0.1,0.5,0.9"), "0.1 to 0.9", lambda line: (line["q"]["0.1"], line["q"]["0.9"])),
    ],
    ids=["interval", "quantiles"],
)
def test_a_key_is_looked_up(browser, flags, band, sides):
    sales = cli("generate", "--scene", "forecast", "-n", 4000).stdout.replace("s07", MARKUP + "&")
    with server("--target", "sales", "--time", "day", "--key", "store", "--horizon", "7d", *flags) as served:
        worst = [key["key"] for key in served.feed(sales)["keys"]["worst"]]
        page, faults = open_page(browser, served, viewport=PHONE)
        expect(page.locator("#forecast-next")).to_contain_text(f"{worst[0]} next")
        expect(page.locator("#forecast-note")).to_contain_text(band)
        page.locator("#keys button").nth(1).press("Enter")
        expect(page.locator("#forecast-next")).to_contain_text(f"{worst[1]} next")

        page.fill("#key", MARKUP + "&")
        page.press("#key", "Enter")
        expect(page.locator("#forecast-next")).to_contain_text(f"{MARKUP}& next")
        lines = served.get("/forecast", params={"key": MARKUP + "&"}).json()
        _, high, low, centre = (series[1:-1] for series in charted(page, "forecast", bool))
        assert centre == [line["y_pred"] for line in lines] and len(lines) == 7
        assert list(zip(low, high, strict=True)) == list(map(sides, lines))
        assert page.evaluate(UNREADABLE) == []
        assert not faults

        page.fill("#key", "nobody")
        page.click("#lookup button")
        expect(page.locator("#forecast-next")).to_contain_text("the model holds no key")
        expect(page.locator("#forecast-chart")).to_be_hidden()


def test_a_model_that_knows_no_step_yet_says_so(browser):
    with server("--time", "day", "--key", "store") as served:
        served.feed('{"day":"2024-01-01","store":"a","y":3}\n')
        page, faults = open_page(browser, served)
        page.fill("#key", "a")
        page.press("#key", "Enter")
        expect(page.locator("#forecast-next")).to_have_text("No forecast: the time's step is not known yet.")
        expect(page.locator("#key-score")).to_contain_text("a has a level of")
        assert not faults
