"""The ways out of doubt."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest.mock import Mock

import pytest
from harness import until

from onceward import DidNotRun, Failed, Final, Found, InDoubt, InProgress, StepHeld, Transient, current_grant
from onceward.ops import Lookup, Renew

MOMENT = timedelta(milliseconds=2)


@pytest.fixture
def doubted(once, store, namespace):
    """Make a payment whose first call has timed out. Its later runs are `then`."""

    def make(then=lambda: pytest.fail("it ran again"), **options):
        grants = []

        @once(**{"step": "pay", "note": "first", **options})
        def pay(cents: int = 1, idempotency_key: str = "a") -> str:
            grants.append(current_grant())
            if len(grants) == 1:
                raise TimeoutError
            return then()

        with pytest.raises(InDoubt):
            pay()
        until(lambda: (a := store.do(Lookup(namespace=namespace, step="pay"))).now > a.record.quiet_since + MOMENT)
        return pay, grants

    return make


def test_a_reconciler_settles_under_a_takeover(doubted, look):
    asked = []

    def find(record, cents):
        asked.append((record.state, record.downstream_key, cents, current_grant().token > record.token))
        return "tr_1"

    pay, grants = doubted(reconcile=find, key="{idempotency_key}")
    with pytest.raises(StepHeld):
        pay(2, "b")  # Another input is not reconciled.
    assert pay(1, "b") == pay(1, "a") == "tr_1"
    assert asked == [("in_doubt", grants[0].downstream_key, 1, True)]
    assert look("b").result == look("a").result


def test_a_reconciler_can_find_a_failure(doubted):
    find = Mock(side_effect=Final("declined"))
    pay, _ = doubted(reconcile=lambda record: find(), key="k")
    for _ in range(2):
        with pytest.raises(Failed, match="declined"):
            pay()
    assert find.call_count == 1


@pytest.mark.parametrize(
    "answer", [OSError("down"), Transient("busy"), None, False, "", True, {"status": 404}], ids=repr
)
def test_a_reconciler_that_cannot_tell_leaves_the_doubt(doubted, look, answer):
    find = Mock(side_effect=[answer] * 2)
    pay, _ = doubted(reconcile=lambda record: find(), settle=0.001, retries=1)
    before = look(step="pay")
    for _ in range(2):
        with pytest.raises(InDoubt, match="could not tell"):
            pay()
    after = look(step="pay")
    assert (after.state, after.quiet_since) == ("in_doubt", before.quiet_since)
    assert after.note.splitlines()[:-1] == before.note.splitlines()


def no_trace(record):
    raise DidNotRun("no trace")


def test_no_trace_does_not_count_before_the_settling_delay(doubted):
    pay, _ = doubted(reconcile=no_trace)
    with pytest.raises(InDoubt, match="counts only in another 29"):
        pay()


def test_no_trace_after_the_delay_runs_under_the_same_downstream_key(doubted):
    pay, grants = doubted(lambda: "tr_2", reconcile=no_trace, settle=MOMENT)
    assert pay() == pay() == "tr_2"
    assert [grant.downstream_key for grant in grants] == [grants[0].downstream_key] * 2


def test_the_delay_must_be_over_before_the_question_is_asked(doubted, store, namespace):
    def slow(record):
        until(lambda: store.do(Lookup(namespace=namespace, step="pay")).now > record.quiet_since + settle)
        raise DidNotRun

    settle = timedelta(seconds=1)
    pay, _ = doubted(reconcile=slow, settle=settle)
    with pytest.raises(InDoubt, match="counts only"):
        pay()


def test_a_holder_that_came_back_before_the_takeover_is_waited_for(doubted, store, flaky, proxy, namespace):
    def come_back(operation, body):
        if "takeover" in body:
            store.do(Renew(namespace=namespace, key=body["key"], token=body["takeover"]))

    pay, _ = doubted(client=flaky, reconcile=lambda record: pytest.fail("it asked"), wait=0)
    proxy.rule = come_back
    with pytest.raises(InProgress):
        pay()


def test_concurrent_retries_reconcile_once(doubted, flaky, proxy):
    asked = []

    def find(record):
        asked.append(record)
        until(lambda: len(proxy.sent("lookup")) >= 3)
        raise OSError

    pay, _ = doubted(client=flaky, reconcile=find)
    with ThreadPoolExecutor(4) as pool:
        retries = [pool.submit(pay) for _ in range(4)]
    assert [type(retry.exception()) for retry in retries] == [InDoubt] * 4
    assert len(asked) == 1


def test_a_rerun_has_a_new_token_and_cannot_clear_the_earlier_doubt(doubted, look):
    pay, grants = doubted(Mock(side_effect=[DidNotRun("busy"), "tr_1"]), rerun=True)
    with pytest.raises(InDoubt):
        pay()
    assert look(step="pay").state == "in_doubt"
    assert pay() == "tr_1"
    assert grants[0].token < grants[1].token < grants[2].token
    assert len({grant.downstream_key for grant in grants}) == 1


def test_an_empty_result_counts_only_inside_found(store, namespace, look):
    answers = [None, Found()]

    async def find():
        return answers.pop(0)

    @store.once(namespace=namespace, key="k", reconcile=find)
    async def send() -> None:
        raise TimeoutError

    for reason in ("TimeoutError", "Found"):
        with pytest.raises(InDoubt, match=reason):
            asyncio.run(send())
    assert asyncio.run(send()) is None
    assert look("k").result == b'{"onceward":1,"value":null}'


def test_a_reconciler_gets_what_it_names_so_it_may_be_a_method(store, namespace):
    class Shop:
        def find(self, invoice):
            return f"{type(self).__name__} paid {invoice}"

        @store.once(namespace=namespace, step="{invoice}", reconcile=find)
        def pay(self, invoice):
            raise TimeoutError

    with pytest.raises(InDoubt):
        Shop().pay("inv-7")
    assert Shop().pay("inv-7") == "Shop paid inv-7"
