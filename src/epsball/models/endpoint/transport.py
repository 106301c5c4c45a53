"""HTTP to one address: paced, on reused connections, with limits on each reply's size and time."""

import asyncio
import json
import math
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, NamedTuple

import httpx

from epsball.core.errors import Incomplete, InputError
from epsball.models.endpoint.address import Address
from epsball.models.endpoint.faults import Fault, Refused, Slow, Unreached, Unusable
from epsball.models.wording import cause

CONNECTIONS = 4
MOST_BYTES = 2**26
FIRST_WAIT = 0.25  # seconds; it doubles with each try
LONGEST_WAIT = 300.0
BUSY = (429, 502, 503, 504)


class Request(NamedTuple):
    path: str
    body: bytes | None = None  # None for a GET
    headers: tuple[tuple[str, str], ...] = (("Content-Type", "application/json"),)


class Transport:
    def __init__(self, address: Address, rate: float, timeout: float) -> None:
        self.address, self.gap, self.timeout = address, 1 / rate, timeout
        self.reached = False  # whether the server has ever answered
        self._next = 0.0  # when the next request may start
        self._queue = asyncio.Lock()
        # httpx's bare transport has no redirects, proxies, cookies or log of URLs, which its client adds.
        self._pool = httpx.AsyncHTTPTransport(
            # Drop idle connections before servers do: a request that meets a closing one is lost.
            limits=httpx.Limits(max_connections=CONNECTIONS, keepalive_expiry=1.5),
        )

    async def close(self) -> None:
        await self._pool.aclose()

    async def turn(self) -> None:
        """Wait until one more request is within the rate, and any pause is over."""
        async with self._queue:
            while (wait := self._next - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            self._next = time.monotonic() + self.gap

    def back_off(self, fault: Fault, tries: int) -> None:
        """Hold up every request after a fault, or give up."""
        name = self.address.name
        if isinstance(fault, Unreached) and not self.reached:
            raise InputError(
                f"{name} {fault}. Check the scheme, host and port, and that the server is running. "
                "Proxy settings are not used."
            ) from None
        if tries >= fault.tries:
            mend = (
                "Raise --timeout or lower --batch-size." if isinstance(fault, Slow) else "Check the server."
            )
            raise Incomplete(f"{name} {fault}, at the last of {tries} tries. {mend}") from None
        self._pause(FIRST_WAIT * 2 ** (tries - 1))

    async def look_up(self, path: str) -> Any:
        """Metadata, which costs no query."""
        tries = 0
        while True:
            await self.turn()
            try:
                return await self.send(Request(path, headers=()))
            except Unusable:
                return None
            except Fault as fault:
                self.back_off(fault, tries := tries + 1)

    async def send(self, request: Request) -> Any:
        """One try, which gives the reply's JSON. Call `turn` first."""
        # Without compression, the limit on size holds for what is unpacked too.
        headers = {"User-Agent": "epsball", "Accept": "application/json", "Accept-Encoding": "identity"}
        outgoing = httpx.Request(
            "GET" if request.body is None else "POST",
            self.address.at(request.path),
            headers=headers | dict(request.headers) | self.address.headers,
            content=request.body,
            extensions={"timeout": {"connect": min(10, self.timeout / 2)}},
        )
        try:
            async with asyncio.timeout(self.timeout):
                response = await self._pool.handle_async_request(outgoing)
                self.reached = True
                body = await _read(response)
        except TimeoutError:
            raise Slow(f"gave no reply within {self.timeout:g} seconds") from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unreached(f"cannot be reached ({self.address.quoted(cause(error))})") from None
        except (httpx.TransportError, OSError) as error:
            raise Fault(f"dropped the connection ({type(error).__name__})") from None
        if response.status_code in BUSY:
            self._honour(response.headers.get("Retry-After", ""))
            raise Fault(f"answered {response.status_code} {HTTPStatus(response.status_code).phrase}")
        if not response.is_success:
            self._pause(FIRST_WAIT * response.is_server_error)  # uvicorn hangs up just after a crash
            raise Refused(response.status_code, _complaint(body))
        try:
            return json.loads(body)
        except ValueError, RecursionError:
            raise Unusable("sent a reply that is not JSON") from None

    def _pause(self, seconds: float) -> None:
        self._next = max(self._next, time.monotonic() + seconds)

    def _honour(self, retry_after: str) -> None:
        seconds = 0.0
        try:
            seconds = float(retry_after)
        except ValueError:
            with suppress(ValueError, OverflowError):
                seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
        if seconds > LONGEST_WAIT:
            raise Incomplete(
                f"{self.address.name} asks for a pause of {seconds:,.0f} seconds. "
                "Try later, with a lower --rate."
            )
        self._pause(seconds if math.isfinite(seconds) else 0)


async def _read(response: httpx.Response) -> bytes:
    body = bytearray()
    try:
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > MOST_BYTES:
                raise Unusable(f"sent a reply of over {MOST_BYTES / 2**20:g} MiB")
    finally:
        await response.aclose()
    return bytes(body)


def _complaint(body: bytes) -> str:
    with suppress(ValueError, RecursionError, AttributeError):
        fields = json.loads(body)
        return str(fields.get("error") or fields.get("message") or fields.get("detail") or fields)
    return body.decode(errors="replace")
