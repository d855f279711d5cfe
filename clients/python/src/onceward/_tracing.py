"""The spans of docs/formats.md, through OpenTelemetry's API if that is installed.

The SDK runs the user's samplers and processors. Nothing that they raise leaves this module, or it would change an
outcome. Parents come from the context: asyncio copies a caller's context to the task that serves it on the background
loop, so each store call, and each renewal too, is in the trace of the call that caused it.
"""

import functools
import logging
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import Token
from typing import ParamSpec, Self, TypeVar

from ._caller import Job
from ._errors import InDoubt, OnceError, StoreError, Unrecorded
from ._verdicts import DidNotRun, Final
from .ops import Record

try:
    from opentelemetry import context, trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError:
    _INSTALLED = False
else:
    _INSTALLED = True

P = ParamSpec("P")
R = TypeVar("R")


def _harmless(function: Callable[P, R]) -> Callable[P, R | None]:
    """Make function log what it would raise."""

    def guarded(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return function(*args, **kwargs)
        except Exception:
            logging.getLogger("onceward").warning("tracing failed, which does not affect the call", exc_info=True)
            return None

    return guarded


@functools.cache
def _tracer() -> "trace.Tracer":
    return trace.get_tracer("onceward")


@_harmless
def traceparent() -> str | None:
    """Return the current span as a record keeps it, if it is valid and sampled."""
    carrier: dict[str, str] = {}
    if _INSTALLED and trace.get_current_span().get_span_context().trace_flags.sampled:
        TraceContextTextMapPropagator().inject(carrier)
    return carrier.get("traceparent")


class Span:
    """The current span inside a with. The API's own context manager would record an exception's text and stack."""

    _kind = "INTERNAL"
    _span: "trace.Span | None" = None  # It stays None while tracing is off.

    def __init__(self, name: str, namespace: str) -> None:
        self._name, self._namespace = name, namespace

    def __enter__(self) -> Self:
        # Even a no-op span has a cost, and so has get_tracer_provider, which reads the environment. The name is that
        # in trace/__init__.py of opentelemetry-api 1.46. If it goes, the spans are still right.
        if _INSTALLED and getattr(trace, "_TRACER_PROVIDER", True) is not None:
            self._start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._span:
            self._end(self._span, error)

    @_harmless
    def _start(self) -> None:
        kind, attributes = trace.SpanKind[self._kind], {"onceward.namespace": self._namespace}
        span = _tracer().start_span(f"onceward.{self._name}", kind=kind, attributes=attributes)
        if span.get_span_context().is_valid:
            self._token: Token[context.Context] = context.attach(trace.set_span_in_context(span))
            self._pid, self._span = os.getpid(), span

    @_harmless
    def _end(self, span: "trace.Span", error: BaseException | None) -> None:
        context.detach(self._token)
        if span.is_recording() and os.getpid() == self._pid:  # If the function has forked, the parent reports it.
            try:
                self._describe(span, error)
            finally:
                span.end()

    def _describe(self, span: "trace.Span", error: BaseException | None) -> None:
        """Add what is known at the end. The span of a user's function says nothing of how that ended."""


class StoreSpan(Span):
    """One call of the store, with its resends."""

    _kind = "CLIENT"
    outcome = ""

    def _describe(self, span: "trace.Span", error: BaseException | None) -> None:
        if self.outcome and self._name != "batch":
            span.set_attribute("onceward.outcome", self.outcome)
        _set_error(span, error)


class CallSpan(Span):
    """One call of a decorated function."""

    answer: Record | None = None  # the record of the finished work
    _run: Job | None = None  # the latest run of the function

    def __init__(self, namespace: str) -> None:
        super().__init__("do", namespace)

    def child(self, job: Job) -> AbstractContextManager[object]:
        if not self._span:
            return nullcontext()
        if not job.doubted:
            self._run = job
        return Span("reconcile" if job.doubted else "effect", self._namespace)

    def _describe(self, span: "trace.Span", error: BaseException | None) -> None:
        _set_error(span, error)
        if self._run and self._run.started:
            span.set_attribute("onceward.outcome", "doubt" if _left_in_doubt(self._run, error) else "run")
            return
        span.set_attribute("onceward.outcome", "replay" if self.answer else "refusal")
        record = self.answer or (error.record if isinstance(error, OnceError) else None)
        if record and record.traceparent:
            granted = TraceContextTextMapPropagator().extract({"traceparent": record.traceparent})
            span.add_link(trace.get_current_span(granted).get_span_context())


def _left_in_doubt(run: Job, error: BaseException | None) -> bool:
    if isinstance(error, OnceError):
        return isinstance(error, InDoubt | Unrecorded)
    return not run.succeeded and not isinstance(run.error, Final | DidNotRun)


def _set_error(span: "trace.Span", error: BaseException | None) -> None:
    """An interruption has no code, so it is named by its class."""
    if error is not None:
        code = error.code if isinstance(error, OnceError | StoreError) else type(error).__name__
        span.set_attribute("error.type", code)
        span.set_status(trace.StatusCode.ERROR)
