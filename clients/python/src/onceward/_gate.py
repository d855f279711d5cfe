"""Limits how many requests are under way, since each has a connection. It runs on the background loop."""

import asyncio
import math
from collections import OrderedDict
from time import monotonic

from ._errors import StoreError

MAX_REQUESTS = 32
MAX_QUEUED = 65_536


class Gate:
    def __init__(self) -> None:
        self._free = MAX_REQUESTS
        self._queue = OrderedDict[asyncio.Future[None], None]()
        self._last_answer = -math.inf

    async def enter(self, timeout: float) -> None:
        """Wait for a turn. Give up once timeout passes with no request answered, so a queue that moves fails nobody."""
        if self._free:
            self._free -= 1
            return
        if len(self._queue) >= MAX_QUEUED:
            raise StoreError("overloaded", f"{MAX_QUEUED} requests are already queued in this client")
        turn, began = asyncio.get_running_loop().create_future(), monotonic()
        self._queue[turn] = None
        try:
            while not turn.done():
                if (left := max(began, self._last_answer) + timeout - monotonic()) <= 0:
                    raise StoreError("unavailable", "the store answered none of the requests ahead of this one")
                await asyncio.wait([turn], timeout=left)
        except BaseException:
            self._queue.pop(turn, None)
            if turn.done():  # The turn came just as the caller gave up.
                self.leave(answered=False)
            raise

    def leave(self, answered: bool) -> None:
        if answered:
            self._last_answer = monotonic()
        if self._queue:
            self._queue.popitem(last=False)[0].set_result(None)
        else:
            self._free += 1
