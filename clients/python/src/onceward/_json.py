"""JSON that keeps every digit of a number, and refuses what it would lose. No error here quotes a value."""

import base64
import dataclasses
import json
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from typing import TypeAlias, cast
from uuid import UUID

from pydantic import AnyUrl, BaseModel, RootModel
from pydantic_core import to_jsonable_python

Json: TypeAlias = "bool | int | float | Decimal | str | list[Json] | dict[str, Json] | None"

MAX_DEPTH = 100


class NoJson(ValueError):
    """A value has no faithful JSON form."""


def plain(value: object, depth: int = 0) -> Json:
    """Return the JSON value of a Python value.

    The types are listed here, and not left to pydantic, which would write every secret as the same asterisks and
    skip a model's excluded fields. Two different inputs would then have one fingerprint.
    """
    if depth > MAX_DEPTH:
        raise NoJson(f"it holds itself, or is nested more than {MAX_DEPTH} deep")
    match value:
        case Enum():
            return plain(value.value, depth + 1)
        case None | bool() | int():
            return value
        case str():
            try:
                value.encode()
            except UnicodeEncodeError:
                raise NoJson("half a surrogate pair has no JSON") from None
            return value
        case float() | Decimal():
            if not exact(value).is_finite():
                raise NoJson("NaN and the infinities have no JSON")
            return value
        case list() | tuple():
            return [plain(item, depth + 1) for item in value]
        case Mapping():
            return _object(value.items(), depth + 1)
        case set() | frozenset():
            return sorted((plain(item, depth + 1) for item in value), key=dumps)
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
        case date() | time() | timedelta():
            return cast(str, to_jsonable_python(value))
        case UUID() | PurePath() | AnyUrl() | IPv4Address() | IPv6Address() | IPv4Network() | IPv6Network():
            return plain(str(value))
        case BaseModel() if any(held is not None for held in (value.__pydantic_private__ or {}).values()):
            raise NoJson(f"JSON would lose the private attributes of a {type(value).__name__}")
        case RootModel():
            return plain(value.root, depth + 1)
        case BaseModel():
            fields = type(value).model_fields.items()
            members = [(field.serialization_alias or name, getattr(value, name)) for name, field in fields]
            return _object([*members, *(value.model_extra or {}).items()], depth + 1)
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return _object(((f.name, getattr(value, f.name)) for f in dataclasses.fields(value)), depth + 1)
    raise NoJson(f"a value of the type {type(value).__name__} has no JSON")


def _object(members: Iterable[tuple[object, object]], depth: int) -> Json:
    result: dict[str, Json] = {}
    for key, value in members:
        name = plain(key, depth)
        if type(name) is int:
            name = str(name)
        if not isinstance(name, str) or name in result:
            raise NoJson("the keys of a mapping must be strings or integers, and differ as text")
        result[name] = plain(value, depth)
    return result


def exact(number: int | float | Decimal) -> Decimal:
    """Return a number as a Decimal. A float stands for the shortest decimal that reads back as it."""
    return Decimal(float.__repr__(number) if isinstance(number, float) else number)


def dumps(value: Json) -> str:
    """Write compact JSON. The standard library cannot write a Decimal as a number."""
    match value:
        case Decimal():
            return str(value)
        case list():
            return "[" + ",".join(map(dumps, value)) + "]"
        case dict():
            return "{" + ",".join(f"{_scalar(name)}:{dumps(member)}" for name, member in value.items()) + "}"
    return _scalar(value)


_scalar = json.JSONEncoder(ensure_ascii=False).encode


def loads(data: bytes) -> Json:
    """Read JSON. A fraction is a float, unless only a Decimal holds its digits, as with 4.20 and 0E-8."""
    return cast(Json, _decoder.decode(data.decode()))


def _fraction(text: str) -> float | Decimal:
    number, digits = float(text), Decimal(text)
    padded = "E" in text or (text.endswith("0") and not text.endswith(".0") and "e" not in text)
    return digits if padded or exact(number) != digits else number


def _refuse(constant: str) -> None:
    raise NoJson(f"{constant} is not JSON")


_decoder = json.JSONDecoder(parse_float=_fraction, parse_constant=_refuse)
