"""Keeps the page from other sites in the user's browser and, where there is a token, from whoever lacks it."""

import base64
import hmac
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
# Any port, so that an ssh tunnel works.
_LOOPBACK = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        # Another site can point a name of its own at 127.0.0.1, and is then the page's own origin.
        if self._token is None and not _LOOPBACK.fullmatch(headers.get("host", "")):
            return PlainTextResponse("Without a token, this page answers only as localhost, 127.0.0.1 or [::1].\n", 403)
        if _from_elsewhere(headers) and not _follows_a_link(scope, headers):
            return PlainTextResponse("Other sites may not use this page.\n", 403)
        if self._token is not None and not _carries(headers, self._token):
            challenge = {"WWW-Authenticate": 'Basic realm="lumipiv", charset="UTF-8"'}
            return PlainTextResponse("Give the server's token as the password, with any user name.\n", 401, challenge)
        return None


def _from_elsewhere(headers: Headers) -> bool:
    if headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        return True
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _follows_a_link(scope: Scope, headers: Headers) -> bool:
    request = scope["method"], scope["path"], headers.get("sec-fetch-mode"), headers.get("sec-fetch-dest")
    return request == ("GET", "/", "navigate", "document")


def _carries(headers: Headers, token: str) -> bool:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    given = credentials.strip().encode("latin-1")
    if scheme.lower() == "basic":
        try:
            given = base64.b64decode(given, validate=True).partition(b":")[2]
        except ValueError:
            return False
    return scheme.lower() in ("basic", "bearer") and bool(given) and hmac.compare_digest(given, token.encode())
