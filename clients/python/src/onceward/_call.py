"""The state machine of one decorated call. It runs on the background loop, for sync and async callers alike.

It follows once.Do in Go step for step, because calls from both languages may meet on one key.
"""

import asyncio
import random
from dataclasses import dataclass, replace
from time import monotonic

from ._caller import Caller, Job
from ._digests import copy_fingerprint
from ._errors import (
    Expired,
    InDoubt,
    InProgress,
    Invalid,
    LeaseLost,
    Mismatch,
    NotRun,
    OnceError,
    Sealed,
    StepHeld,
    StoreError,
    Unavailable,
)
from ._holder import Holder
from ._notes import with_line, without_last
from ._options import Options
from ._store import Store
from ._verdicts import DidNotRun, Final, Transient
from .ops import Answer, Claim, Lookup, Mark, Record, Release

_MAX_LATE_CLAIMS = 4  # how many undecided claims a try may make after its wait has run out
_MAX_BACKOFF = 10
_STILL_IN_DOUBT = "still in doubt: "


@dataclass
class Finished:
    """Work that has succeeded or failed for good."""

    record: Record
    job: Job | None = None  # the run that found the outcome, or None for a replay of the record
    problem: StoreError | LeaseLost | None = None  # why the job's outcome was not recorded


class Call:
    """A method that returns None has found that another caller changed the record, so the key is claimed again."""

    def __init__(self, store: Store, options: Options, claim: Claim, caller: Caller) -> None:
        self._store, self._options, self._claim, self._caller = store, options, claim, caller
        self._key = claim.key  # After a release it is the released key, so a retry has the same downstream key.
        self._last: Record | None = None

    async def run(self) -> Finished:
        retries, pause = self._options.retries, self._options.backoff
        while True:
            self._transient = False
            try:
                return await self._try()
            except StoreError as error:
                kind = Invalid if error.code in ("invalid", "too_large") else Unavailable
                raise kind(str(error), self._last) from error
            except OnceError:
                if not self._transient or not retries:
                    raise
            with self._caller.waiting():
                await asyncio.sleep(random.uniform(pause / 2, pause))
            retries, pause = retries - 1, max(pause, min(2 * pause, _MAX_BACKOFF))

    async def _try(self) -> Finished:
        self._wait_until = monotonic() + self._options.wait
        self._first: Record | None = None
        late = 0
        while True:
            self._caller.require()
            sent = monotonic()
            answer = await self._store.do(replace(self._claim, key=self._key))
            finished = await self._handle(answer, sent)
            if finished and await self._copy_to_own_key(finished):
                return finished
            late += monotonic() >= self._wait_until
            if late == _MAX_LATE_CLAIMS:
                raise self._unfinished(InProgress, answer.record)

    async def _handle(self, answer: Answer, sent: float) -> Finished | None:
        """Act on the answer to a claim. A successful takeover must not come here, since it is not a first run."""
        record = self._last = answer.record
        if self._first is None or not self._first.token:
            self._first = record
        match answer.outcome:
            case "claimed":
                return await self._run_function(record, sent, rerun=False)
            case "replay":
                return Finished(record)
            case "step_held" if not self._same_request(record):
                raise StepHeld(record=record)
            case "in_progress" | "step_held":
                return await self._await_original(record)
            case "in_doubt":
                return await self._handle_doubt(record)
            case "stale":  # The grant was released before a resend of the claim arrived.
                return None
            case "mismatch":
                return await self._replay_copy(record)
            case "sealed":
                raise Sealed(record=record)
            case "expired":
                raise Expired(record=record)
        raise Unavailable(f"this release does not know the outcome {answer.outcome!r}", record)

    def _same_request(self, record: Record) -> bool:
        return record.fingerprint == self._claim.fingerprint and record.step == (self._claim.step or "")

    def _unfinished(self, kind: type[OnceError], record: Record, detail: str = "") -> OnceError:
        """Refuse a duplicate of open work. One that came under a fresh key is told which key holds its step."""
        return (kind if self._claim.key in (None, record.key) else StepHeld)(detail, record)

    async def _await_original(self, record: Record) -> Finished | None:
        lookup = Lookup(namespace=record.namespace, key=record.key, wait=max(self._wait_until - monotonic(), 0))
        with self._caller.waiting():
            record = (await self._store.do(lookup)).record
        match self._same_request(record) and record.state:
            case "committed":
                return Finished(record)
            case "in_doubt":
                return await self._handle_doubt(record)
            case "pending":
                raise self._unfinished(InProgress, record)
        return None

    async def _run_function(self, record: Record, sent: float, rerun: bool) -> Finished:
        holder = Holder(self._store, self._options, record, sent)
        job = await holder.run(self._caller)
        if finished := await _commit(holder, job):
            return finished
        note, reason = self._claim.note or "", job.reason
        ran_nothing = not job.started or isinstance(job.error, DidNotRun)
        if rerun or not ran_nothing:  # A rerun that did nothing leaves the earlier run in doubt.
            await holder.abandon(with_line(note, f"in doubt: {'a rerun did not run: ' * ran_nothing}{reason}"))
            self._transient = isinstance(job.error, Transient)
            raise InDoubt(reason, holder.record) from job.error
        problem = await holder.release(with_line(note, f"did not run: {reason}"))
        if isinstance(problem, LeaseLost):  # The key's new holder may be running the work.
            raise InProgress(f"{reason}; and that was not recorded: {problem}", holder.record) from job.error
        # A model is shown this error's detail, which must therefore name none of the store's hosts.
        error = NotRun(
            "the store did not renew the lease" if isinstance(job.error, StoreError) else reason, holder.record
        )
        if problem:
            error.add_note(f"That was not recorded: {problem}")
        else:
            self._key, self._transient = record.key, isinstance(job.error, Transient)
        raise error from job.error

    async def _handle_doubt(self, record: Record) -> Finished | None:
        # Take over only the token that this try first saw, and never one that a running reconciler held then.
        # Otherwise each waiting duplicate would reconcile or rerun in turn.
        first, rerun = self._first, self._options.rerun
        being_reconciled = first and first.state == "pending" and first.quiet_since
        ours = first and first.token == record.token and not being_reconciled
        if not ours or not (rerun or self._options.reconciles):
            raise self._unfinished(InDoubt, record)
        self._caller.require()
        note = (self._claim.note or "") if rerun else None  # A reconciler keeps the note of the run in doubt.
        sent = monotonic()
        takeover = replace(self._claim, key=record.key, takeover=record.token, reconcile=not rerun, note=note)
        answer = await self._store.do(takeover)
        if answer.outcome != "claimed":
            return await self._handle(answer, sent)
        if rerun:
            return await self._run_function(answer.record, sent, rerun=True)
        return await self._run_reconciler(answer, sent, record)

    async def _run_reconciler(self, taken: Answer, sent: float, doubted: Record) -> Finished | None:
        held = taken.record
        holder = Holder(self._store, self._options, held, sent)
        job = await holder.run(self._caller, doubted)
        if finished := await _commit(holder, job):
            return finished
        # The delay must have passed before the reconciler asked, or a request could land just after its question.
        delay = self._options.settle - (taken.now - (held.quiet_since or taken.now)).total_seconds()
        if not isinstance(job.error, DidNotRun) or isinstance(job.error, Transient):
            reason = f"reconciling could not tell: {job.reason}"
        elif delay > 0:
            reason = f"reconciling found no trace, which counts only in another {delay:.3f}s: {job.reason}"
        else:
            # The release ends the old doubt, so the new run gets a settling delay of its own. The claim is in the
            # same batch, so that no duplicate can take the step in between and run under another downstream key.
            release, sent = Release(namespace=held.namespace, key=held.key, token=held.token), monotonic()
            return await self._handle(await self._store.do(replace(self._claim, key=held.key), before=release), sent)
        await holder.abandon(with_line(without_last(held.note, _STILL_IN_DOUBT), _STILL_IN_DOUBT + reason))
        raise self._unfinished(InDoubt, holder.record, reason) from job.error

    async def _copy_to_own_key(self, finished: Finished) -> bool:
        """Copy another key's result to ours, or a retry under ours would run once the step was free.

        Return False if our key has gained a record meanwhile, which must then give the answer.
        """
        claim, owner = self._claim, finished.record
        if finished.problem or claim.key is None or claim.key == owner.key:
            return True
        copy = Mark(
            namespace=claim.namespace,
            key=claim.key,
            fingerprint=self._copy_fingerprint(),
            ttl=claim.ttl,
            note=f"the result of the key {owner.key}",
            result=owner.result,
        )
        try:
            answer = await self._store.do(copy)
        except StoreError as error:
            if not finished.job:
                raise
            finished.problem = error  # This call found the value, so its caller gets it even with no copy.
            return True
        self._key = claim.key
        return bool(finished.job) or answer.outcome == "claimed"

    async def _replay_copy(self, record: Record) -> Finished | None:
        """Handle a mismatch. A copy cannot name the step, so a retry under its key is answered with one."""
        if not self._claim.step or record.fingerprint != self._copy_fingerprint():
            raise Mismatch(record=record)
        copy = (await self._store.do(Lookup(namespace=record.namespace, key=record.key))).record
        return Finished(copy) if copy.token == record.token and copy.state == "committed" else None

    def _copy_fingerprint(self) -> str:
        return copy_fingerprint(self._claim.fingerprint or "", self._claim.step or "")


async def _commit(holder: Holder, job: Job) -> Finished | None:
    """Record a success or a final failure. Return None if the job ended in neither."""
    if (result := job.stored()) is None:
        return None
    problem = await holder.commit(result, free_step=isinstance(job.error, Final))
    return Finished(holder.record if problem else replace(holder.record, result=result), job, problem)
