"""Pays every invoice, as race_test.go describes."""

import json
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from onceward import Client, DidNotRun, OnceError, current_grant

addresses, bank, first, count = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
store = Client(addresses)


@dataclass
class Receipt:
    transfer: int
    cents: int


def ask(method, **query):
    with urlopen(Request(f"{bank}?{urlencode(query)}", method=method)) as response:
        return json.load(response)


def find(record):
    if found := ask("GET", reference=record.downstream_key):
        return Receipt(**found)
    raise DidNotRun("no such transfer")


@store.once(namespace="billing", key="{idempotency_key}", step="{invoice}/pay", reconcile=find, lease=2, settle=0.5, wait=0)
def pay(invoice: str, cents: int, rate: float, idempotency_key: str) -> Receipt:
    return Receipt(**ask("POST", invoice=invoice, reference=current_grant().downstream_key))


def unpaid(n):
    try:
        receipt = pay(f"café-{n}", 2**53 + 1, 1.0, uuid.uuid4().hex)
    except OnceError:
        return True
    sys.stdout.write(f"paid café-{n} {receipt.transfer} {receipt.cents}\n")
    return False


left = [(first + i) % count for i in range(count)]
with ThreadPoolExecutor(4) as pool:
    while left := [n for n, again in zip(left, list(pool.map(unpaid, left)), strict=True) if again]:
        time.sleep(0.1)
