"""Spans, as the real SDK collects them, and the traceparent that a record keeps."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import program, until
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from onceward import DidNotRun, Failed, Final, InDoubt, Invalid, Mismatch, NotRun, OnceError, StoreError, Unavailable
from onceward.ops import Claim, Commit, Mark

tracer = trace.get_tracer("test")


class Hooks(SpanProcessor):
    """A processor that does nothing until a test patches it."""


@pytest.fixture(scope="module")
def exporter():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OTEL_SDK_DISABLED")
        provider = TracerProvider()
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.add_span_processor(Hooks())
    trace.set_tracer_provider(provider)
    return exporter


@pytest.fixture(autouse=True)
def spans(exporter, namespace):
    """Return this test's ended spans, in order: those of one name, or all."""
    exporter.clear()
    return lambda name="": [
        span
        for span in exporter.get_finished_spans()
        if span.attributes.get("onceward.namespace") == namespace and name in ("", span.name.removeprefix("onceward."))
    ]


def traceparent(span):
    ids = span.get_span_context()
    return f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}"


def summary(span):
    return span.attributes.get("onceward.outcome"), span.attributes.get("error.type")


def links(span):
    return [(link.context.trace_id, link.context.span_id) for link in span.links]


def link_to(span):
    return [(span.context.trace_id, span.context.span_id)]


def test_one_trace_shows_the_call_its_claim_its_effect_and_its_commit(once, spans, look):
    inside = []
    pay = once(key="k")(lambda: inside.append(trace.get_current_span()))
    with tracer.start_as_current_span("request") as request:
        pay()
        assert trace.get_current_span() is request

    claim, effect, commit, call = spans()
    assert [(span.name, span.kind, *summary(span)) for span in spans()] == [
        ("onceward.claim", SpanKind.CLIENT, "claimed", None),
        ("onceward.effect", SpanKind.INTERNAL, None, None),
        ("onceward.commit", SpanKind.CLIENT, "ok", None),
        ("onceward.do", SpanKind.INTERNAL, "run", None),
    ]
    assert [span.parent for span in spans()] == [call.context] * 3 + [request.get_span_context()]
    assert claim.end_time <= effect.start_time <= effect.end_time <= commit.start_time
    assert inside[0].get_span_context() == effect.context
    assert (call.instrumentation_scope.name, links(call)) == ("onceward", [])
    assert look("k").traceparent == traceparent(call)


def test_a_replay_and_a_refusal_link_to_the_original(once, spans):
    pay = once(key="k")(lambda cents: "tr_1")
    assert pay(1) == pay(1)
    with pytest.raises(Mismatch):
        pay(2)

    original, replay, refusal = spans("do")
    assert (summary(replay), summary(refusal)) == (("replay", None), ("refusal", "mismatch"))
    assert (replay.status.status_code, refusal.status.status_code) == (StatusCode.UNSET, StatusCode.ERROR)
    assert links(replay) == links(refusal) == link_to(original)
    assert replay.context.trace_id != original.context.trace_id


def test_a_key_in_doubt_has_its_trace_and_its_reconciler_links_to_that(once, spans, look):
    inside = []

    @once(key="k", reconcile=lambda: inside.append(trace.get_current_span()) or "tr_1")
    def pay():
        raise TimeoutError

    with pytest.raises(InDoubt):
        pay()
    record = look("k")
    assert pay() == "tr_1"

    original, retry = spans("do")
    (reconcile,) = spans("reconcile")
    assert (record.state, record.traceparent) == ("in_doubt", traceparent(original))
    assert (summary(original), summary(retry)) == (("doubt", "in_doubt"), ("replay", None))
    assert (reconcile.parent, inside[0].get_span_context()) == (retry.context, reconcile.context)
    assert links(retry) == link_to(original)


@pytest.mark.parametrize(
    ("thrown", "first", "second"),
    [
        (None, ("run", None), ("replay", None)),
        (Final, ("run", Failed.code), ("replay", Failed.code)),
        (DidNotRun, ("run", NotRun.code), ("run", NotRun.code)),
        (ValueError, ("doubt", InDoubt.code), ("refusal", InDoubt.code)),
    ],
)
def test_a_span_has_the_outcome_and_nothing_of_the_call(once, spans, thrown, first, second):
    @once(key="secret-key", step="secret-step", note="secret-note", fingerprint="secret-input")
    def pay():
        if thrown:
            raise thrown("secret-message")
        return "secret-result"

    for _ in range(2):
        with contextlib.suppress(OnceError):
            pay()

    assert [summary(span) for span in spans("do")] == [first, second]
    for span in spans():
        assert "secret" not in span.to_json()
        assert span.attributes.keys() <= {"onceward.namespace", "onceward.outcome", "error.type"}
        assert (span.events, span.status.description) == ((), None)


def test_a_call_that_never_gets_a_claim_is_a_refusal(once, flaky, proxy, spans):
    proxy.rule = lambda *_: "refuse"
    pay = once(flaky, key="{invoice}")(lambda invoice: None)
    with pytest.raises(Invalid):
        pay(None)
    with pytest.raises(Unavailable):
        pay("k")

    assert [summary(span) for span in spans("do")] == [("refusal", "invalid"), ("refusal", "unavailable")]
    assert [summary(span) for span in spans("claim")] == [(None, "unavailable")]
    assert len(proxy.sent("claim")) > 1


def test_each_renewal_is_in_the_trace_of_its_own_call(once, spans):
    def renewed(call):
        return [span for span in spans("renew") if span.parent == call]

    both = threading.Barrier(2, timeout=20)

    @once(key="{key}", lease=0.6, grace=30)
    def pay(key):
        call = trace.get_current_span().parent
        with tracer.start_as_current_span("the function's own"):
            both.wait()
            until(lambda: len(renewed(call)) >= 2)

    with ThreadPoolExecutor() as pool:
        list(pool.map(pay, "ab"))

    assert {span.parent.span_id for span in spans("renew")} == {span.context.span_id for span in spans("do")}
    assert len({span.context.trace_id for span in spans("renew")}) == 2


@pytest.mark.parametrize(("detach", "outcome", "last"), [(False, "doubt", "abandon"), (True, "run", "commit")])
def test_a_cancelled_call_stays_in_its_trace(store, namespace, spans, detach, outcome, last):
    started, resume = asyncio.Event(), asyncio.Event()

    @store.once(namespace=namespace, key="k", detach=detach)
    async def pay():
        started.set()
        await resume.wait()

    async def cancel():
        task = asyncio.create_task(pay())
        await started.wait()
        task.cancel()
        await asyncio.wait([task])
        resume.set()
        await asyncio.to_thread(until, lambda: spans(last) and spans("do"))

    asyncio.run(cancel())
    (call,) = spans("do")
    assert summary(call) == (outcome, "CancelledError")
    assert spans("effect")[0].parent == spans(last)[0].parent == call.context


def test_a_bare_claim_or_mark_carries_the_current_span_if_that_is_sampled(store, namespace, spans, look):
    with tracer.start_as_current_span("request") as request:
        store.do(Claim(namespace=namespace, key="claimed"))
        asyncio.run(store.do_async(Mark(namespace=namespace, key="marked")))
        with pytest.raises(StoreError):
            store.do(Commit(namespace=namespace, key="", token=1))
    assert [(span.parent, *summary(span)) for span in spans()] == [
        (request.get_span_context(), *facts) for facts in [("claimed", None), ("claimed", None), (None, "invalid")]
    ]
    with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=True))):
        store.once(namespace=namespace, key="unsampled")(lambda: None)()
    store.do(Claim(namespace=namespace, key="alone"))

    kept = [look(key).traceparent for key in ("claimed", "marked", "unsampled", "alone")]
    assert kept == [traceparent(request), traceparent(request), "", ""]


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_a_processor_that_raises_changes_no_outcome(once, look, monkeypatch, caplog, hook):
    monkeypatch.setattr(Hooks, hook, lambda *_, **__: 1 / 0)
    runs = []
    pay = once(key="k")(lambda: runs.append(1) or "tr_1")
    assert (pay(), pay(), runs, look("k").state) == ("tr_1", "tr_1", [1], "committed")
    assert "ZeroDivisionError" in caplog.text
    assert trace.get_current_span() is trace.INVALID_SPAN


def test_a_store_of_the_first_release_is_sent_no_more_traceparents(once, flaky, proxy):
    proxy.rule = lambda _, body: "traceparent" in body and "refuse traceparent"
    pay = once(flaky, key="{key}")(lambda key: key)
    assert (pay("a"), pay("b")) == ("a", "b")
    assert ["traceparent" in claim for claim in proxy.sent("claim")] == [True, False, False]


@pytest.mark.parametrize("setup", ["sys.modules['opentelemetry'] = None", "import opentelemetry.trace"])
def test_the_client_works_without_the_api_or_without_a_provider(address, namespace, look, setup):
    source = f"""
        import logging, sys
        logging.basicConfig(stream=sys.stdout)
        {setup}
        from onceward import Client
        pay = Client(sys.argv[1]).once(namespace=sys.argv[2], key="k")(lambda: print("paying") or "tr_1")
        print(pay(), pay())
    """
    with program(source, address, namespace) as process:
        assert process.stdout.read() == "paying\ntr_1 tr_1\n"
    assert (look("k").state, look("k").traceparent) == ("committed", "")
