"""The caller's side of a decorated function: it starts a call, runs the jobs that it is offered, and returns."""

import asyncio
import contextlib
import functools
import inspect
import queue
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._arguments import Arguments, Parameters
from ._background import Work
from ._call import Call, Finished
from ._caller import Caller, Job
from ._errors import Failed, Fenced, Invalid, LeaseLost, StoreError, Unavailable, Unrecorded
from ._holder import MAX_RESEND_SECONDS
from ._options import Options
from ._results import Results
from ._store import Store
from ._tracing import CallSpan
from .ops import Claim, Record

_detached: set[asyncio.Task[Any]] = set()  # An event loop holds its tasks only weakly.


def wrap(
    store: Store,
    namespace: str,
    options: Options,
    function: Callable[..., Any],
    reconcile: Callable[..., Any] | None,
    parameters: Parameters,
    claim: Callable[[Arguments], Claim],
) -> Callable[..., Any]:
    is_async = inspect.iscoroutinefunction(function)
    if not is_async and options.timeout is not None:
        raise Invalid("timeout: Python cannot interrupt a sync function; put a timeout on the request that it makes")
    if not is_async and inspect.iscoroutinefunction(reconcile):
        raise Invalid("reconcile: a sync function needs a sync reconciler")
    pick = parameters.picker("reconcile", reconcile, extra="record") if reconcile is not None else dict
    if is_async and reconcile and not inspect.iscoroutinefunction(reconcile):
        reconcile = functools.partial(_in_thread, reconcile)

    results = functools.cache(lambda: Results(function.__name__, parameters.annotation("return")))
    with contextlib.suppress(NameError):  # The type may be defined further down, so a call tries again.
        results()

    def prepare(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Invocation:
        span = CallSpan(namespace)
        try:
            return bind(args, kwargs, span)
        except Invalid:
            with span:  # Otherwise the invocation starts the span, since a detached one outlives its caller.
                raise

    def bind(args: tuple[Any, ...], kwargs: dict[str, Any], span: CallSpan) -> _Invocation:
        arguments = parameters.bind(args, kwargs)

        def work(doubted: Record | None) -> Any:
            if doubted and reconcile:
                # All go by name. A reconciler that took the record for an invoice would find no trace of its payment.
                return reconcile(**pick({"record": doubted, **arguments}))
            return function(*args, **kwargs)

        try:
            return _Invocation(store, options, claim(arguments), results(), work, span)
        except NameError as error:
            raise Invalid(f"the return type of {function.__name__} must be defined in its module: {error}") from None

    def call(*args: Any, **kwargs: Any) -> Any:
        return prepare(args, kwargs).run()

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        invocation = prepare(args, kwargs)
        return await (invocation.run_detached() if options.detach else invocation.run_async())

    return functools.wraps(function)(call_async if is_async else call)


async def _in_thread(function: Callable[..., Any], /, **kwargs: Any) -> Any:
    value = await asyncio.to_thread(function, **kwargs)
    return await value if inspect.isawaitable(value) else value  # A lambda may return a coroutine.


@dataclass(repr=False)
class _Invocation:
    store: Store
    options: Options
    claim: Claim
    results: Results
    work: Callable[[Record | None], Any]  # runs the function, or the reconciler on a record
    span: CallSpan
    call: Work[Finished] | None = None
    job: Job | None = None  # the job that an async caller is running
    orphaned: bool = False  # A detached call's caller has been cancelled, so this job is the last.

    def run(self) -> Any:
        with self.span:
            return self._run()

    async def run_async(self) -> Any:
        with self.span:
            return await self._run_async()

    def _run(self) -> Any:
        jobs = queue.SimpleQueue[Job | None]()
        caller = Caller(self.results, jobs.put)
        try:
            call = self._start(caller)
            while job := jobs.get():
                with job.running(), self.span.child(job):
                    job.start()
                    job.finish(self.work(job.doubted))
                if caller.forked:
                    return _unrecorded(job)
                caller.hand_back(job)
        except BaseException:
            if left := self._leave(caller):
                left.wait()  # A multiprocessing worker would exit without waiting.
            raise
        return self._unpack(call.result())

    async def _run_async(self) -> Any:
        jobs = asyncio.Queue[Job | None]()
        caller = Caller(self.results, jobs.put_nowait, asyncio.get_running_loop())
        try:
            call = self._start(caller)
            while job := await jobs.get():
                self.job = job
                with job.running(), self.span.child(job):
                    async with asyncio.timeout(self.options.timeout) as job.limit:
                        job.start()
                        job.finish(await self.work(job.doubted))
                self.job = None
                if caller.forked:
                    return _unrecorded(job)
                caller.hand_back(job)
                if self.orphaned:
                    raise asyncio.CancelledError
        except BaseException:
            self._leave(caller)
            raise
        return self._unpack(call.result())

    async def run_detached(self) -> Any:
        task = asyncio.create_task(self.run_async())
        _detached.add(task)
        task.add_done_callback(_forget)
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            self.orphaned = True
            if self.job is None:  # Only work that has begun outlives its caller.
                task.cancel()
            raise
        return task.result()

    def _start(self, caller: Caller) -> Work[Finished]:
        try:
            call = Call(self.store, self.options, self.claim, caller)
            self.call = self.store.submit(call.run(), on_done=lambda: caller.offer(None))
        except StoreError as error:
            raise Unavailable(str(error)) from error
        return self.call

    def _leave(self, caller: Caller) -> Work[Finished] | None:
        """Let the call record what is known without us. Return it, if this process has started one."""
        if caller.forked:
            return None
        caller.leave()
        if self.call:
            self.call.exit_grace = MAX_RESEND_SECONDS + 2 * self.store.timeout
        return self.call

    def _unpack(self, finished: Finished) -> Any:
        job, record, problem = finished.job, finished.record, finished.problem
        self.span.answer = record
        if job is None:
            return self.results.replay(record)
        if not job.succeeded:  # Fenced and Unrecorded would imply that the work succeeded.
            failed = Failed(job.reason, record)
            if problem:
                failed.add_note(f"That was not recorded: {problem}")
            raise failed from job.error
        if problem:
            raise (Fenced if isinstance(problem, LeaseLost) else Unrecorded)(
                str(problem), record, job.value
            ) from problem
        return job.value


def _unrecorded(job: Job) -> Any:
    if job.error:
        raise job.error
    return job.value


def _forget(task: asyncio.Task[Any]) -> None:
    _detached.discard(task)
    if not task.cancelled():
        task.exception()  # The store has the outcome, so asyncio need not log that nobody has read it.
