"""The digests that every language computes alike. docs/formats.md specifies them."""

import base64
from hashlib import sha256

from ._json import Json, exact


def fingerprint(value: Json) -> str:
    return "v1:" + _base64(_hash(b"J" + _encode(value)))


def copy_fingerprint(original: str, step: str) -> str:
    """Return the fingerprint of a record that holds a copy of another key's result."""
    return "copy:v1:" + _base64(_hash(b"S" + _hash(b"B" + original.encode()) + _hash(b"B" + step.encode())))


def downstream_key(namespace: str, key: str) -> str:
    if not key:  # A constant would make the downstream service take every request for a retry of the first.
        raise ValueError("a record with no key has no downstream key")
    return _hash(f"{namespace}\0{key}".encode())[:16].hex()


def _encode(value: Json) -> bytes:
    match value:
        case None:
            return b"n"
        case bool():
            return b"t" if value else b"f"
        case str():
            return b'"' + _sized(value.encode())
        case list():
            return b"[" + b"".join(map(_encode, value)) + b"]"
        case dict():
            return b"{" + _hash(b"".join(sorted(_encode(name) + _encode(member) for name, member in value.items())))
    negative, digits, power = exact(value).as_tuple()  # Decimal.normalize would round to the context's precision.
    kept = "".join(map(str, digits)).rstrip("0")
    spelling = f"{'-' * negative}{kept}e{int(power) + len(digits) - len(kept)}" if kept else "0"
    return b"0" + _sized(spelling.encode())


def _sized(data: bytes) -> bytes:
    """Return data after its length, which is an unsigned LEB128."""
    prefix, length = bytearray(), len(data)
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length]) + data


def _hash(data: bytes) -> bytes:
    return sha256(data).digest()


def _base64(digest: bytes) -> str:
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")
