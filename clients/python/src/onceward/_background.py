"""The one thread, with its own event loop, on which a process talks to its stores.

No function of the user's runs there. So a function that blocks or computes does not stop the renewal of its lease,
and neither a cancellation nor Ctrl-C can cut short the recording of an outcome.
"""

import asyncio
import atexit
import concurrent.futures
import os
import selectors
import socket
import threading
import time
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class PerProcess(Protocol):
    def after_fork(self) -> None:
        """Forget, in a new child process, whatever belongs to the parent."""


per_process = weakref.WeakSet[PerProcess]()

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_unfinished: dict[Future[Any], float] = {}  # the seconds for which the process waits for each when it exits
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


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, loop())


async def blocking(work: Callable[[], T]) -> T:
    """Run work in another thread. Python's executors stop when the main thread ends, so it then runs here."""
    try:
        future = asyncio.get_running_loop().run_in_executor(None, work)
    except RuntimeError:
        return work()
    return await future


def finish_before_exit(future: Future[Any], seconds: float) -> None:
    """Make the process wait at its exit, for up to the given time, for work that no caller waits for."""
    _unfinished[future] = seconds
    future.add_done_callback(lambda _: _unfinished.pop(future, None))


@atexit.register
def _finish() -> None:
    began = time.monotonic()
    while waiting := {f: end for f, s in _unfinished.copy().items() if (end := began + s) > time.monotonic()}:
        future, end = waiting.popitem()
        concurrent.futures.wait([future], end - time.monotonic())


def _after_fork() -> None:
    global _lock, _loop
    _inherited.append(_loop)
    _lock, _loop = threading.Lock(), None
    _unfinished.clear()
    for holder in list(per_process):
        holder.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
