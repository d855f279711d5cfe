"""The operations of the store's contract, for `Client.do`, and their answers.

A field that is None is left out, so it gets the store's default. Durations are in seconds.
"""

from dataclasses import dataclass, field
from datetime import datetime

from ._digests import downstream_key

__all__ = ["Abandon", "Answer", "Claim", "Commit", "Lookup", "Mark", "Op", "Record", "Release", "Renew", "Seal"]


@dataclass(frozen=True, kw_only=True)
class Record:
    """What the store knows of a key. Its times are by the store's clock, so compare them with `Answer.now`."""

    namespace: str
    state: str
    key: str = ""
    fingerprint: str = ""
    step: str = ""
    token: int = field(default=0, repr=False)
    attempts: int = 0
    note: str = field(default="", repr=False)
    result: bytes = field(default=b"", repr=False)
    redacted: bool = False
    traceparent: str = ""
    created_at: datetime | None = None
    updated_at: datetime | None = None
    lease_until: datetime | None = None
    expires_at: datetime | None = None
    in_doubt_since: datetime | None = None
    quiet_since: datetime | None = None

    @property
    def downstream_key(self) -> str:
        """The `Grant.downstream_key` of every run under this key, by which a reconciler can look for the effect."""
        return downstream_key(self.namespace, self.key)


@dataclass(frozen=True)
class Answer:
    """The store's reply. Only the outcome "claimed" permits the side effect."""

    outcome: str
    record: Record
    now: datetime


@dataclass(frozen=True, kw_only=True)
class Op:
    """The base of the operations."""

    namespace: str | None = None


@dataclass(frozen=True, kw_only=True)
class Claim(Op):
    """Ask for the right to run a side effect. Leave `attempt` out, so that the client withdraws a claim that fails."""

    key: str | None = None
    step: str | None = None
    fingerprint: str | None = None
    lease: float | None = None
    ttl: float | None = None
    attempt: str | None = field(default=None, repr=False)
    takeover: int | None = field(default=None, repr=False)
    reconcile: bool | None = None
    note: str | None = None
    traceparent: str | None = None


@dataclass(frozen=True, kw_only=True)
class Commit(Op):
    """Store the result of the side effect that the token was granted for."""

    key: str
    token: int = field(repr=False)
    result: bytes = field(default=b"", repr=False)
    free_step: bool | None = None
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Lookup(Op):
    """Read the record of a key or a step. `wait` delays the answer while the record is pending."""

    key: str | None = None
    step: str | None = None
    wait: float | None = None


@dataclass(frozen=True, kw_only=True)
class Renew(Op):
    """Make an open record pending for `lease` from now."""

    key: str
    token: int = field(repr=False)
    lease: float | None = None


@dataclass(frozen=True, kw_only=True)
class Abandon(Op):
    """Put a record in doubt, because its holder cannot tell whether the side effect ran."""

    key: str
    token: int = field(repr=False)
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Release(Op):
    """Free a key whose side effect did not run. With `attempt` in place of `token`, withdraw a claim."""

    key: str | None = None
    token: int | None = field(default=None, repr=False)
    step: str | None = None
    attempt: str | None = field(default=None, repr=False)
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Seal(Op):
    """Bar a key that has not run from ever running."""

    key: str
    token: int | None = field(default=None, repr=False)
    ttl: float | None = None
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Mark(Op):
    """Claim and commit in one write."""

    key: str
    step: str | None = None
    fingerprint: str | None = None
    ttl: float | None = None
    attempt: str | None = field(default=None, repr=False)
    note: str | None = None
    result: bytes = field(default=b"", repr=False)
    traceparent: str | None = None
