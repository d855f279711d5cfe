"""What may be a key, an input and a result."""

import enum
import inspect
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, SecretStr
from typing_extensions import TypedDict

from onceward import Invalid, Mismatch, NotKept
from onceward.ops import Mark


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Receipt:
    id: str
    amount: Decimal = Decimal("42.00")
    at: datetime = datetime(2026, 1, 2, 3, 4, 5, 6, UTC)


@dataclass
class Longer(Receipt):
    memo: str = "secret"


class Order(BaseModel):
    model_config = ConfigDict(strict=True)

    order_id: UUID = Field(UUID(int=7), alias="orderId")
    lines: tuple[int, ...] = (1, 2)
    price: Decimal = Decimal("0.1000000000000000000000000000000000001")


class Hidden(BaseModel):
    pin: str = Field("", exclude=True)
    _cache: str | None = PrivateAttr(None)


@dataclass
class Uncompared:
    extra: Any = field(compare=False)


class Row(TypedDict):
    id: int


def with_cache():
    hidden = Hidden()
    hidden._cache = "secret"
    return hidden


def with_attribute():
    receipt = Receipt("a")
    receipt.memo = "secret"
    return receipt


def returning(store, namespace, annotation, value):
    values = [value]

    def function():
        return values.pop()  # A second run raises, and its caller gets InDoubt.

    function.__annotations__["return"] = annotation
    return store.once(namespace=namespace, key="k", input=lambda: None)(function)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Receipt, Receipt("é😀", Decimal("0.10"), datetime(2025, 6, 7, tzinfo=UTC))),
        ("list[Receipt] | None", [Receipt("a")]),
        (Order, Order(orderId=UUID(int=8), lines=(3,), price=Decimal("0E-8"))),
        (Order, Order()),
        (Row, {"id": 1}),
        (None, None),
        (Any, {"a": [2**70, 1.0, 1, True, None, 1e-7, Decimal("4.20")]}),
        (tuple[Colour, date, timedelta], (Colour.RED, date(2026, 1, 2), timedelta(1, 2, 3))),
        (dict[int, set[str]], {1: {"a"}}),
        (bytes, b"\xff\xfe\x00"),
        (str, "x" * (2**20 - 25)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_result_comes_back_as_itself(store, namespace, annotation, value):
    function = returning(store, namespace, annotation, value)
    assert function() is value
    assert function() == value
    assert repr(function()).partition("tzinfo")[0] == repr(value).partition("tzinfo")[0]  # UTC has two classes.


@pytest.mark.parametrize(
    ("annotation", "value", "kind"),
    [(float, 0, float), (str, enum.StrEnum("State", "paid").paid, str), (dict[str, int], Counter("aab"), dict)],
)
def test_a_value_that_python_takes_for_its_annotation_comes_back_equal(store, namespace, annotation, value, kind):
    function = returning(store, namespace, annotation, value)
    function()
    assert (function(), type(function())) == (value, kind)


def test_a_decimal_is_stored_as_a_number(store, namespace, look):
    returning(store, namespace, Receipt, Receipt("a"))()
    assert look("k").result == b'{"onceward":1,"value":{"id":"a","amount":42.00,"at":"2026-01-02T03:04:05.000006Z"}}'


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Any, Receipt("secret")),
        (Any, ("secret",)),
        (Any, {1: "secret"}),
        (Any, Decimal("4.2")),
        (Any, object()),
        (int, "secret"),
        (int, True),
        (float, float("nan")),
        (str, "secret\ud800"),
        (str, "x" * (2**20 - 24)),
        (float, 2**53 + 1),
        (Receipt, Longer("a")),
        (Receipt, with_attribute()),
        (Uncompared, Uncompared(("secret",))),
        (Hidden, Hidden(pin="secret")),
        (Hidden, with_cache()),
        (SecretStr, SecretStr("secret")),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_result_that_would_change_is_not_kept(store, namespace, look, caplog, annotation, value):
    function = returning(store, namespace, annotation, value)
    assert function() is value
    with pytest.raises(NotKept):
        function()
    assert "not kept" in caplog.text
    assert "secret" not in caplog.text + look("k").result.decode()


@pytest.mark.parametrize(
    ("annotation", "stored"),
    [(int, '"7"'), (int, "true"), (bool, "1"), (float, "9007199254740993"), (Order, '{"other":1}'), (Any, "NaN")],
)
def test_a_stored_value_is_not_changed_to_fit(store, namespace, annotation, stored):
    store.do(Mark(namespace=namespace, key="k", result=f'{{"onceward":1,"value":{stored}}}'.encode()))
    with pytest.raises(NotKept):
        returning(store, namespace, annotation, None)()


def test_a_type_may_gain_and_lose_fields(store, namespace):
    store.do(Mark(namespace=namespace, key="k", result=b'{"onceward":1,"value":{"id":"a","gone":1}}'))
    assert returning(store, namespace, Receipt, None)() == Receipt("a")


@pytest.mark.parametrize("annotation", [socket.socket, list[socket.socket], Iterator[int], Callable[[], int]])
def test_a_type_that_can_never_be_stored_is_refused_when_decorating(store, namespace, annotation):
    with pytest.raises(Invalid, match="cannot be stored"):
        returning(store, namespace, annotation, None)


def test_a_return_type_may_be_defined_later(store, namespace, look, monkeypatch):
    function = returning(store, namespace, "Later", Receipt("a"))
    with pytest.raises(Invalid, match="Later"):
        function()
    assert look("k").state == "absent"
    monkeypatch.setitem(globals(), "Later", Receipt)
    assert function() == function()


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "value",
    [object(), float("inf"), Decimal("NaN"), "\ud800", SecretStr("a"), with_cache(), iter([]), {1: 1, "1": 2}, cycle()],
    ids=lambda value: type(value).__name__,
)
def test_an_input_that_json_would_lose_is_refused_before_the_claim(store, namespace, look, value):
    with pytest.raises(Invalid, match=r"ignore=\['order'\]"):
        store.once(namespace=namespace, key="k")(lambda order: pytest.fail("it ran"))(value)
    assert look("k").state == "absent"


def test_all_of_an_input_counts(store, namespace):
    pay = store.once(namespace=namespace, key="k")(lambda card, *rest, **more: 1)
    pay(Hidden(pin="1"), 2, a=3)
    for card, rest, a in [("2", 2, 3), ("1", 0, 3), ("1", 2, 0)]:
        with pytest.raises(Mismatch):
            pay(Hidden(pin=card), rest, a=a)
    assert pay({"pin": "1"}, 2, a=3) == 1


def test_self_and_ignored_arguments_are_not_input(store, namespace, look):
    class Shop:
        name = "a"

        @store.once(namespace=namespace, step="{self.name}/{receipt.id}/{n}", ignore=["now"], note=lambda n: f"#{n}")
        def pay(self, receipt: Receipt, now: object, n: int = 1) -> int:
            """Pay."""
            return id(now)

    assert Shop().pay(Receipt("r"), Shop) == Shop().pay(Receipt("r"), object())
    assert look(step="a/r/1").note == "#1"
    assert (Shop.pay.__name__, Shop.pay.__doc__) == ("pay", "Pay.")
    assert list(inspect.signature(Shop.pay).parameters) == ["self", "receipt", "now", "n"]


def test_only_a_first_parameter_is_a_receiver(store, namespace):
    book = store.once(namespace=namespace, key="k")(lambda flight, cls: cls)
    book("LH1", "economy")
    with pytest.raises(Mismatch):
        book("LH1", "first")


def test_a_call_with_no_arguments_has_no_input(store, namespace, look):
    store.once(namespace=namespace, key="{idempotency_key}")(lambda idempotency_key: 1)("k")
    assert look("k").fingerprint == ""


def test_a_note_never_stops_a_call(store, namespace, look):
    store.once(namespace=namespace, key="k", note="{rate} {memo} {text}")(lambda rate, memo, text: 1)(
        1.5, None, "é" * 5000
    )
    assert look("k").note.startswith("1.5 None éé")


def test_a_fingerprint_of_ones_own(store, namespace, look):
    store.once(namespace=namespace, key="k", fingerprint="etag:{etag}")(lambda etag, body: 1)("7", object())
    assert look("k").fingerprint == "etag:7"


@pytest.mark.parametrize("key", ["{part}/pay", lambda part: part], ids=["template", "function"])
@pytest.mark.parametrize("part", [None, "", " ", 1.0, True, ["a"], Receipt("a")], ids=repr)
def test_a_part_that_is_not_a_plain_scalar_is_refused(store, namespace, key, part):
    with pytest.raises(Invalid, match="key: "):
        store.once(namespace=namespace, key=key)(lambda part: pytest.fail("it ran"))(part)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": None}, "a key, a step"),
        ({"namespace": "{invoice}"}, "namespace"),
        ({"key": "{invoce}"}, "no parameter named 'invoce'"),
        ({"key": "{}"}, "no parameter"),
        ({"key": "{invoice!r}"}, "no format"),
        ({"key": "{invoice"}, "key"),
        ({"step": ""}, "empty"),
        ({"step": 7}, "must be a function"),
        ({"step": lambda order: order}, "no parameter named 'order'"),
        ({"ignore": ["ctx"]}, "no parameter named 'ctx'"),
        ({"ignore": ["invoice"], "input": lambda: 1}, "at most one"),
        ({"lease": "30s"}, "lease"),
        ({"settle": 0}, "settle"),
        ({"wait": float("nan")}, "wait"),
        ({"retries": -1}, "retries"),
        ({"rerun": "false"}, "rerun"),
        ({"timeout": 1}, "sync function"),
        ({"reconcile": lambda reference: 1}, "a parameter named 'record'"),
        ({"reconcile": lambda record: 1, "rerun": True}, "not both"),
    ],
)
def test_a_bad_option_is_refused_when_decorating(store, options, message):
    with pytest.raises(Invalid, match=message):
        store.once(**{"namespace": "n", "key": "k", **options})(lambda invoice: None)


def test_a_generator_is_refused(store):
    with pytest.raises(Invalid, match="generator"):
        store.once(namespace="n", key="k")(lambda: (yield))
