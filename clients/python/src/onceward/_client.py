"""The public face of a store: the decorator, and the plain operations below it."""

import asyncio
import contextlib
import inspect
import re
import ssl
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, ParamSpec, Self, TypeVar

from . import _background
from ._arguments import Arguments, Parameters, Text
from ._background import Work
from ._errors import Invalid, StoreError
from ._nodes import Nodes, Target
from ._options import DAY, Duration, Options, seconds
from ._servers import File, Servers
from ._share import Share
from ._store import Store, withdrawable
from ._wrapper import wrap
from .ops import Answer, Claim, Lookup, Op, Release

P = ParamSpec("P")
R = TypeVar("R")


class Client:
    """A connection to a store. Share one among threads, event loops and forked processes."""

    def __init__(
        self,
        addresses: str | Sequence[str] | None = None,
        *,
        data: File | None = None,
        binary: File = "onceward",
        cluster: str | None = None,
        timeout: Duration = 5,
        access_token: str | None = None,
        access_token_file: File | None = None,
        ca_file: File | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """Use the nodes at `addresses`, or else the directory `data`, which needs the `onceward` binary and no server.

        The client keeps to the store with the id `cluster`, or to the first that answers. `timeout` bounds each
        operation with all its resends. The files are read again at each use, so they may be replaced.
        """
        limit = seconds("timeout", timeout)
        credentials = (access_token, access_token_file, tls, ca_file)
        if cluster is not None and not re.fullmatch(r"\w+", cluster, re.ASCII):
            raise ValueError("cluster: give the id that `onceward status` shows")
        target: Target
        if addresses is not None and data is None:
            target = Servers(addresses, *credentials)
        elif data is not None and addresses is None and all(given is None for given in credentials):
            target = Share(data, binary, cluster or "")
            cluster = target.cluster
        else:
            raise ValueError("give either addresses, with any token and TLS, or data")
        self._store = Store(Nodes(target, cluster or "", limit), limit)
        _background.loop()  # Python may refuse a new thread once the main one has ended.

    def once(
        self,
        *,
        namespace: str,
        key: Text | None = None,
        step: Text | None = None,
        reconcile: Callable[..., object] | None = None,
        ignore: Collection[str] = (),
        input: Callable[..., object] | None = None,
        fingerprint: Text | None = None,
        note: Text | None = None,
        lease: Duration = 30,
        ttl: Duration = DAY,
        wait: Duration = 10,
        timeout: Duration | None = None,
        detach: bool = False,
        grace: Duration = 0,
        retries: int = 0,
        backoff: Duration = 0.1,
        settle: Duration = 300,
        rerun: bool = False,
    ) -> Callable[[Callable[P, R]], Callable[P, R]]:
        """Return a decorator that runs a function, sync or async, unless the same call has run before or may have.

        A duplicate waits for the first call, and gets its result. The function says what became of its effect by
        returning, or by raising `Final`, `DidNotRun` or `Transient`. Any other exception leaves the key in doubt.
        Its caller gets the result or an `OnceError`.

        Args:
            namespace: The namespace of the key and the step.
            key: The idempotency key, as a template such as "{order.id}/pay" or a function of some of the arguments.
            step: The business step, in the same form. It catches a retry that comes under a fresh key.
            reconcile: Finds out what happened to a key in doubt, from the `record` and the arguments that it names.
                It returns the result, or raises `Final`, or `DidNotRun` if there is no trace of the work. An empty
                result counts only inside `Found`.
            ignore: The arguments that are not part of the input, because they may differ on a retry.
            input: A function of the arguments that returns the input, in place of the arguments themselves.
            fingerprint: A digest of your own, in place of the input's.
            note: Text for whoever may have to settle the key by hand.
            lease: How soon after a crash the key falls into doubt. It is renewed while the function runs.
            ttl: How long the result is kept. A later retry runs again.
            wait: How long a duplicate waits for an original that is still running.
            timeout: Cancels an async function after this long, which leaves the key in doubt.
            detach: Lets an async function finish when its caller is cancelled.
            grace: How long the function may go on after a lease that could not be renewed has run out.
            retries: How many more times to try after `Transient`.
            backoff: The longest pause before the first retry. It doubles, up to ten seconds.
            settle: How long a run must have been silent before a reconciler's `DidNotRun` is believed.
            rerun: Runs the function again when the key is in doubt. Set it only if that is harmless.
        """
        if not isinstance(namespace, str) or not re.fullmatch(r"[^{}]+", namespace):
            raise Invalid("namespace: must be a name, and is not a template")
        if key is None and step is None:
            raise Invalid("give a key, a step or both")
        if bool(ignore) + (input is not None) + (fingerprint is not None) > 1:
            raise Invalid("ignore, input and fingerprint: give at most one")
        options = Options(
            lease=seconds("lease", lease, most=DAY),
            ttl=seconds("ttl", ttl),
            wait=seconds("wait", wait, least=0),
            timeout=None if timeout is None else seconds("timeout", timeout),
            grace=seconds("grace", grace, least=0),
            backoff=seconds("backoff", backoff),
            settle=seconds("settle", settle),
            retries=retries,
            detach=detach,
            rerun=rerun,
            reconciles=reconcile is not None,
        )

        def decorate(function: Callable[P, R]) -> Callable[P, R]:
            _check_function(function)
            parameters = Parameters(function)
            key_of, step_of = parameters.name("key", key), parameters.name("step", step)
            note_of = parameters.note(note)
            digest_of = (
                parameters.fingerprinter(ignore, input)
                if fingerprint is None
                else parameters.name("fingerprint", fingerprint)
            )

            def claim(arguments: Arguments) -> Claim:
                return Claim(
                    namespace=namespace,
                    key=key_of(arguments),
                    step=step_of(arguments),
                    fingerprint=digest_of(arguments),
                    note=note_of(arguments),
                    lease=options.lease,
                    ttl=options.ttl,
                )

            return wrap(self._store, namespace, options, function, reconcile, parameters, claim)

        return decorate

    def do(self, op: Op) -> Answer:
        """Run one operation of `onceward.ops`. A refusal is an answer, and a failure raises `StoreError`."""
        with self._sending(op) as work:
            return work.result()

    async def do_async(self, op: Op) -> Answer:
        """Do as `do`. If the caller is cancelled, a write still goes ahead, and a claim is given back."""
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The caller's loop has been closed.
                loop.call_soon_threadsafe(done.set)

        with self._sending(op, wake) as work:
            await done.wait()
            return work.result()

    @contextlib.contextmanager
    def _sending(self, op: Op, on_done: Callable[[], None] = lambda: None) -> Iterator[Work[Answer]]:
        def give_back() -> None:
            with contextlib.suppress(StoreError):  # A claim that failed has been withdrawn already.
                if (answer := work.result()).outcome == "claimed":
                    held = answer.record
                    self._store.withdraw(Release(namespace=held.namespace, key=held.key, token=held.token))

        if not isinstance(op, Op):
            raise TypeError("op must be an operation of onceward.ops")
        work = self._store.submit(self._store.do(op), on_done)
        try:
            yield work
        except StoreError:
            raise
        except BaseException:
            work.exit_grace = self._store.timeout
            if isinstance(op, Lookup):
                work.cancel()
            elif withdrawable(op):
                work.then(give_back)
            raise

    def close(self) -> None:
        """Refuse new calls, and wait up to the timeout for those under way. Later ones still record their outcomes."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _check_function(function: Any) -> None:
    if not inspect.isfunction(function) and not inspect.ismethod(function):
        raise Invalid(f"once decorates a function, and not a {type(function).__name__}; put it directly above the def")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise Invalid("once cannot decorate a generator, which has done nothing when it returns")
