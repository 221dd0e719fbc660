import json
import socket
from contextlib import ExitStack

import pytest

from stream_linreg import limits
from stream_linreg.limits import MAX_REQUEST_EVENTS
from stream_linreg.serve.server import MAX_CONNECTIONS
from tests.support.cli import cli, events, newest_checkpoint, wait_until
from tests.support.serving import server

pytestmark = pytest.mark.xdist_group("serve-predict")  # one process sets the fixture up

ASKED = [
    {"a": 0.25, "b": -1, "key": "k-1"},
    {"b": 3, "a": None, "key": 7, "y": 2.5},
    {"x": {"a": "1.5", "b": 2}, "key": 'a"}\n<b>'},
    {"a": 1, "b": 2, "never_seen": "text"},
]


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture(scope="module")
def served(state):
    with server("--state", state, "--checkpoint-every", 0.1, "--id", "key", "--interval", 0.9) as served:
        served.feed(events(3000))
        wait_until(lambda: (summary := newest_checkpoint(state)) and summary.events == 3000)
        yield served


def test_answers_equal_the_predict_command(served, state):
    expected = cli("predict", "--state", state, input="".join(json.dumps(one) + "\n" for one in ASKED))
    answers = served.post("/predict", json=ASKED).json()
    name = served.get("/report").json()["best"]
    assert f"the {name} model" in expected.stderr
    assert answers == [line | {"model": name} for line in expected.lines]
    assert [answer.get("id") for answer in answers] == [one.get("key") for one in ASKED]
    assert all(answer["low"] < answer["y_pred"] < answer["high"] for answer in answers)
    for one, answer in zip(ASKED, answers, strict=True):
        assert served.post("/predict", content=json.dumps(one, indent=2)).json() == answer | {"at": 1}


def test_the_model_is_the_one_that_predicts(served, state):
    model = served.get("/model").json()
    assert model["coef"] == pytest.approx({"a": 3, "b": -2}, abs=0.05)
    answer = served.post("/predict", json={"a": 2, "b": 5}).json()
    assert answer["y_pred"] == pytest.approx(
        model["intercept"] + 2 * model["coef"]["a"] + 5 * model["coef"]["b"]
    )


def test_a_large_array_is_answered_in_order_and_teaches_nothing(served):
    before = served.get("/model").json()
    asked = [{"a": i / 1000, "b": 0, "y": 1e6} for i in range(5000)]
    answers = served.post("/predict", json=asked).json()
    assert [one["y_pred"] for one in answers] == pytest.approx([5 + 3 * one["a"] for one in asked], abs=0.2)
    assert served.post("/predict", content=" [ ] ").json() == []
    assert served.get("/model").json() == before


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b"a=1&b=2", "not a JSON object"),
        (b'{"a": 1, "b": ', "truncated"),
        (b'{"a": 1, "b": 2}\n{"a": 1, "b": 2}', "JSON array"),
        (b'{"a": 1e200, "b": 2}', "magnitude"),
        (b'{"a": "\xff", "b": 2}', "UTF-8"),
        (b'{"a": 1, "B": 2}', "lacks b"),
        (b'[{"a": 1, "b": 2}, {"a": 1, "b": 2, "y": "high"}]', "event 2: the target"),
        (b'[{"a": 1, "b": 2}', "after 1 events"),
        (b'[{"a": 1, "b": 2} {"a": 1, "b": 2}]', "after 1 events"),
        (b'[{"a": 1, "b": 2},]', "after 1 events"),
        (b"[[1, 2], [3, 4]]", "not an array of objects"),
        (b"[" * 100_000, "not an array of objects"),
        (b'{"a":' * 5000 + b"1" + b"}" * 5000, "nested"),
        (b"[" + b"{}," * MAX_REQUEST_EVENTS + b"{}]", "at most 100,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_told_its_fault(served, body, cause):
    served.post("/predict", json={"a": 1, "b": 2})  # fields of an earlier request must not count
    response = served.post("/predict", content=body)
    assert response.status_code == 400
    assert cause in response.json()["error"]


def connect(served):
    return socket.create_connection((served.client.base_url.host, served.client.base_url.port), timeout=60)


def test_an_oversized_body_is_refused_before_it_ends(served):
    start = b"POST /predict HTTP/1.1\r\nHost: localhost\r\n"
    size = limits.MAX_BODY_BYTES + 1
    for rest in (
        b"Content-Length: %d\r\n\r\n" % size,
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (size, b" " * size),
    ):
        with connect(served) as connection:
            connection.sendall(start + rest)
            assert connection.recv(12) == b"HTTP/1.1 413"
    assert served.post("/predict", content=iter([b'{"a": 1,', b'"b": 2}'])).status_code == 200


def test_idle_connections_make_room_for_new_ones(served):
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(served)) for _ in range(MAX_CONNECTIONS + 20)]
        idle[-1].sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert idle[-1].recv(12) == b"HTTP/1.1 200"
        assert idle[0].recv(1) == b""


def test_serve_is_honoured_for_a_csv_stream():
    with server("--serve", "sgd", "--columns", "a,y") as served:
        assert served.post("/predict", json={"a": 1}).status_code == 503
        report = served.feed("".join(f"{i % 10},{2 * (i % 10) + i % 3}\n" for i in range(50)))
        sgd = report["models"]["sgd"]
        assert report["best"] == "ridge"
        assert served.post("/predict", json={"a": 4}).json() == {
            "at": 1,
            "y_pred": pytest.approx(sgd["intercept"] + 4 * sgd["coef"]["a"]),
            "y": None,
            "model": "sgd",
        }
