"""Keys, steps and verdicts."""

import asyncio
import pickle
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from unittest.mock import Mock

import pytest
from harness import until

import onceward
from onceward import DidNotRun, Failed, Final, InDoubt, NotRun, StepHeld, Transient, current_grant
from onceward.ops import Claim, Commit, Release, Seal


def test_a_retry_is_a_replay_and_another_input_is_refused(once):
    bank = Mock(return_value="tr_1")
    pay = once(key="{invoice}/pay")(lambda invoice, cents: bank())
    assert pay("inv-7", 4200) == pay(cents=4200.0, invoice="inv-7") == "tr_1"
    with pytest.raises(onceward.Mismatch):
        pay("inv-7", 4300)
    assert bank.call_count == 1


def test_duplicates_wait_and_make_one_effect(once, flaky, proxy):
    bank = Mock(side_effect=lambda: until(lambda: len(proxy.sent("lookup")) >= 7))
    pay = once(flaky, step="pay")(lambda: bank())
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: pay(), range(8))) == [True] * 8
    assert bank.call_count == 1


@pytest.mark.parametrize("wait", [0, 0.05])
def test_a_duplicate_waits_no_longer_than_it_is_told(once, store, namespace, wait):
    store.do(Claim(namespace=namespace, key="a", step="pay"))
    pay = once(key="{key}", step="pay", input=lambda: None, wait=wait)(lambda key: pytest.fail("it ran"))
    with pytest.raises(onceward.InProgress):
        pay("a")
    with pytest.raises(StepHeld) as caught:
        pay("b")
    assert caught.value.record.key == "a"
    assert "still running" in caught.value.advice


def test_a_waiting_duplicate_runs_if_the_original_did_not(once, store, flaky, proxy, namespace):
    token = store.do(Claim(namespace=namespace, key="k")).record.token
    with ThreadPoolExecutor() as pool:
        duplicate = pool.submit(once(flaky, key="k", input=lambda: None)(lambda: "ran"))
        until(lambda: proxy.sent("lookup"))
        store.do(Release(namespace=namespace, key="k", token=token))
        assert duplicate.result() == "ran"


def test_a_step_catches_a_fresh_key_which_gets_a_copy(once, look):
    bank = Mock(return_value="tr_1")
    pay = once(key="{idempotency_key}", step="pay")(lambda cents, idempotency_key: bank())
    assert pay(1, "a") == pay(1, "b") == pay(1, "b") == "tr_1"
    assert (look("b").result, look("b").note, look("b").step) == (look("a").result, "the result of the key a", "")
    with pytest.raises(StepHeld) as caught:
        pay(2, "c")
    assert "HAS RUN, with other arguments" in caught.value.advice
    with pytest.raises(onceward.Mismatch):
        pay(2, "b")
    assert bank.call_count == 1


def test_anothers_result_is_not_given_until_it_is_copied(store, flaky, proxy, namespace, look):
    stored = b'{"onceward":1,"value":{"result":1.10,"a":"\\u00e9\\"result\\":"}}'
    token = store.do(Claim(namespace=namespace, key="a", step="pay", note='{"result": 1')).record.token
    store.do(Commit(namespace=namespace, key="a", token=token, result=stored))
    pay = flaky.once(namespace=namespace, key="b", step="pay", input=lambda: None)(lambda: pytest.fail("it ran"))
    proxy.rule = lambda operation, _: operation == "mark" and "refuse"
    with pytest.raises(onceward.Unavailable):
        pay()
    proxy.rule = lambda *_: None
    assert pay()["a"] == 'é"result":'
    assert look("b").result == stored


def test_a_final_failure_is_replayed_and_frees_the_step(once, look):
    bank = Mock(side_effect=[Final("declined"), "tr_2"])
    pay = once(key="{idempotency_key}", step="pay")(lambda idempotency_key: bank())
    for _ in range(2):
        with pytest.raises(Failed, match="declined"):
            pay("a")
    assert look("a").result == b'{"onceward":1,"value":null,"error":"declined"}'
    assert pay("b") == "tr_2"


def test_did_not_run_releases_the_key_and_is_not_retried(once, look):
    bank = Mock(side_effect=[DidNotRun("no account"), "tr_1"])
    pay = once(key="k", note="for {who}", retries=3)(lambda who: bank())
    with pytest.raises(NotRun, match="no account"):
        pay("Ann")
    assert (look("k").state, look("k").note) == ("released", "for Ann\ndid not run: no account")
    assert pay("Ann") == "tr_1"


def test_transient_is_retried_under_one_downstream_key(once):
    grants = []

    @once(step="pay", retries=2, backoff=0.001)
    def pay():
        grants.append(current_grant())
        raise Transient("busy")

    with pytest.raises(NotRun):
        pay()
    assert len({grant.token for grant in grants}) == len(grants) == 3
    assert len({grant.downstream_key for grant in grants}) == 1
    with pytest.raises(LookupError):
        current_grant()


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    "error", [TimeoutError("é\ud800" * 3000), ExceptionGroup("tasks", [DidNotRun()]), Unprintable()], ids=type
)
def test_any_other_exception_is_doubt(once, look, error):
    bank = Mock(side_effect=error)
    pay = once(key="k", note="n" * 4096, retries=3)(lambda: bank())
    with pytest.raises(InDoubt) as first:
        pay()
    with pytest.raises(InDoubt):
        pay()
    assert first.value.__cause__ is error
    assert bank.call_count == 1
    assert f"\nin doubt: {type(error).__name__}" in look("k").note


@pytest.mark.parametrize("verdict", [DidNotRun, Transient, Final])
def test_a_nested_verdict_does_not_settle_the_outer_key(once, store, namespace, look, verdict):
    @store.once(namespace=namespace, key="inner")
    def inner():
        raise verdict("no")

    with pytest.raises(InDoubt):
        once(key="outer")(lambda: inner())()
    assert look("outer").state == "in_doubt"


def test_refused_calls_run_nothing(once, store, namespace):
    store.do(Seal(namespace=namespace, key="sealed"))
    pay = once(key="{key}")(lambda key: pytest.fail("it ran"))
    refusals = {"sealed": "sealed", "onceward_0": "expired", "k" * 1025: "invalid", "a\nb": "invalid"}
    for key, code in refusals.items():
        with pytest.raises(onceward.OnceError) as caught:
            pay(key)
        assert caught.value.code == code


@pytest.mark.parametrize("start", [lambda: asyncio.sleep(0), lambda: (yield), Future])
def test_work_that_is_returned_unfinished_is_not_recorded_as_done(store, namespace, look, start):
    with pytest.raises(InDoubt, match="unfinished"):
        store.once(namespace=namespace, key="k")(lambda: start())()
    assert look("k").state == "in_doubt"


def test_errors_cross_processes_and_hide_results():
    record = onceward.Record(namespace="n", key="k", state="committed", token=987654, result=b"secret")
    for kind in onceward.OnceError.__subclasses__():
        error = pickle.loads(pickle.dumps(kind("why", record, "secret")))
        assert (type(error), error.detail, error.record, error.value) == (kind, "why", record, "secret")
        assert not isinstance(error, Final | DidNotRun)
        shown = f"{error} {error!r} {error.record} {error.advice}"
        assert "secret" not in shown and "987654" not in shown


def test_closing_lets_running_work_record_its_outcome(address, namespace, look):
    client, go = onceward.Client(address, timeout=1), threading.Event()
    pay = client.once(namespace=namespace, key="k")(lambda: go.wait(20))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(pay)
        until(lambda: look("k").state == "pending")
        client.close()
        go.set()
        assert running.result() is True
    assert look("k").state == "committed"
    with pytest.raises(onceward.Unavailable, match="closed"):
        pay()
