"""OAUTHBEARER on the real broker, which ends each session when its token expires."""

import shlex
from urllib.parse import parse_qs

import pytest

from stream_linreg.errors import SettingsError, StreamLinregError
from stream_linreg.settings.kafka import PASSWORD_VARIABLE, KafkaSettings
from tests.support.cli import finish, snapshot, wait_until
from tests.support.kafka_reading import open_source, read_all, take
from tests.support.topics import consume, event, produce, saved_events
from tests.support.web import has_login, serving, unsigned_token

SECRET = "s3cret/with:marks"


class TokenService:
    def __init__(self, seconds):
        self.seconds, self.given, self.is_down = seconds, [], False

    def __call__(self, request):
        form = parse_qs(request.rfile.read(int(request.headers["Content-Length"])).decode())
        if self.is_down:
            return 503, b"down"
        if not has_login(request, "app", "s3cret%2Fwith%3Amarks") or form["grant_type"] != [
            "client_credentials"
        ]:
            return 401, {"error": "invalid_client"}
        self.scope = form.get("scope")
        self.given.append(unsigned_token(self.seconds))
        return 200, {"access_token": self.given[-1], "token_type": "Bearer", "expires_in": self.seconds}


@pytest.fixture
def oauth(broker, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, SECRET)
    return {
        "kafka": broker.oauth_address,
        "kafka_ca": str(broker.folder / "ca.crt"),
        "kafka_sasl": "oauthbearer",
    }


def test_a_run_outlives_its_tokens_and_shows_none(broker, new_topic, oauth, spawn, tmp_path):
    events, predictions, service, state = new_topic(), new_topic(), TokenService(3), tmp_path / "state"
    with serving(service, broker.folder / "broker.pem") as url:
        flags = oauth | {
            "kafka_user": "app",
            "kafka_token_url": url,
            "kafka_token_ca": oauth["kafka_ca"],
            "kafka_token_scope": "read write",
            "kafka_token_extensions": "logicalCluster=lkc-1",
        }
        flags = [part for name, value in flags.items() for part in ("--" + name.replace("_", "-"), value)]
        process = spawn(
            "run",
            *flags,
            "--topic",
            events,
            "--predictions-topic",
            predictions,
            "--state",
            state,
            "--checkpoint-every",
            0.2,
        )
        sent = 0
        while len(service.given) < 4:
            produce(broker, events, map(event, range(sent, sent := sent + 20)))
            wait_until(lambda sent=sent: saved_events(state) == sent, process)
        process.terminate()
        done = finish(process)
    assert done.report["learned"] == len(consume(broker, predictions)) == sent
    assert service.scope == ["read write"] and "does not answer" not in done.stderr
    written = (done.stdout + done.stderr).encode() + b"".join(snapshot(state).values())
    assert not any(secret.encode() in written for secret in (SECRET, *service.given))


def test_a_token_service_that_is_down_is_waited_for(broker, topic, oauth, caplog):
    produce(broker, topic, [event(1)])
    service = TokenService(60)
    service.is_down = True
    with (
        serving(service) as url,
        open_source(broker, topic, **oauth, kafka_user="app", kafka_token_url=url) as source,
    ):
        assert (
            take(source, until=lambda: "there is no token" in caplog.text and "HTTP 503" in caplog.text) == []
        )
        service.is_down = False
        assert len(take(source, 1)) == 1


def test_a_token_from_a_command(broker, topic, oauth, tmp_path):
    produce(broker, topic, [event(1)])
    (path := tmp_path / "a token").write_text(unsigned_token(60) + "\n")
    assert len(read_all(broker, topic, **oauth, kafka_token_command=f"cat {shlex.quote(str(path))}")[0]) == 1


def test_refusals_name_their_cause(broker, topic, oauth):
    with pytest.raises(StreamLinregError, match="refused the token"):
        read_all(broker, topic, **oauth, kafka_token_command=f"echo {unsigned_token(-50)}")
    with pytest.raises(StreamLinregError, match="must print a token"):
        read_all(broker, topic, **oauth, kafka_token_command="echo two words")
    with pytest.raises(StreamLinregError, match="cannot run --kafka-token-command"):
        read_all(broker, topic, **oauth, kafka_token_command="./no-such-program")
    with serving(TokenService(60)) as url, pytest.raises(StreamLinregError, match="HTTP 401, invalid_client"):
        read_all(broker, topic, **oauth, kafka_user="other", kafka_token_url=url)


@pytest.mark.parametrize(
    "settings",
    [
        {"kafka_sasl": "oauthbearer", "kafka_user": "app"},
        {"kafka_token_command": "cat token"},
        {"kafka_sasl": "oauthbearer", "kafka_token_url": "https://127.0.0.1/token"},
        {
            "kafka_sasl": "oauthbearer",
            "kafka_user": "app",
            "kafka_token_url": "https://app:hunter2@127.0.0.1/",
        },
        {"schema_registry": "http://app:hunter2@127.0.0.1:8081"},
        {"schema_registry": "127.0.0.1:8081"},
    ],
)
def test_settings_that_do_not_fit(settings):
    with pytest.raises(SettingsError) as raised:
        KafkaSettings(**settings)
    assert "hunter2" not in str(raised.value)
