"""The vectors that Go and TypeScript run too, here through the decorator and a real store."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

from onceward import Failed, Grant, NotKept, Record
from onceward._digests import copy_fingerprint, fingerprint
from onceward.ops import Mark

VECTORS = json.loads((Path(__file__).parents[2] / "vectors.json").read_text(encoding="utf-8"))


def each(section):
    assert VECTORS[section]
    return pytest.mark.parametrize("vector", VECTORS[section], ids=lambda vector: vector.get("about"))


def test_every_section_is_run():
    assert set(VECTORS) == {"fingerprints", "copies", "downstream_keys", "results"}


@each("fingerprints")
def test_fingerprints(vector, store, namespace, look):
    guarded = store.once(namespace=namespace, key="k", input=lambda value: value)(lambda value: None)
    for spelling in vector["spellings"]:
        value = json.loads(spelling, parse_float=Decimal)
        assert fingerprint(value) == vector["fingerprint"]
        if "no float holds" not in vector["about"] and spelling != "9007199254740993.0":
            assert fingerprint(json.loads(spelling)) == vector["fingerprint"]
        guarded(value)
        assert look("k").fingerprint == ("" if value is None else vector["fingerprint"])  # None means "no input".


def test_named_arguments_are_the_input(once, look):
    once(key="k")(lambda invoice, cents=4200, idempotency_key="a": None)("inv-7")
    assert look("k").fingerprint == next(v["fingerprint"] for v in VECTORS["fingerprints"] if v["about"] == "a payment")


@each("copies")
def test_copies(vector):
    assert copy_fingerprint(vector["fingerprint"], vector["step"]) == vector["copy"]


@each("downstream_keys")
def test_downstream_keys(vector):
    assert Grant(vector["namespace"], vector["key"], 1).downstream_key == vector["downstream_key"]
    assert Record(namespace=vector["namespace"], key=vector["key"], state="").downstream_key == vector["downstream_key"]


@each("results")
def test_results(vector, store, namespace):
    store.do(Mark(namespace=namespace, key="k", result=vector["stored"].encode()))
    guarded = store.once(namespace=namespace, key="k", input=lambda: None)(lambda: pytest.fail("it ran"))
    if not vector["code"]:
        assert guarded() == json.loads(vector["value"])
        return
    with pytest.raises((Failed, NotKept)) as caught:
        guarded()
    assert caught.value.code == vector["code"]
    assert caught.value.detail == vector.get("error", caught.value.detail)
