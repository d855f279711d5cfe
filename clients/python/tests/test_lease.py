"""Renewal, lost leases, and outcomes that are hard to record."""

import asyncio
import time

import pytest
from harness import until

from onceward import DidNotRun, Fenced, InDoubt, InProgress, NotRun, Unavailable, Unrecorded, current_grant
from onceward.ops import Abandon, Claim


def take_over(store):
    grant = current_grant()
    store.do(Abandon(namespace=grant.namespace, key=grant.key, token=grant.token))
    until(lambda: store.do(Claim(namespace=grant.namespace, key=grant.key, takeover=grant.token)).outcome == "claimed")


def test_renewal_survives_a_function_that_holds_the_processor_and_its_loop(once, look):
    @once(key="k", lease=1)
    def compute():
        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            assert not current_grant().lease_lost
        return look("k").state

    assert compute() == "pending"


def test_a_lease_survives_an_outage(once, flaky, proxy, look):
    proxy.rule = lambda operation, _: operation == "renew" and "refuse"

    @once(flaky, key="k", lease=0.6, grace=30)
    def pay():
        until(lambda: look("k").state == "in_doubt")
        proxy.rule = lambda *_: None
        until(lambda: look("k").state == "pending")
        return current_grant().lease_lost

    assert pay() is False


def test_a_sync_function_learns_of_a_takeover_and_is_fenced(store, namespace):
    @store.once(namespace=namespace, key="k", lease=0.6, grace=60)
    def pay():
        take_over(store)
        until(lambda: current_grant().lease_lost)
        return "tr_1"

    with pytest.raises(Fenced) as caught:
        pay()
    assert caught.value.value == "tr_1"


def test_a_release_that_is_fenced_does_not_say_not_run(once, store):
    @once(key="k")
    def pay():
        take_over(store)
        raise DidNotRun

    with pytest.raises(InProgress):
        pay()


def test_an_async_function_is_cancelled_with_a_lease_that_cannot_be_renewed(flaky, proxy, namespace):
    @flaky.once(namespace=namespace, key="k", lease=0.6)
    async def pay():
        proxy.rule = lambda operation, _: operation == "renew" and "refuse"
        await asyncio.Event().wait()

    with pytest.raises(InDoubt, match="the lease was lost"):
        asyncio.run(pay())


def test_a_timeout_leaves_the_key_in_doubt(store, namespace, look):
    @store.once(namespace=namespace, key="k", timeout=0.01)
    async def pay():
        await asyncio.Event().wait()

    with pytest.raises(InDoubt, match="TimeoutError"):
        asyncio.run(pay())
    assert look("k").state == "in_doubt"


def test_a_grant_that_comes_late_runs_only_if_it_can_be_renewed(flaky, proxy, namespace, look):
    def slow(operation, _):
        time.sleep(0.1 * (operation == "claim"))
        return operation == "renew" and "refuse"

    proxy.rule = slow
    with pytest.raises(NotRun) as caught:
        flaky.once(namespace=namespace, key="k", lease=0.1)(lambda: pytest.fail("it ran"))()
    assert look("k").state == "released"
    assert "no leader" not in caught.value.advice


def test_a_commit_is_sent_past_the_clients_timeout_until_the_store_has_it(flaky, proxy, namespace, look):
    end = time.monotonic() + 1.3
    proxy.rule = lambda operation, _: operation == "commit" and time.monotonic() < end and "lose reply"
    assert flaky.once(namespace=namespace, key="k")(lambda: 1)() == 1
    assert look("k").state == "committed"


def test_an_outcome_that_cannot_be_recorded_is_reported_and_not_rerun(flaky, proxy, namespace):
    proxy.rule = lambda operation, _: operation == "commit" and "refuse"
    runs = []
    pay = flaky.once(namespace=namespace, key="k", lease=0.5)(lambda: runs.append(1) or "tr_1")
    with pytest.raises(Unrecorded) as caught:
        pay()
    with pytest.raises(InDoubt):
        pay()
    assert (caught.value.value, runs) == ("tr_1", [1])


def test_a_lost_grant_runs_nothing_and_is_withdrawn(flaky, proxy, namespace, look):
    proxy.rule = lambda operation, _: operation == "claim" and "lose reply"
    with pytest.raises(Unavailable) as caught:
        flaky.once(namespace=namespace, step="pay")(lambda: pytest.fail("it ran"))()
    assert caught.value.__cause__.applied == "unknown"
    assert proxy.address not in caught.value.advice
    until(lambda: look(step="pay").state == "released")
