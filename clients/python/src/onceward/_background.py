"""The one thread, with its own event loop, on which a process talks to its stores.

No function of the user's runs there. So a function that blocks or computes does not stop the renewal of its lease,
and neither a cancellation nor Ctrl-C can cut short the recording of an outcome.
"""

import asyncio
import atexit
import os
import selectors
import socket
import threading
import time
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")


class PerProcess(Protocol):
    def after_fork(self) -> None:
        """Forget, in a new child process, whatever belongs to the parent."""


per_process = weakref.WeakSet[PerProcess]()

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_running: set["Work[Any]"] = set()
_inherited: list[object] = []  # Finalising a parent's loop in the child could close the parent's TLS sessions.


class _Loop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        return await blocking(lambda: socket.getaddrinfo(host, port, **options))


def loop() -> asyncio.AbstractEventLoop:
    """Return the loop, and start it if this process has none yet."""
    global _loop
    with _lock:
        if _loop is None:
            # A forked child would share the state of epoll with its parent, and poll has none.
            started = _Loop(getattr(selectors, "PollSelector", selectors.SelectSelector)())
            threading.Thread(target=started.run_forever, name="onceward", daemon=True).start()
            _loop = started
        return _loop


class Work(Generic[T]):
    """A coroutine that runs on the loop, for a caller on any thread.

    A concurrent.futures.Future would not do. Ctrl-C can leave its lock held by the caller, and the loop would then
    block on that lock for ever. The loop never acquires the lock that is used here.
    """

    def __init__(
        self,
        work: Coroutine[Any, Any, T],
        group: set[asyncio.Task[Any]],
        on_done: Callable[[], object] = lambda: None,
    ) -> None:
        """Start the work. Its task is in group while it runs, and on_done is called on the loop when it has ended."""
        self.exit_grace = 0.0  # The process waits this long for the work when it exits.
        self._group, self._on_done = group, on_done
        self._done = False
        self._gate = threading.Lock()
        self._gate.acquire()
        _running.add(self)
        loop().call_soon_threadsafe(self._start, work)

    def _start(self, work: Coroutine[Any, Any, T]) -> None:
        self._task = asyncio.create_task(work)
        self._group.add(self._task)
        self._task.add_done_callback(self._end)

    def _end(self, task: asyncio.Task[T]) -> None:
        self._error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if self._error is None:
            self._value = task.result()
        del self._task  # Freeing a task runs a weakref callback, which in the caller's thread could swallow Ctrl-C.
        self._group.discard(task)
        _running.discard(self)
        self._done = True
        self._gate.release()
        self._on_done()

    def wait(self, seconds: float = -1) -> None:
        if not self._done and self._gate.acquire(timeout=seconds):
            self._gate.release()

    def result(self) -> T:
        self.wait()
        if self._error is not None:
            raise self._error
        return self._value

    def cancel(self) -> None:
        loop().call_soon_threadsafe(lambda: self._done or self._task.cancel())

    def then(self, act: Callable[[], None]) -> None:
        """Call act on the loop, once the work has ended."""
        loop().call_soon_threadsafe(lambda: act() if self._done else self._task.add_done_callback(lambda _: act()))


def when_collected(owner: object, clean_up: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Run clean_up on the loop once owner is garbage. The collector may interrupt any code, so this takes no lock."""
    weakref.finalize(owner, lambda: _loop and asyncio.run_coroutine_threadsafe(clean_up(), _loop)).atexit = False


async def blocking(work: Callable[[], T]) -> T:
    """Run work in another thread. Python's executors stop when the main thread ends, so it then runs here."""
    try:
        future = asyncio.get_running_loop().run_in_executor(None, work)
    except RuntimeError:
        return work()
    return await future


@atexit.register
def _finish() -> None:
    began = time.monotonic()
    while waiting := [work for work in _running.copy() if began + work.exit_grace > time.monotonic()]:
        waiting[0].wait(max(began + waiting[0].exit_grace - time.monotonic(), 0))


def _after_fork() -> None:
    global _lock, _loop
    _inherited.extend([_loop, *_running])
    _lock, _loop = threading.Lock(), None
    _running.clear()
    for holder in list(per_process):
        holder.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
