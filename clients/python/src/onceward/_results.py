"""Writes and reads stored results, by a function's return annotation. A value comes back as itself or not at all."""

import dataclasses
import logging
from collections import abc
from decimal import Decimal
from typing import Any, get_origin

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from . import _json
from ._errors import Failed, Invalid, NotKept
from ._json import Json, NoJson
from ._notes import clip
from .ops import Record

MAX_RESULT_BYTES = 1 << 20
_NEVER_STORED = (abc.Callable, abc.Iterable, abc.Iterator, abc.Generator, type)

_log = logging.getLogger("onceward")


def failure(text: str) -> bytes:
    """Return the result to commit for a final failure."""
    return _envelope(value=None, error=text)


class Results:
    """The results of one function. Pydantic's errors quote values, so their text is never passed on."""

    def __init__(self, function: str, annotation: Any) -> None:
        """Raise Invalid if the type can never be stored, and NameError if a part of it is not defined yet."""
        self._function = function
        problem = f"the return type of {function} cannot be stored; return plain data, a dataclass or a pydantic model"
        if (get_origin(annotation) or annotation) in _NEVER_STORED:
            raise Invalid(problem)
        try:
            # The list is there because pydantic takes no config for a bare dataclass or model.
            self._adapter = TypeAdapter[list[Any]](list[annotation], config=ConfigDict(val_json_bytes="base64"))
            self._adapter.rebuild()
        except PydanticUserError as error:
            raise Invalid(f"{problem}. Pydantic says: {error.message.splitlines()[0].split('. ')[0]}") from error

    def fits(self, value: object) -> bool:
        """Report whether the value is of the annotated type."""
        try:
            self._adapter.validate_python([value], strict=True)
        except ValidationError:
            return False
        return True

    def encode(self, value: object) -> bytes:
        """Return the result to commit. This never fails, because the effect has happened and must be recorded."""
        try:
            written = self._write(value)
            data = _envelope(value=written)
            if len(data) > MAX_RESULT_BYTES:
                raise NoJson(f"{len(data)} bytes is over the limit of {MAX_RESULT_BYTES}")
            if _same(value, self._read(_open(data)["value"])):
                return data
            reason = f"the {type(value).__name__} would not come back equal and of the same types"
        except NoJson as error:
            reason = str(error)
        except Exception:
            reason = f"the {type(value).__name__} does not fit the return annotation"
        _log.warning("the result of %s is not kept, so a retry will get NotKept: %s", self._function, reason)
        return _envelope(not_kept=clip(reason))

    def replay(self, record: Record) -> Any:
        """Return the value of a committed record, or raise Failed or NotKept."""
        if record.redacted:
            raise NotKept("it has been erased, and with it whether the work succeeded", record)
        stored = _open(record.result)
        if type(stored.get("onceward")) is not int or stored["onceward"] != 1:
            raise NotKept("it is not in the format that this release reads", record)
        if stored.get("error") is not None:
            raise Failed(str(stored["error"]), record)
        if "value" not in stored:
            raise NotKept(str(stored.get("not_kept") or "no value was stored"), record)
        try:
            return self._read(stored["value"])
        except Exception:
            raise NotKept(f"it does not fit the return annotation of {self._function}", record) from None

    def _write(self, value: object) -> Json:
        return _json.plain(self._adapter.dump_python([value], by_alias=True, round_trip=True, warnings=False)[0])

    def _read(self, stored: Json) -> Any:
        # Strict mode would take no text for a date and no array for a tuple. Lax mode also takes "7" for 7, and
        # rounds to a float, so the value is written again to see whether it has changed.
        value = self._adapter.validate_python([stored], strict=False, by_alias=True, by_name=True)[0]
        if not _unchanged(stored, self._write(value)):
            raise NoJson("reading it back by the return annotation would change it")
        return value


def _envelope(**members: Json) -> bytes:
    return _json.dumps({"onceward": 1, **members}).encode()


def _open(data: bytes) -> dict[str, Json]:
    try:
        stored = _json.loads(data)
    except (ValueError, ArithmeticError, RecursionError):
        return {}
    return stored if isinstance(stored, dict) else {}


def _unchanged(stored: Json, read: Json) -> bool:
    """Report whether read still says what stored does. A type may gain and lose fields, but not lose them all."""
    match stored, read:
        case dict() as old, dict() as new:
            shared = old.keys() & new.keys()
            return bool(shared or not old) and all(_unchanged(old[name], new[name]) for name in shared)
        case list() as before, list() as after:
            return len(before) == len(after) and all(map(_unchanged, before, after))
        case str(), str():  # Each language spells a time in its own way.
            return True
        case (bool(), _) | (_, bool()):
            return stored is read
        case ((int() | float() | Decimal()) as first, (int() | float() | Decimal()) as second):
            return _json.exact(first) == _json.exact(second)
    return stored is read


def _same(a: Any, b: Any) -> bool:
    """Report whether b can stand for a. That is stricter than ==, for which 1 and True are alike."""
    widened = (type(a), type(b)) == (int, float) or (type(b) in (str, dict) and isinstance(a, type(b)))
    if type(a) is not type(b) and not widened:
        return False
    match a:
        case list() | tuple():
            return len(a) == len(b) and all(map(_same, a, b))
        case abc.Set():
            return a == b and {(type(item), item) for item in a} == {(type(item), item) for item in b}
        case abc.Mapping():
            return _same(set(a), set(b)) and all(_same(a[key], b[key]) for key in a)
        case BaseModel():
            names = [*type(a).model_fields, "__pydantic_extra__", "__pydantic_private__"]
        case _ if dataclasses.is_dataclass(a):
            names = [*(field.name for field in dataclasses.fields(a)), *getattr(a, "__dict__", ())]
        case _:
            return bool(a == b)
    return all(_same(getattr(a, name), getattr(b, name)) for name in names)
