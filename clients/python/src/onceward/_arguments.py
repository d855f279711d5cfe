"""Makes a call's key, step, note and fingerprint from a function's arguments."""

import inspect
import re
import string
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import date
from enum import Enum
from types import SimpleNamespace
from typing import Any, TypeAlias, get_args, get_origin, get_type_hints
from uuid import UUID

from ._digests import fingerprint
from ._errors import Invalid
from ._json import Json, NoJson, plain
from ._notes import MAX_NOTE_BYTES, clip

Arguments: TypeAlias = Mapping[str, Any]
Text: TypeAlias = str | Callable[..., str | int | UUID]

# The classes by which agent frameworks mark a parameter that they fill in. Such a value differs on each retry, but it
# may also say who is calling. To drop it unasked could give one user another's result, so the author must decide.
_FRAMEWORKS = {"mcp", "agents", "langchain", "langchain_core", "langgraph"}
_CONTEXTS = {"Context", "RunContextWrapper", "Runtime", "ToolRuntime", "RunnableConfig", "InjectedToolArg"}


class Parameters:
    """The parameters of a decorated function. Each method checks an option now, and returns what to do on a call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._signature = inspect.signature(function)
        self._all = self._signature.parameters
        self._rest = next((p.name for p in self._all.values() if p.kind is p.VAR_KEYWORD), None)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """Return the arguments by name, with their defaults. Those that **kwargs collects keep their own names."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        rest = bound.arguments.pop(self._rest) if self._rest else {}
        if clashes := rest.keys() & bound.arguments.keys():
            raise Invalid(f"two arguments are named {min(clashes)}")
        return {**bound.arguments, **rest}

    def annotation(self, name: str) -> Any:
        """Resolve one annotation by itself, since another may name a type that only a type checker imports."""
        written = self._signature.return_annotation if name == "return" else self._all[name].annotation
        if written is inspect.Parameter.empty:
            return Any
        scope = getattr(inspect.unwrap(self._function), "__globals__", {})
        return get_type_hints(SimpleNamespace(__annotations__={name: written}), scope, include_extras=True)[name]

    def picker(self, option: str, function: Callable[..., Any], extra: str = "") -> Callable[[Arguments], Arguments]:
        """Choose the arguments that function asks for by name. It may also ask for the one named extra."""
        try:
            wanted = [p for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_POSITIONAL]
        except (TypeError, ValueError):
            raise Invalid(f"{option}: must be a function of the arguments") from None
        for p in wanted:
            if p.default is p.empty and p.kind is not p.VAR_KEYWORD and p.name != extra:
                self._require(option, p.name, f"; the {extra} goes to a parameter named {extra!r}" if extra else "")
        if any(p.kind is p.VAR_KEYWORD for p in wanted):
            return dict
        return lambda arguments: {p.name: arguments[p.name] for p in wanted if p.name in arguments}

    def name(self, option: str, source: Text | None) -> Callable[[Arguments], str | None]:
        """Make text that identifies an action, so each part must have one spelling."""
        return self._text(option, source, _part)

    def note(self, source: Text | None) -> Callable[[Arguments], str]:
        """Make text for a person. Any value will do as a part, and a long note is cut."""
        text = self._text("note", source, lambda _, value: str(value))
        return lambda arguments: clip(text(arguments) or "", MAX_NOTE_BYTES)

    def _text(
        self, option: str, source: Text | None, part: Callable[[str, object], str]
    ) -> Callable[[Arguments], str | None]:
        """Fill in a template, or call a function of the arguments."""
        if source is None:
            return lambda _: None
        if not isinstance(source, str):
            compute = self._caller(option, source)
            return lambda arguments: part(f"{option}: its function's result", compute(arguments))
        formatter = string.Formatter()
        try:
            pieces = list(formatter.parse(source))
        except ValueError as error:
            raise Invalid(f"{option}: {error}") from None
        if not source.strip() or any(spec or conversion for _, _, spec, conversion in pieces):
            raise Invalid(f"{option}: a template must not be empty, and its fields take no format; use a function")
        for _, field, _, _ in pieces:
            if field is not None:
                self._require(option, re.split(r"[.\[]", field)[0])

        def fill(field: str, arguments: Arguments) -> str:
            try:
                value = formatter.get_field(field, (), arguments)[0]
            except (LookupError, AttributeError, TypeError, ValueError) as error:
                raise Invalid(f"{option}: the arguments have no {field}") from error
            return part(f"{option}: {field}", value)

        return lambda arguments: "".join(text + (fill(field, arguments) if field else "") for text, field, *_ in pieces)

    def fingerprinter(self, ignore: Collection[str], given: Callable[..., object] | None) -> Callable[[Arguments], str]:
        """Digest what given returns, or else the arguments that are not ignored."""
        if given is not None:
            compute = self._caller("input", given)
            return lambda arguments: "" if (v := compute(arguments)) is None else fingerprint(_input("input", v, ""))
        ignored = {ignore} if isinstance(ignore, str) else set(ignore)
        for name in ignored:
            self._require("ignore", name)
        ignored |= {"idempotency_key"} | ({"self", "cls"} & set(list(self._all)[:1]))
        for name in self._all:
            if name not in ignored and self._is_context(name):
                raise Invalid(
                    f"{name} is a framework's context, which differs on each retry. Leave it out of the input with "
                    f"ignore=[{name!r}]. If it says who is calling, put that in the key or the step."
                )
        hint = "; leave it out with ignore=[{0!r}], or give input="

        def digest(arguments: Arguments) -> str:
            kept = {name: _input(name, value, hint) for name, value in arguments.items() if name not in ignored}
            return fingerprint(kept) if kept else ""

        return digest

    def _caller(self, option: str, function: Callable[..., object]) -> Callable[[Arguments], object]:
        pick = self.picker(option, function)

        def call(arguments: Arguments) -> object:
            try:
                return function(**pick(arguments))
            except Exception as error:
                raise Invalid(f"{option}: its function raised {type(error).__name__}") from error

        return call

    def _require(self, option: str, name: str, hint: str = "") -> None:
        if not name.isidentifier() or (name not in self._all and not self._rest):
            raise Invalid(f"{option}: {self._function.__name__} has no parameter named {name!r}{hint}")

    def _is_context(self, name: str) -> bool:
        try:
            annotation = self.annotation(name)
        except Exception:  # The value is still checked on each call.
            return False
        return any(c.__name__ in _CONTEXTS and c.__module__.split(".")[0] in _FRAMEWORKS for c in _classes(annotation))


def _classes(annotation: object) -> Iterator[type]:
    origin = get_origin(annotation) or annotation
    yield from (origin if isinstance(origin, type) else type(origin)).__mro__
    for argument in get_args(annotation):
        yield from _classes(argument)


def _input(name: str, value: object, hint: str) -> Json:
    try:
        return plain(value)
    except NoJson as error:
        raise Invalid(f"{name}: {error}{hint.format(name)}") from None


def _part(name: str, value: object) -> str:
    """Return a part of a key as text.

    Every call with None would share one key. A float has several spellings, so a retry could get another key.
    """
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, str):
        if not value.strip():
            raise Invalid(f"{name} is empty")
        return str.__str__(value)
    if type(value) in (int, date) or isinstance(value, UUID):
        return str(value)
    raise Invalid(f"{name} must be a string, an integer, a UUID or a date, and not {type(value).__name__}")
