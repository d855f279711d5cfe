"""Sends an operation until it is answered, and withdraws a claim that never is.

A resend is safe because the store recognises it: a claim or a mark repeats its attempt, and any other write repeats
its token. The final error is true of all the sends, so it says "unknown" if any of them may have been applied.
"""

import asyncio
import random
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import replace
from time import monotonic
from typing import Any, TypeVar

from . import _background, _wire
from ._background import Work
from ._errors import StoreError
from ._gate import Gate
from ._nodes import Nodes
from ._tracing import StoreSpan, traceparent
from .ops import Abandon, Answer, Claim, Commit, Lookup, Mark, Op, Release, Renew

T = TypeVar("T")

MAX_WAITING_LOOKUPS = 128  # Further ones poll.
_POLL_INTERVAL = 0.25
_LONGEST_WAIT = 2  # A long wait takes several requests, because a silent node looks like one that is waiting.

MAX_WITHDRAWALS = 4096  # Further claims are not withdrawn, so they may fall into doubt, which is safe.
_WITHDRAWAL_TIMEOUT = 30
_WITHDRAWAL_GRACE = 1  # Closing and exiting wait this long for withdrawals.

_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.128
_BY_HOLDER = (Commit, Renew, Abandon, Release)
_UNKNOWN_FIELD = '"traceparent": unknown field'  # how the first release refuses a traceparent


class Store:
    """The coroutines run on the background loop, and `submit` takes them there."""

    def __init__(self, nodes: Nodes, timeout: float) -> None:
        self.timeout = timeout
        self._closed = False
        self._keeps_traces = True
        self._nodes = nodes
        self.after_fork()
        _background.per_process.add(self)
        _background.when_collected(self, nodes.close)

    def after_fork(self) -> None:
        self._nodes.after_fork()
        # Holders have a gate of their own, so that a flood of claims cannot hold up a renewal.
        self._gates = {by_holder: Gate() for by_holder in (False, True)}
        self._waiting = 0
        self._calls: set[asyncio.Task[Any]] = set()
        self._withdrawals: set[asyncio.Task[Any]] = set()

    def submit(self, call: Coroutine[Any, Any, T], on_done: Callable[[], object]) -> Work[T]:
        """Start a call. The store stays open until it has ended."""
        if self._closed:
            call.close()
            raise StoreError("unavailable", "the client is closed")
        return Work(call, self._calls, on_done)

    async def do(self, op: Op, *, before: Op | None = None, timeout: float = 0) -> Answer:
        """Run op, in one batch with the operation before it if there is one. timeout can only lengthen ours."""
        traced = op
        if isinstance(op, Claim | Mark) and not op.traceparent and self._keeps_traces and (caller := traceparent()):
            traced = replace(op, traceparent=caller)
        with StoreSpan("batch" if before else _wire.name_of(op), op.namespace or "default") as span:
            try:
                answer = await self._do(traced, before, timeout)
            except StoreError as error:
                if traced is op or error.applied != "no" or not error.detail.startswith(_UNKNOWN_FIELD):
                    raise
                self._keeps_traces = False
                answer = await self._do(op, before, timeout)
            span.outcome = answer.outcome
            return answer

    async def _do(self, op: Op, before: Op | None = None, timeout: float = 0) -> Answer:
        if isinstance(op, Lookup) and op.wait:
            if not op.wait > 0:
                raise StoreError("invalid", "wait: must be a number of seconds, and not negative")
            return await self._wait(op, monotonic() + op.wait)
        sent = replace(op, attempt=secrets.token_hex(16)) if isinstance(op, Claim | Mark) and not op.attempt else op
        timeout, answer = max(timeout, self.timeout), None
        gate = self._gates[isinstance(before or op, _BY_HOLDER)]
        await gate.enter(timeout)
        try:
            return (answer := await self._resend(sent, before, monotonic() + timeout))
        except StoreError as error:
            if error.applied == "unknown" and withdrawable(op) and isinstance(sent, Claim):
                step = None if sent.key else sent.step
                self.withdraw(Release(namespace=sent.namespace, key=sent.key, step=step, attempt=sent.attempt))
            raise
        finally:
            gate.leave(answered=answer is not None)

    async def _wait(self, lookup: Lookup, end: float) -> Answer:
        while True:
            if crowded := self._waiting >= MAX_WAITING_LOOKUPS:
                answer = await self._do(replace(lookup, wait=None))
            else:
                self._waiting += 1
                try:
                    until = min(end, monotonic() + _LONGEST_WAIT)
                    answer = await self._resend(lookup, None, until + self.timeout, until)
                finally:
                    self._waiting -= 1
            if answer.record.state != "pending" or monotonic() >= end:
                return answer
            if crowded:
                await asyncio.sleep(min(_POLL_INTERVAL, end - monotonic()))

    async def _resend(self, op: Op, before: Op | None, deadline: float, wait_until: float = 0) -> Answer:
        pause, unknown = _FIRST_PAUSE, False
        reasons: dict[str, None] = {}  # The last node to be asked may know the least, so each is reported.
        while True:
            wait = max(wait_until - monotonic(), 0)
            if isinstance(op, Lookup):
                op = replace(op, wait=wait if wait >= 0.001 else None)
            try:
                return await self._nodes.send(*_wire.encode(op, before), wait, deadline)
            except StoreError as error:
                code, detail = error.code, error.detail
                unknown |= error.applied == "unknown" and not isinstance(op, Lookup)
            # The token's file and the nodes' cannot change at one moment, and a holder must not give up in between.
            if code == "unauthorized" and self._nodes.target.rotates and isinstance(op, _BY_HOLDER):
                code, detail = "unavailable", f"unauthorized: {detail}; put a valid one in the token's file"
            if code in ("unavailable", "overloaded"):
                reasons[detail] = None
                # A send that the deadline cut short would turn a plain refusal into an unknown outcome.
                if deadline - monotonic() > 2 * pause:
                    await asyncio.sleep(random.uniform(pause / 2, pause))
                    pause = min(2 * pause, _LONGEST_PAUSE)
                    continue
                detail = "; ".join(list(reasons)[:9])  # A cluster has at most nine members.
            raise StoreError(code, detail, "unknown" if unknown else "no")

    def withdraw(self, release: Release) -> None:
        """Take back, in the background, a claim that nobody will run. It would otherwise fall into doubt."""
        if len(self._withdrawals) < MAX_WITHDRAWALS:
            Work(self.do(release, timeout=_WITHDRAWAL_TIMEOUT), self._withdrawals).exit_grace = _WITHDRAWAL_GRACE

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            Work(self._drain(), set()).wait(self.timeout)

    async def _drain(self) -> None:
        if self._calls:
            await asyncio.wait(self._calls)
        if self._withdrawals:
            _, late = await asyncio.wait(self._withdrawals, timeout=_WITHDRAWAL_GRACE)
            for withdrawal in late:
                withdrawal.cancel()
        await self._nodes.close()


def withdrawable(op: Op) -> bool:
    """Report whether op is a claim that is ours to withdraw.

    A caller that chose the attempt may mean to resend it. And to release a takeover would say that the earlier
    holder's effect did not run.
    """
    return isinstance(op, Claim) and not op.attempt and not op.takeover
