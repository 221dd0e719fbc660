"""Requests to the services beside a cluster: its schema registry and its source of tokens."""

import base64
import http.client
import json
import ssl
import urllib.error
import urllib.request
from typing import Any

from stream_linreg import limits
from stream_linreg.errors import StreamLinregError

ANSWER_SECONDS = 10.0


class OutageError(Exception):
    """The service gave no answer that can be trusted. Waiting may help."""


def request_json(
    url: str, context: ssl.SSLContext, login: tuple[str, str] | None, form: bytes | None = None
) -> tuple[int, Any]:
    """The status, which is never one of an outage; and the answer, or None if that is not JSON."""
    request = urllib.request.Request(url, form, {"Accept": "application/json"})
    if login:  # it must not follow a redirect to another host
        request.add_unredirected_header(
            "Authorization", "Basic " + base64.b64encode(":".join(login).encode()).decode()
        )
    try:
        try:
            answer = urllib.request.urlopen(request, timeout=ANSWER_SECONDS, context=context)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            status, body = answer.status, answer.read(limits.MAX_ANSWER_BYTES + 1)
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise StreamLinregError(
                f"the certificate of {url} is not trusted ({cause.verify_message})"
            ) from None
        raise OutageError(repr(str(cause)[:200])) from None
    if status >= 500 or status in (408, 429):
        raise OutageError(f"HTTP {status}")
    if len(body) > limits.MAX_ANSWER_BYTES:
        raise StreamLinregError(f"{url} answers with over {limits.MAX_ANSWER_BYTES >> 20} MiB")
    try:
        return status, json.loads(body)
    except (ValueError, RecursionError):
        return status, None
