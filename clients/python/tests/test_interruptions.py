"""Cancellation, Ctrl-C, exit and fork lose no outcome that is known, and double no effect."""

import asyncio
import os
import signal
import threading

import pytest
from harness import program, until

from onceward import Transient
from onceward.ops import Claim


def hold(proxy, held):
    """Keep back each request for an operation until the returned event is set."""
    go = threading.Event()
    proxy.rule = lambda operation, _: operation == held and go.wait(20)
    return go


def cancel(call, when):
    async def main():
        task = asyncio.create_task(call)
        await asyncio.to_thread(until, when)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())


@pytest.mark.parametrize("detach", [False, True])
@pytest.mark.parametrize(("during", "state", "runs"), [("claim", "released", 0), ("commit", "committed", 1)])
def test_a_cancelled_call_settles_its_key_after_its_loop_has_closed(
    flaky, proxy, namespace, look, detach, during, state, runs
):
    go, effects = hold(proxy, during), []

    @flaky.once(namespace=namespace, key="k", detach=detach)
    async def pay():
        effects.append(1)

    cancel(pay(), when=lambda: proxy.sent(during))
    go.set()
    until(lambda: look("k").state == state)
    assert len(effects) == runs


def test_a_function_that_is_cancelled_is_in_doubt(store, namespace, look):
    started = threading.Event()

    @store.once(namespace=namespace, key="k")
    async def pay():
        started.set()
        await asyncio.Event().wait()

    cancel(pay(), when=started.is_set)
    assert look("k", wait=10).state == "in_doubt"


def test_detached_work_outlives_its_caller(store, namespace):
    started, go, effects = asyncio.Event(), asyncio.Event(), []

    @store.once(namespace=namespace, key="k", detach=True)
    async def pay():
        started.set()
        await go.wait()
        effects.append(1)
        return "tr_1"

    async def main():
        first = asyncio.create_task(pay())
        await started.wait()
        first.cancel()
        await asyncio.wait([first])
        go.set()
        return first.cancelled(), await pay()

    assert asyncio.run(main()) == (True, "tr_1")
    assert effects == [1]


def test_detached_work_is_not_retried_once_its_caller_has_gone(store, namespace, look):
    started, go, runs = asyncio.Event(), asyncio.Event(), []

    @store.once(namespace=namespace, key="k", detach=True, retries=3, backoff=0.001)
    async def pay():
        runs.append(asyncio.current_task())
        started.set()
        await go.wait()
        raise Transient

    async def main():
        first = asyncio.create_task(pay())
        await started.wait()
        first.cancel()
        await asyncio.wait([first])
        go.set()
        await asyncio.wait(runs)

    asyncio.run(main())
    assert (look("k", wait=10).state, len(runs)) == ("released", 1)


def test_a_cancelled_duplicate_stops_waiting(store, flaky, proxy, namespace):
    store.do(Claim(namespace=namespace, key="k"))

    @flaky.once(namespace=namespace, key="k", input=lambda: None, wait=60)
    async def pay():
        pytest.fail("it ran")

    cancel(pay(), when=lambda: proxy.sent("lookup"))
    until(lambda: not flaky._store._calls)


def test_a_cancelled_plain_claim_is_given_back(flaky, proxy, namespace, look):
    go = hold(proxy, "claim")
    cancel(flaky.do_async(Claim(namespace=namespace, key="k")), when=lambda: proxy.sent("claim"))
    go.set()
    until(lambda: look("k").state == "released")


def test_a_function_whose_loop_was_closed_under_it_falls_into_doubt(store, namespace, look):
    started, loop = asyncio.Event(), asyncio.new_event_loop()

    @store.once(namespace=namespace, key="k", lease=0.6)
    async def pay():
        started.set()
        await asyncio.Event().wait()

    task = loop.create_task(pay())
    loop.run_until_complete(started.wait())
    loop.close()
    assert look("k", wait=10).state == "in_doubt"
    task.get_coro().close()


PAY = """
    import asyncio, signal, sys
    from onceward import Client

    signal.signal(signal.SIGINT, signal.default_int_handler)
    once = Client(sys.argv[1]).once(namespace=sys.argv[2], key="k")

    async def pay():
        return "tr_1"

    try:
        asyncio.run(once(pay)()) if sys.argv[3] == "async" else once(lambda: "tr_1")()
    except KeyboardInterrupt:
        print("interrupted")
"""


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_ctrl_c_during_the_commit_does_not_lose_it(proxy, namespace, look, mode):
    proxy.rule = lambda operation, _: operation == "commit" and "refuse"
    with program(PAY, proxy.address, namespace, mode) as process:
        until(lambda: proxy.sent("commit"))
        process.send_signal(signal.SIGINT)
        refused = len(proxy.sent("commit"))
        until(lambda: len(proxy.sent("commit")) > refused + 5)
        proxy.rule = lambda *_: None
        assert process.communicate()[0] == "interrupted\n"
    assert look("k").result == b'{"onceward":1,"value":"tr_1"}'


def test_ctrl_c_in_the_function_reaches_the_caller_but_not_the_share(tmp_path):
    source = """
        import signal, sys, threading
        from onceward import Client
        from onceward.ops import Lookup

        signal.signal(signal.SIGINT, signal.default_int_handler)
        store = Client(data=sys.argv[1])
        share = store._store._nodes.target._process

        @store.once(namespace="n", key="k")
        def pay():
            print("running", flush=True)
            while True:
                threading.Event().wait(0.01)

        try:
            pay()
        except KeyboardInterrupt:
            print(store.do(Lookup(namespace="n", key="k")).record.note, share.poll())
    """
    with program(source, tmp_path / "data") as process:
        assert process.stdout.readline() == "running\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate()[0] == "in doubt: KeyboardInterrupt None\n"


def test_an_interrupt_at_any_moment_leaves_the_key_true_and_the_client_working(address, namespace):
    source = """
        import random, signal, sys
        from onceward import Client
        from onceward.ops import Lookup

        store, ran = Client(sys.argv[1]), set()
        pay = store.once(namespace=sys.argv[2], key="{n}")(lambda n: ran.add(n))

        def interrupt(*_):
            if armed:
                armed.clear()
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        for n in range(600):
            try:
                armed = [True]
                signal.setitimer(signal.ITIMER_REAL, 10 ** random.uniform(-4.5, -2))
                pay(n)
                armed.clear()
            except KeyboardInterrupt:
                pass
        signal.setitimer(signal.ITIMER_REAL, 0)
        for n in range(600):
            print(n in ran, store.do(Lookup(namespace=sys.argv[2], key=str(n), wait=5)).record.state)
    """
    with program(source, address, namespace) as process:
        seen = set(process.communicate(timeout=40)[0].splitlines())
        assert process.returncode == 0
    assert {"True committed", "False released"} <= seen
    assert seen <= {"True committed", "True in_doubt", "False in_doubt", "False released", "False absent"}


@pytest.mark.parametrize("where", ["address", "data"])
def test_forked_workers_share_a_client_and_make_each_effect_once(address, namespace, tmp_path, where):
    source = """
        import multiprocessing, os, sys
        from onceward import Client

        store = Client(sys.argv[2]) if sys.argv[1] == "address" else Client(data=sys.argv[2])

        @store.once(namespace=sys.argv[3], step="{n}/pay")
        def pay(n: int) -> int:
            os.write(1, b"%d\\n" % n)
            return n

        def work():
            assert [pay(n) for n in range(20)] == list(range(20))

        pay(0)
        workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(2)]
        for worker in workers:
            worker.start()
        work()
        for worker in workers:
            worker.join()
            assert worker.exitcode == 0
        pay(20)
    """
    with program(source, where, address if where == "address" else tmp_path / "data", namespace) as process:
        assert sorted(map(int, process.communicate()[0].split())) == list(range(21))
        assert process.returncode == 0


def test_a_child_that_the_function_forks_records_nothing(address, namespace):
    source = """
        import os, sys
        from onceward import Client, current_grant
        from onceward.ops import Lookup

        store = Client(sys.argv[1])

        @store.once(namespace=sys.argv[2], key="k")
        def pay():
            if os.fork() == 0:
                return "child"
            os.wait()
            if os.fork() == 0:
                sys.exit()
            os.wait()
            return store.do(Lookup(namespace=sys.argv[2], key="k")).record.state

        print(pay())
    """
    with program(source, address, namespace) as process:
        assert process.communicate()[0].split() == ["child", "pending"]


def test_a_thread_can_go_on_calling_after_the_main_one_has_ended(address, namespace):
    source = """
        import sys, threading
        from onceward import Client

        store = Client(sys.argv[1].replace("127.0.0.1", "localhost"))
        pay = store.once(namespace=sys.argv[2], key="k")(lambda: "tr_1")
        threading.Thread(target=lambda: (threading.main_thread().join(), print(pay()))).start()
    """
    with program(source, address, namespace) as process:
        assert process.communicate()[0] == "tr_1\n"
