"""The JSON of the HTTP API."""

import base64
import dataclasses
import json
import re
from datetime import datetime
from typing import Any

from ._errors import StoreError
from ._http import Address, Reply
from .ops import Answer, Op, Record

_DURATIONS = {"lease", "ttl", "wait"}
_TIMES = {"created_at", "updated_at", "lease_until", "expires_at", "in_doubt_since", "quiet_since"}
_RECORD_FIELDS = {field.name for field in dataclasses.fields(Record)}

_RESULT = re.compile(r'[{,]\s*"result"\s*:\s*')  # No string can hold this, because its quotes would be escaped.
_skip_value = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


def duration(seconds: float) -> str:
    return f"{round(seconds * 1e6)}us"


def encode(op: Op, before: Op | None = None) -> tuple[str, bytes]:
    """Return the path and the body of a request for op, which is a batch if another operation goes before it."""
    try:
        if before:
            path, body = "batch", {"ops": [{"op": name_of(each), **_fields(each)} for each in (before, op)]}
        else:
            path, body = name_of(op), _fields(op)
        return f"/v1/{path}", json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError, OverflowError) as error:
        raise StoreError("invalid", f"a field has the wrong type, or has no JSON: {error}") from None


def name_of(op: Op) -> str:
    return type(op).__name__.lower()


def _fields(op: Op) -> dict[str, Any]:
    fields = {name: value for name, value in vars(op).items() if value is not None}
    fields |= {name: duration(fields[name]) for name in fields.keys() & _DURATIONS}
    if "result" in fields:
        fields["result_base64"] = base64.b64encode(fields.pop("result")).decode()
    return fields


def decode(sender: Address, reply: Reply) -> Answer:
    """Return the answer to the last operation of a request, or raise its error."""
    if "onceward-role" not in reply.headers:
        if reply.status == 400 and reply.body.startswith(b"Client sent an HTTP request to an HTTPS server"):
            raise StoreError("unavailable", f"{sender} serves TLS; give ca_file, or write https://")
        # This may be a proxy that has passed the request on.
        raise StoreError("unavailable", f"{sender} answered with HTTP {reply.status}, not as onceward does", "unknown")
    try:
        text, results = _cut_results(reply.body.decode(errors="surrogateescape"))
        body = json.loads(text)
        body = body.get("results", [body])[-1]
        if "outcome" in body:
            return Answer(body["outcome"], _record(body["record"], results), datetime.fromisoformat(body["now"]))
        problem = body.get("error", body)
        error = StoreError(problem["code"], problem["detail"], "no" if problem["applied"] == "no" else "unknown")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        error = StoreError("unavailable", f"{sender} sent a reply that cannot be read", "unknown")
    raise error


def _cut_results(text: str) -> tuple[str, list[bytes]]:
    """Replace each result with its index in a list. A result is exact bytes, which parsing would not keep."""
    kept, at = "", 0
    results: list[bytes] = []
    while found := _RESULT.search(text, at):
        kept += f"{text[at : found.end()]}{len(results)}"
        at = _skip_value(text, found.end())[1]
        results.append(text[found.end() : at].encode(errors="surrogateescape"))
    return kept + text[at:], results


def _record(sent: dict[str, Any], results: list[bytes]) -> Record:
    fields = {name: sent[name] for name in sent.keys() & _RECORD_FIELDS}
    fields |= {name: datetime.fromisoformat(sent[name]) for name in sent.keys() & _TIMES}
    fields["result"] = results[sent["result"]] if "result" in sent else base64.b64decode(sent.get("result_base64", ""))
    return Record(**fields)
