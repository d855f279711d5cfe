"""The handover between a call, which runs on the background loop, and its caller, which runs the user's code.

The call offers a job, and the caller runs it and hands it back. The caller may be interrupted at any instruction, so
it notes in the job how far it has got, and says when it has left. From then on the job does not change, and the call
can tell whether the function was never started, was cut short, or has an outcome.
"""

import asyncio
import contextlib
import inspect
import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from concurrent.futures import Future
from typing import Any

from . import _background, _grant, _results
from ._errors import LeaseLost
from ._grant import Grant
from ._notes import text_of
from ._results import Results
from ._verdicts import DidNotRun, Final, Found
from .ops import Record

_NO_VALUE: Any = object()


class Job:
    """One run of the function, or of the reconciler if there is a record in doubt to ask about."""

    def __init__(self, grant: Grant, doubted: Record | None, results: Results) -> None:
        self.grant, self.doubted = grant, doubted
        self.started = False
        self.value = _NO_VALUE
        self.error: BaseException | None = None
        self.limit: asyncio.Timeout | None = None  # It surrounds an async function, and can cancel it.
        self.ended = asyncio.Event()
        self._results = results
        self._stored: bytes | None = None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Surround the run. An Exception is kept for the call to act on, and an interruption is raised as well."""
        token = _grant.current.set(self.grant)
        try:
            yield
        except BaseException as error:
            if not self.succeeded:
                self.error = error
            if not isinstance(error, Exception):
                raise
        finally:
            with contextlib.suppress(ValueError):  # The collector closes an abandoned coroutine in another context.
                _grant.current.reset(token)

    def start(self) -> None:
        if self.grant.lease_lost:
            raise LeaseLost
        self.started = True

    def finish(self, value: object) -> None:
        """Keep the returned value, unless it would record as done what may not be."""
        if inspect.isawaitable(value) or isinstance(value, Generator | AsyncGenerator | Future):
            if inspect.iscoroutine(value):
                value.close()
            raise TypeError(
                f"it returned a {type(value).__name__}, so its work is unfinished; wait for it, as in an async def"
            )
        self.value = self._found(value) if self.doubted else value

    def _found(self, value: object) -> object:
        """Return a reconciler's result. A search that has found nothing, or an error page, is no proof of an effect."""
        if isinstance(value, Found):
            value = value.value
        elif not value:
            raise TypeError("it returned nothing; raise DidNotRun for no trace, or return Found(…) for an empty result")
        if not self._results.fits(value):
            raise TypeError(f"it returned a {type(value).__name__}, which does not fit the return annotation")
        return value

    @property
    def succeeded(self) -> bool:
        return self.value is not _NO_VALUE

    @property
    def reason(self) -> str:
        """Why the job did not succeed."""
        if self.error is None:
            return "its caller was interrupted"
        text = text_of(self.error)
        if isinstance(self.error, Final | DidNotRun | LeaseLost):
            return text
        lost = "the lease was lost" if self.started and self.grant.lease_lost else ""
        return ": ".join(filter(None, [lost, type(self.error).__name__, text]))

    def stored(self) -> bytes | None:
        """Return the result to commit, or None if the job neither succeeded nor failed for good."""
        if self._stored is None and self.succeeded:
            self._stored = self._results.encode(self.value)
        return _results.failure(self.reason) if isinstance(self.error, Final) else self._stored

    def interrupt(self) -> None:
        if self.limit:
            with contextlib.suppress(RuntimeError):  # The function has ended meanwhile.
                self.limit.reschedule(0)


class Caller:
    def __init__(
        self, results: Results, deliver: Callable[[Job | None], None], loop: asyncio.AbstractEventLoop | None = None
    ) -> None:
        """deliver passes on each job, and then None when the call has ended. loop is that of an async caller."""
        self.results = results
        self.job: Job | None = None  # the latest
        self._deliver, self._loop = deliver, loop
        self._pid = os.getpid()
        self._left = False
        self._waiter: asyncio.Task[Any] | None = None

    # The caller uses these.

    @property
    def forked(self) -> bool:
        """True in a child that the function has forked. The grant is the parent's, so the child records nothing."""
        return os.getpid() != self._pid

    def hand_back(self, job: Job) -> None:
        job.stored()  # Encoding runs the user's validators, which should not hold up the background loop.
        _background.loop().call_soon_threadsafe(job.ended.set)

    def leave(self) -> None:
        _background.loop().call_soon_threadsafe(self._on_leave)

    # The call uses these.

    @property
    def left(self) -> bool:
        return self._left or bool(self._loop and self._loop.is_closed())

    def _on_leave(self) -> None:
        self._left = True
        if self.job:
            self.job.ended.set()
        if self._waiter:
            self._waiter.cancel()

    def require(self) -> None:
        """End the call if the caller has left. Use it only while the call holds no grant."""
        if self.left:
            raise asyncio.CancelledError

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Surround a wait that is pointless once the caller has left. Nothing else in a call is ever cancelled."""
        self.require()
        self._waiter = asyncio.current_task()
        try:
            yield
        finally:
            self._waiter = None

    def offer(self, job: Job | None) -> None:
        self.job = job
        self._tell(self._deliver, job)

    def interrupt(self, job: Job) -> None:
        self._tell(job.interrupt)

    def _tell(self, callback: Callable[..., None], *args: object) -> None:
        if self._loop is None:
            callback(*args)
        else:
            with contextlib.suppress(RuntimeError):  # The loop is closed, which counts as leaving.
                self._loop.call_soon_threadsafe(callback, *args)
