"""Print what a decorated call costs over a bare claim and commit through the same client.

    python clients/python/bench.py [--addr HOST:PORT,...] [--calls N]

With no address it uses a temporary data directory. There is one caller, each call has a new key, and the two kinds
of call take turns, so that a change in the disk's speed affects both alike.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from onceward import Client
from onceward.ops import Claim, Commit

WARM_UP = 50
RESULT = b'{"onceward":1,"value":{"invoice":"00000000000000000000000000000000","cents":4200}}'


@dataclass
class Receipt:
    invoice: str
    cents: int


async def compare(name: str, calls: int, *kinds: Callable[[str], Awaitable[object] | None]) -> None:
    times: list[list[float]] = [[] for _ in kinds]
    for _ in range(WARM_UP + calls):
        for call, taken in zip(kinds, times, strict=True):
            key, began = uuid.uuid4().hex, time.perf_counter()
            if pending := call(key):
                await pending
            taken.append((time.perf_counter() - began) * 1e6)
    bare, decorated = (statistics.median(taken[WARM_UP:]) for taken in times)
    print(f"{name:5}  bare {bare:6.0f} µs  decorated {decorated:6.0f} µs  overhead {decorated - bare:5.0f} µs")


async def measure(store: Client, calls: int) -> None:
    once = store.once(namespace="bench", key="{invoice}", ttl=60)

    @once
    def pay(invoice: str, cents: int = 4200) -> Receipt:
        return Receipt(invoice, cents)

    @once
    async def pay_async(invoice: str, cents: int = 4200) -> Receipt:
        return Receipt(invoice, cents)

    def decorated(key: str) -> None:
        pay(key)

    def bare(key: str) -> None:
        token = store.do(Claim(namespace="bench", key=key, ttl=60)).record.token
        store.do(Commit(namespace="bench", key=key, token=token, result=RESULT))

    async def bare_async(key: str) -> None:
        token = (await store.do_async(Claim(namespace="bench", key=key, ttl=60))).record.token
        await store.do_async(Commit(namespace="bench", key=key, token=token, result=RESULT))

    print(f"medians of {calls} calls")
    await compare("sync", calls, bare, decorated)
    await compare("async", calls, bare_async, pay_async)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--addr")
    parser.add_argument("--calls", type=int, default=2000)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as data, Client(flags.addr) if flags.addr else Client(data=data) as client:
        asyncio.run(measure(client, flags.calls))
