"""Tokens for SASL/OAUTHBEARER: by OAuth's client credentials, or from a command. None is ever logged."""

import base64
import json
import re
import shlex
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from urllib.parse import quote, urlencode

from kafka import errors
from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_linreg.errors import SettingsError, StreamLinregError
from stream_linreg.kafka.secrets import read_secret, trusting
from stream_linreg.kafka.web import ANSWER_SECONDS, OutageError, request_json
from stream_linreg.settings.kafka import PASSWORD_VARIABLE, KafkaSettings

RENEW_AT = (
    0.5  # of a token's life. Brokers end a session when its token does, so no old one should start one.
)
UNKNOWN_LIFE_SECONDS = 60.0
_TOKEN = re.compile(r"[\w.~+/-]+=*", re.ASCII)  # RFC 7628's b64token


class TokenRefusedError(errors.SaslAuthenticationFailedError):  # type: ignore[misc]
    """No token is to be had until the user acts. Its only argument says why."""


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Asked at each login and each renewal of a session, on the network thread of any client."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._extensions = dict(pair.partition("=")[::2] for pair in kafka.kafka_token_extensions)
        self._fetch: Callable[[], tuple[str, float | None]] = partial(_from_command, kafka)
        if kafka.kafka_token_url:
            self._fetch = partial(_from_service, kafka)
            _client_secret(kafka)
        self._lock = threading.Lock()
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0

    def token(self) -> str:
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    token, life = self._fetch()
                except OutageError as error:
                    if time.time() < self._expires_at - 1:
                        return self._token
                    raise errors.KafkaConnectionError(f"there is no token: {error}") from None
                life = life or _life(token, now)
                self._token, self._renew_at, self._expires_at = token, now + RENEW_AT * life, now + life
            return self._token

    def extensions(self) -> dict[str, str]:
        return self._extensions


_providers: dict[tuple[object, ...], TokenProvider] = {}


def token_provider(kafka: KafkaSettings) -> TokenProvider:
    """One for all the clients of a process, so that they share a token."""
    key = tuple(getattr(kafka, name) for name in kafka.__struct_fields__ if name != "kafka_client")
    return _providers.setdefault(key, TokenProvider(kafka))


def _life(token: str, now: float) -> float:
    """Seconds until a JSON Web Token expires."""
    with suppress(ValueError, LookupError, TypeError):
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"]) - now
    return UNKNOWN_LIFE_SECONDS


def _client_secret(kafka: KafkaSettings) -> str:
    if secret := read_secret(kafka.kafka_password_file, PASSWORD_VARIABLE):
        return secret
    raise SettingsError(
        f"--kafka-token-url needs the client's secret: set {PASSWORD_VARIABLE} or --kafka-password-file"
    )


def _from_service(kafka: KafkaSettings) -> tuple[str, float | None]:
    """RFC 6749, section 4.4. The secret is read each time, so that it may be rotated."""
    url, scope = kafka.kafka_token_url or "", kafka.kafka_token_scope
    form = urlencode({"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})).encode()
    try:
        login = quote(kafka.kafka_user or "", safe=""), quote(_client_secret(kafka), safe="")
        status, answer = request_json(url, trusting(kafka.kafka_token_ca, "--kafka-token-ca"), login, form)
    except OutageError as error:
        raise OutageError(f"{url} does not answer ({error})") from None
    except StreamLinregError as error:
        raise TokenRefusedError(f"{error}: check --kafka-token-url and --kafka-token-ca") from None
    answer = answer if isinstance(answer, dict) else {}
    if status != 200 or not _TOKEN.fullmatch(token := str(answer.get("access_token") or "")):
        code = re.fullmatch(r"[a-z_]{1,40}", str(answer.get("error")))
        raise TokenRefusedError(
            f"{url} gives no token (HTTP {status}{f', {code[0]}' if code else ''}): check --kafka-token-url, "
            f"--kafka-user, --kafka-token-scope, and {PASSWORD_VARIABLE} or --kafka-password-file"
        )
    life = str(answer.get("expires_in"))
    return token, float(life) if life.isdecimal() else None


def _from_command(kafka: KafkaSettings) -> tuple[str, float | None]:
    """The command's own complaints go straight to stderr."""
    try:
        words = shlex.split(kafka.kafka_token_command or "")
        done = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=ANSWER_SECONDS)
    except subprocess.TimeoutExpired:
        raise OutageError(f"--kafka-token-command takes over {ANSWER_SECONDS:g} s") from None
    except (OSError, ValueError, IndexError) as error:
        raise TokenRefusedError(f"cannot run --kafka-token-command: {error}") from None
    if done.returncode:
        raise OutageError(f"--kafka-token-command ends with status {done.returncode}")
    if not _TOKEN.fullmatch(token := done.stdout.decode(errors="replace").strip()):
        raise TokenRefusedError("--kafka-token-command must print a token and nothing else")
    return token, None
