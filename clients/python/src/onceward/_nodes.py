"""Chooses the node for each request, and keeps to one store. Everything here runs on the background loop."""

import asyncio
import contextlib
from collections.abc import Sequence
from datetime import datetime
from time import monotonic
from typing import Protocol

from . import _wire
from ._errors import StoreError
from ._http import Address, Pool
from .ops import Answer

# A node first gets _MIN_TIMEOUT to answer, so that a silent one is soon left. That doubles each time that it runs
# out, so that a slow link still works. We wait _REPLY_GRACE longer, for the node's own account of a failure.
_MIN_TIMEOUT = 0.75
_MAX_DOUBLINGS = 5
_REPLY_GRACE = 0.25
_SEARCH_INTERVAL = 0.5  # the least time between two searches for the leader, and the timeout of one


class Target(Protocol):
    """Where a store is."""

    rotates: bool  # True if the access token may be replaced at any time

    async def locate(self) -> tuple[Sequence[Address], str]:
        """Return the addresses, and the access token or ""."""

    async def close(self) -> None: ...


class Nodes:
    def __init__(self, target: Target, cluster: str, timeout: float) -> None:
        self.target = target
        self._timeout = timeout
        self._current = 0
        self._doublings: dict[Address, int] = {}
        # Another store would grant every key again, and so would an old copy of this one. Each request therefore
        # names the store, and the latest write that we have seen in it.
        self._cluster = cluster
        self._seen: datetime | None = None
        self.after_fork()

    def after_fork(self) -> None:
        self._pool = Pool()
        self._search: asyncio.Task[None] | None = None

    async def send(self, path: str, body: bytes, wait: float, deadline: float) -> Answer:
        """Send a request to the current node. If that is unavailable, the next one becomes current."""
        addresses, token = await self.target.locate()
        index = self._current
        address, began = addresses[index], monotonic()
        least = _MIN_TIMEOUT if len(addresses) > 1 else self._timeout / 2  # With no other node to try, wait longer.
        doublings = self._doublings.get(address, 0)
        given = least * 2**doublings
        headers = self._headers(token) | {"Onceward-Timeout": _wire.duration(max(given, 0.001))}
        if self._seen:
            headers["Onceward-Seen"] = self._seen.isoformat()
        try:
            limit = min(given + wait + _REPLY_GRACE, deadline - began)
            reply = await self._pool.request(address, path, headers, body, limit)
            answer = _wire.decode(address, reply)
            self._pin(address, reply.headers.get("onceward-cluster", ""), answer)
        except StoreError as error:
            if monotonic() - began >= given + wait:
                self._doublings[address] = min(doublings + 1, _MAX_DOUBLINGS)
            if error.code == "unavailable" and self._current == index:  # Of calls that fail together, one moves on.
                self._current = (index + 1) % len(addresses)
            raise
        if monotonic() - began < least / 2:
            self._doublings.pop(address, None)
        if len(addresses) > 1 and reply.headers["onceward-role"] == "follower" and not self._search:
            self._search = asyncio.create_task(self._find_leader(addresses, token))
        return answer

    def _headers(self, token: str) -> dict[str, str]:
        headers = {"Content-Type": "application/json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        if self._cluster:
            headers["Onceward-Cluster"] = self._cluster
        return headers

    def _pin(self, address: Address, cluster: str, answer: Answer) -> None:
        self._cluster = self._cluster or cluster
        if cluster != self._cluster:
            raise StoreError("unavailable", f"{address} is cluster {cluster!r}, not {self._cluster!r}", "unknown")
        if written := answer.record.updated_at:
            self._seen = max(self._seen or written, written)

    async def _find_leader(self, addresses: Sequence[Address], token: str) -> None:
        """Make the leader current. A follower forwards requests, so this only saves a hop, and no call waits for it."""

        async def ask(index: int, address: Address) -> None:
            with contextlib.suppress(StoreError):
                reply = await self._pool.request(address, "/v1/status", self._headers(token), b"", _SEARCH_INTERVAL)
                if [reply.headers.get(f"onceward-{name}") for name in ("role", "cluster")] == ["leader", self._cluster]:
                    self._current = index

        await asyncio.gather(asyncio.sleep(_SEARCH_INTERVAL), *(ask(*each) for each in enumerate(addresses)))
        self._search = None

    async def close(self) -> None:
        if self._search:
            self._search.cancel()
        self._pool.close()
        await self.target.close()
