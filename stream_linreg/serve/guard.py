"""What every request passes first: the Host check and the token."""

import base64
import binascii
import hmac
import re

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from stream_linreg.serve.listener import Access
from stream_linreg.serve.responses import refusal, respond

OPEN_PATHS = ("/healthz", "/readyz")

# Makes a browser ask for the token, and then send it with each of the page's requests.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="stream-linreg", charset="UTF-8"'}
# What a browser shows once its login is cancelled. It can load nothing, since all else needs the token too.
_LOGIN_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>stream-linreg</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<h1>The token is wrong or missing</h1>
<p>Give the server's token as the password. The user name may be anything.<p><a href="">Log in again</a>"""
_PORT = re.compile(r":[0-9]*\Z")


class AccessCheck:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._objection(scope) or self._app)(scope, receive, send)

    def _objection(self, scope: Scope) -> Response | None:
        headers, hosts, token = Headers(scope=scope), self._access.hosts, self._access.token
        # Any port will do, since a tunnel may have another.
        if hosts is not None and _PORT.sub("", headers.get("host", "")).lower() not in hosts:
            return refusal(403, f"the Host header must be one of {', '.join(sorted(hosts))}")
        if token is None or scope["path"] in OPEN_PATHS:
            return None
        if hmac.compare_digest(_offered(headers.get("authorization", "")), token):
            return None
        if "text/html" in headers.get("accept", ""):
            return respond(_LOGIN_PAGE, "text/html", 401, _CHALLENGE)
        return refusal(
            401, "send `Authorization: Bearer TOKEN`; in a browser, the token is the password", _CHALLENGE
        )


def _offered(authorization: str) -> bytes:
    scheme, _, value = authorization.encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except binascii.Error:
        return b""
