"""Holds one grant, from its claim until it is committed, released or abandoned."""

import asyncio
import contextlib
import math
from time import monotonic

from ._caller import Caller, Job
from ._errors import LeaseLost, StoreError
from ._grant import Grant
from ._options import Options
from ._store import Store
from .ops import Abandon, Commit, Op, Record, Release, Renew

MAX_RESEND_SECONDS = 30  # An outcome is resent for one lease or for this long, whichever is less.


class Holder:
    def __init__(self, store: Store, options: Options, record: Record, sent: float) -> None:
        self.record = record  # as last seen, so it may be another holder's
        self._store, self._options = store, options
        self._grant = Grant(record.namespace, record.key, record.token)
        # A lease is counted from when its request was sent, so it ends here no later than in the store.
        self._began = sent

    async def run(self, caller: Caller, doubted: Record | None = None) -> Job:
        """Have the caller run the function, or the reconciler on doubted, and renew the lease until that ends."""
        job = Job(self._grant, doubted, caller.results)
        if monotonic() - self._began > self._options.lease * 2 / 3:  # A slow claim has used up most of the lease.
            job.error = await self._renew()
            if not job.error and monotonic() - self._began >= self._options.lease:
                job.error = LeaseLost()
        if not job.error and not caller.left:
            await self._keep_lease(caller, job)
        return job

    async def _keep_lease(self, caller: Caller, job: Job) -> None:
        """Offer the job and renew until it ends. No renewal is then under way, so none can undo an abandon.

        Renewals go on after the lease has run out, because one that succeeds takes the key back out of doubt.
        """
        lease, held = self._options.lease, True
        expiry = self._expire(caller, job, self._began + lease + self._options.grace)
        caller.offer(job)
        due = self._began + lease / 3
        while not await _is_set_by(job.ended, due) and not caller.left:
            due = monotonic() + min(lease / 10, 1)
            if held and not isinstance(problem := await self._renew(), StoreError):
                held, due = problem is None, self._began + lease / 3
                expiry.cancel()
                expiry = self._expire(caller, job, self._began + lease + self._options.grace if held else -math.inf)
        expiry.cancel()

    def _expire(self, caller: Caller, job: Job, when: float) -> asyncio.TimerHandle:
        self._grant._expiry = when
        return asyncio.get_running_loop().call_at(max(when, 0), caller.interrupt, job)

    async def _renew(self) -> StoreError | LeaseLost | None:
        sent, g = monotonic(), self._grant
        problem = await self._send(Renew(namespace=g.namespace, key=g.key, token=g.token, lease=self._options.lease), 0)
        if problem is None:
            self._began = sent
        return problem

    async def commit(self, result: bytes, free_step: bool) -> StoreError | LeaseLost | None:
        g = self._grant
        commit = Commit(namespace=g.namespace, key=g.key, token=g.token, result=result, free_step=free_step)
        return await self._send(commit, self._options.lease)

    async def release(self, note: str) -> StoreError | LeaseLost | None:
        g = self._grant
        return await self._send(
            Release(namespace=g.namespace, key=g.key, token=g.token, note=note), self._options.lease
        )

    async def abandon(self, note: str) -> None:
        """Put the key in doubt. If this fails, the end of the lease does the same, and only the note is lost."""
        g = self._grant
        await self._send(Abandon(namespace=g.namespace, key=g.key, token=g.token, note=note), 0)

    async def _send(self, op: Op, resend_for: float) -> StoreError | LeaseLost | None:
        """Return what kept op from taking effect, if anything did."""
        try:
            answer = await self._store.do(op, timeout=min(resend_for, MAX_RESEND_SECONDS))
        except StoreError as error:
            return error
        self.record = answer.record
        return None if answer.outcome == "ok" else LeaseLost()


async def _is_set_by(event: asyncio.Event, deadline: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout_at(deadline):
            await event.wait()
    return event.is_set()
