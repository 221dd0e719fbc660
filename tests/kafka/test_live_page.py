"""The live page's Kafka states, in headless Chromium and on the real broker."""

import socket

from playwright.sync_api import expect

from tests.support.browsing import charted, open_page
from tests.support.serving import server
from tests.support.topics import event, produce, producer


def test_lag_behind_an_open_transaction_stalls_and_clears(browser, broker, topic, shortened, tmp_path):
    shortened(STALLED_SECONDS=1, IDLE_SECONDS=0.5)
    holder = producer(broker, transactional_id=topic)
    holder.init_transactions()
    holder.begin_transaction()
    holder.produce(topic, event(50))
    holder.flush()
    produce(broker, topic, map(event, range(50)))
    with server("--kafka", broker.address, "--topic", topic, "--state", tmp_path) as served:
        page, faults = open_page(browser, served)
        expect(page.locator("#status.bad")).to_have_text("stalled")
        expect(page.locator("#cause")).to_contain_text("transaction")
        expect(page.locator("#pace")).to_contain_text("lag 51")
        charted(page, "lag", lambda data: 51 in data[1])

        holder.commit_transaction()
        expect(page.locator("#lag")).to_have_text("0")
        expect(page.locator("#cause")).to_contain_text("Every record in Kafka has been read")
        expect(page.locator("#counts dt").first).to_have_text("51 events")
        assert not faults


def test_no_broker_answers(browser, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with server("--kafka", address, "--topic", "events", "--state", tmp_path) as served:
            page, faults = open_page(browser, served)
            expect(page.locator("#status.bad")).to_have_text("disconnected")
            expect(page.locator("#cause")).to_contain_text("No Kafka broker answers")
            assert not faults


def test_a_worker_shows_its_group(browser, broker, topic, spawn):
    group = "--kafka", broker.address, "--topic", topic, "--group", f"g-{topic}", "--checkpoint-every", 0.3
    produce(broker, topic, map(event, range(300)))
    assert spawn("run", *group, "--worker", "first", "--until-end").wait() == 0
    produce(broker, topic, map(event, range(300, 500)))
    with server(*group, "--worker", "second", "--serve", "group") as served:
        page, faults = open_page(browser, served)
        expect(page.locator("#group")).to_contain_text("The group has learned 500 events")
        expect(page.locator("#group")).to_contain_text("second, which reads 1 partition.")
        expect(page.locator("#workers td")).to_contain_text(
            ["first", "left", "300", "second", "this one", "200"]
        )
        expect(page.locator("#answering")).to_have_text("Stream: group · /predict: group")
        expect(page.locator("#coefficients .model")).to_have_text(["sgd", "ridge", "group"])
        expect(page.locator("#terms-note")).to_contain_text("group's prediction")
        assert not faults
