"""The one address that may be contacted, and the secrets that go with it."""

import base64
import ipaddress
import os
import re
from urllib.parse import quote, unquote

import httpx

from epsball.core.errors import InputError

TOKEN_ENV = "EPSBALL_TOKEN"
NUMBER = r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?"
# Fractions, and more numbers in a row than a shape has.
DATA = re.compile(rf"{NUMBER}(?:[\s,.\[\]]+{NUMBER}){{5,}}|-?\d+\.\d+(?:e[-+]?\d+)?|-?\d+e-\d+")


class Address:
    def __init__(self, text: str, token_env: str | None) -> None:
        url = _parsed(text)
        self._url = url.copy_with(userinfo=b"", fragment=None)
        self.name = str(self._url.copy_with(query=None))
        self.path = url.path.rstrip("/")
        self.token_env = token_env or TOKEN_ENV
        token = _token(token_env)
        if token and url.userinfo:
            raise InputError(f"There is a login in the URL and a token in {self.token_env}. Remove one.")
        login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode() if url.userinfo else ""
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.headers |= {"Authorization": f"Basic {login}"} if login else {}
        if (self.headers or url.query) and url.scheme == "http" and not _is_loopback(url.host):
            what = f"the token in {self.token_env}" if token else "the URL's login or query string"
            raise InputError(
                f"{self.name} is not encrypted, so {what} would cross the network in clear text. "
                "Use https:// or a tunnel to 127.0.0.1, or remove it if the server does not need it."
            )
        # Short values in a query string are settings, and hiding every "1" would garble a message.
        keys = [part for part in re.split("[&=]", url.query.decode()) if len(part) >= 6]
        secrets = {token, login, url.password or url.username, *keys, *map(unquote, keys)} - {""}
        forms = {form for each in secrets for form in (each, quote(each, safe=""), each.replace("/", r"\/"))}
        self._secrets = sorted(forms, key=len, reverse=True)

    def at(self, path: str) -> httpx.URL:
        return self._url.copy_with(path=path)

    def hidden(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text

    def quoted(self, text: str) -> str:
        """A server's words in one short line, without the secrets or the data that they may echo."""
        line = DATA.sub("…", " ".join(self.hidden(text)[:200_000].split()))
        return line if len(line) <= 300 else f"{line[:100]} … {line[-200:]}"


def _parsed(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
        # An @ further on means that a password holds a / or the like, and part of it was read as the host.
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16:
            beyond = url.path + url.fragment + (url.query.decode() if url.path == "/" else "")
            if "@" not in beyond:
                return url
    except httpx.InvalidURL, UnicodeError:
        pass
    raise InputError(
        "Cannot read the model's URL. Write it like http://127.0.0.1:8080/v2/models/NAME, "
        f"and put any token in {TOKEN_ENV}."
    )


def _token(variable: str | None) -> str:
    token = os.environ.get(variable or TOKEN_ENV, "").strip()
    if variable is not None and not token:  # the name is not shown, since it may be the token itself
        raise InputError(
            "The environment variable that --token-env names is not set. Give the variable's name, "
            "not its value, and export it."
        )
    if not (token.isascii() and token.isprintable()):
        raise InputError(
            f"The token in {variable or TOKEN_ENV} holds a line break or a character outside ASCII. "
            "Set it to the token alone."
        )
    return token.removeprefix("Bearer ")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
