"""The addresses of a server or a cluster, and the credentials for them."""

import contextlib
import functools
import ipaddress
import os
import re
import ssl
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias, TypeVar
from urllib.parse import urlsplit

from ._http import Address

T = TypeVar("T")
File: TypeAlias = str | os.PathLike[str]

_DEFAULT_PORT = 7400
_system_trust = functools.cache(ssl.create_default_context)


class Servers:
    def __init__(
        self,
        addresses: str | Sequence[str],
        token: str | None,
        token_file: File | None,
        tls: ssl.SSLContext | None,
        ca_file: File | None,
    ) -> None:
        if token is not None and token_file is not None:
            raise ValueError("give access_token or access_token_file, not both")
        if tls is not None and (ca_file is not None or not isinstance(tls, ssl.SSLContext)):
            raise ValueError("tls: give an ssl.SSLContext, or else ca_file")
        fixed = "" if token is None else _token(token)
        self.rotates = token_file is not None
        self._token: Callable[[], str] = lambda: fixed
        if token_file is not None:
            self._token = _follow(token_file, lambda path: _token(path.read_text()))
        trust = (lambda: tls) if tls else None
        if ca_file is not None:
            trust = _follow(ca_file, lambda path: ssl.create_default_context(cafile=path))
        listed = addresses.split(",") if isinstance(addresses, str) else addresses
        self._addresses = [_address(text.strip(), trust, bool(self._token())) for text in listed]
        if not self._addresses:
            raise ValueError("no address was given")

    async def locate(self) -> tuple[Sequence[Address], str]:
        return self._addresses, self._token()

    async def close(self) -> None:
        """Do nothing, since the servers are not ours."""


def _follow(file: File, read: Callable[[Path], T]) -> Callable[[], T]:
    """Read a file now, and again at each use. While it is being replaced, its last good contents stand."""
    path = Path(file).absolute()
    latest = read(path)

    def current() -> T:
        nonlocal latest
        with contextlib.suppress(OSError, ValueError):
            latest = read(path)
        return latest

    return current


def _token(text: str) -> str:
    token = text.strip()
    if not re.fullmatch(r"[!-~]+", token) or token[0] in "\"'":
        raise ValueError("an access token must be one word of ASCII, with no quotes around it")
    return token


def _address(text: str, trust: Callable[[], ssl.SSLContext] | None, has_token: bool) -> Address:
    if "@" in text or "owa_" in text:  # Every error would repeat it.
        raise ValueError("an address must hold no password or access token; use access_token")
    problem = ValueError(f"address {text!r}: write host:port, such as 127.0.0.1:7400, or an http or https URL")
    try:
        url = urlsplit(text if "://" in text else "//" + text)
        host, port = url.hostname or "127.0.0.1", url.port
        host.encode("idna")  # The resolver does this too, and it fails for an empty or overlong label.
    except ValueError:
        raise problem from None
    wellformed = re.fullmatch(r"[\w.:/%~\[\]-]+", text, re.ASCII) and url.netloc and not url.netloc.isdigit()
    if not wellformed or port == 0 or url.scheme not in ("", "http", "https"):
        raise problem
    if url.scheme == "http" and trust:
        raise ValueError(f"address {text!r}: says http, but TLS is asked for too")
    if url.scheme == "https" or (not url.scheme and has_token and not _is_loopback(host)):
        trust = trust or _system_trust
    port = port or {"http": 80, "https": 443, "": _DEFAULT_PORT}[url.scheme]
    return Address(host, port, url.path.rstrip("/"), trust)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
