"""All that stands between the network and Gradio.

Gradio has routes that store files, serve them to anyone and fetch URLs. The page needs none of them, so
only those that it does need are let through.
"""

import base64
import json
import re
import secrets
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from epsball.web.uploads import MOST_BYTES

READ = re.compile(
    r"/(|config|theme\.css|favicon\.ico|manifest\.json|(assets|static|svelte)/[\w./-]+"
    r"|gradio_api/(info|app_id|queue/data|heartbeat/\w+))"
)
JOIN = "/gradio_api/queue/join"
MOST_BODY = MOST_BYTES * 4 // 3 + 2**16
# Gradio compiles its HTML components in the browser, which takes inline scripts and eval.
POLICY = (
    "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; object-src 'none'; "
    "form-action 'none'; frame-ancestors 'self'"
)


class Guard:
    def __init__(self, app: ASGIApp, password: str | None) -> None:
        self.app, self.password = app, password

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        refusal, body = self.refusal(scope), bytearray()
        if refusal is None and scope["method"] == "POST":
            async for chunk in Request(scope, receive).stream():
                body += chunk
                if len(body) > MOST_BODY:
                    break
            refusal = self.refusal_of_body(body)
        if refusal is not None:
            challenge = {"WWW-Authenticate": 'Basic realm="epsball", charset="UTF-8"'}
            response = PlainTextResponse(refusal[1], refusal[0], challenge if refusal[0] == 401 else None)
            return await response(scope, receive, send)
        unread = [{"type": "http.request", "body": bytes(body)}] if body else []

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def confined(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = POLICY
            await send(message)

        await self.app(scope, replay, confined)

    def refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if self.password is not None and not self.knows_password(headers.get("authorization", "")):
            return 401, "This page needs its password. Any user name will do."
        # Another site could otherwise reach the page, by pointing a name of its own at this machine.
        if self.password is None and not is_local(re.sub(r":\d+$", "", host).strip("[]")):
            return 403, "Without a password, this page answers only to 127.0.0.1 and localhost."
        if "origin" in headers and urlsplit(headers["origin"]).netloc != host:
            return 403, "This page does not answer other sites."
        if scope["path"] == JOIN if scope["method"] == "POST" else READ.fullmatch(scope["path"]):
            return None
        return 404, "The playground has no such address."

    def knows_password(self, authorization: str) -> bool:
        try:
            given = base64.b64decode(authorization.removeprefix("Basic ")).partition(b":")[2]
        except ValueError:
            return False
        return secrets.compare_digest(given, str(self.password).encode())

    def refusal_of_body(self, body: bytearray) -> tuple[int, str] | None:
        if len(body) > MOST_BODY:
            return 413, f"An upload may have up to {MOST_BYTES >> 20} MB."
        try:
            # Gradio would take an object among the controls' values for a file or a URL to fetch.
            if not any(isinstance(value, dict | list) for value in json.loads(body)["data"]):
                return None
        except ValueError, LookupError, TypeError, RecursionError:
            pass
        return 400, "The playground takes only the values of its own controls."


def is_local(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
