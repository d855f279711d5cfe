"""HTTP/1.1 over kept connections. A request is sent once: nothing here resends, redirects or uses a proxy."""

import asyncio
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

import h11

from ._errors import StoreError

MAX_REPLY_BYTES = 4 << 20  # A result of 1 MiB fits, in base64 too.


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    path: str = ""
    tls: Callable[[], ssl.SSLContext] | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass
class Reply:
    status: int = 0
    headers: dict[str, str] = field(default_factory=dict)  # by their names in lower case
    body: bytearray = field(default_factory=bytearray, repr=False)


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self._http = h11.Connection(h11.CLIENT)
        self._readable = asyncio.Event()
        self._received = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received > MAX_REPLY_BYTES or self._http.our_state is h11.IDLE:
            self.transport.abort()
        else:
            self._http.receive_data(data)
            self._readable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._http.receive_data(b"")
        self._readable.set()

    async def exchange(self, request: h11.Request, body: bytes) -> Reply:
        events = (request, h11.Data(body), h11.EndOfMessage())
        self.transport.write(b"".join(self._http.send(event) or b"" for event in events))
        reply, self._received = Reply(), 0
        while not isinstance(event := self._http.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Response):
                reply.status = event.status_code
                reply.headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
            elif isinstance(event, h11.Data):
                reply.body += event.data
            elif event is h11.NEED_DATA:
                self._readable.clear()
                await self._readable.wait()
            elif not isinstance(event, h11.InformationalResponse):
                raise ConnectionResetError("the connection was closed")
        if self._http.their_state is h11.DONE and self._http.our_state is h11.DONE:
            self._http.start_next_cycle()
        else:
            self.transport.abort()
        return reply


class Pool:
    """Idle connections. There are never more to an address than there have been requests to it at one time."""

    def __init__(self) -> None:
        self._idle: dict[Address, list[_Connection]] = {}

    async def request(self, to: Address, path: str, headers: dict[str, str], body: bytes, timeout: float) -> Reply:
        """POST the body, or GET if it is empty. A StoreError says whether the request may have arrived."""
        fields = [("Host", str(to)), ("Content-Length", str(len(body))), *headers.items()]
        request = h11.Request(method="POST" if body else "GET", target=to.path + path, headers=fields)
        connection = None
        try:
            async with asyncio.timeout(timeout):
                connection = await self._connect(to)
                reply = await connection.exchange(request, body)
        except BaseException as error:
            if connection:
                connection.transport.abort()
            if not isinstance(error, OSError | h11.ProtocolError):
                raise
            self._drop(to)  # Its other connections have probably broken too.
            reason = "no whole reply came" if isinstance(error, h11.ProtocolError) else str(error)
            detail = f"{to}: {reason or 'it did not answer in time'}"
            raise StoreError("unavailable", detail, "unknown" if connection else "no") from None
        self._idle.setdefault(to, []).append(connection)
        return reply

    async def _connect(self, to: Address) -> _Connection:
        while idle := self._idle.get(to):
            if not (connection := idle.pop()).transport.is_closing():
                return connection
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(_Connection, to.host, to.port, ssl=to.tls() if to.tls else None))[1]

    def _drop(self, to: Address) -> None:
        for connection in self._idle.pop(to, []):
            connection.transport.abort()

    def close(self) -> None:
        for to in list(self._idle):
            self._drop(to)
