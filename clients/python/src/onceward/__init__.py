"""One decorator makes a function with a side effect safe to retry.

Start with `Client.once`. A decorated function runs only under a grant from the store. If nobody knows
whether it had its effect, it does not run again until a reconciler or an operator has found out.
"""

from ._client import Client
from ._errors import (
    Expired,
    Failed,
    Fenced,
    InDoubt,
    InProgress,
    Invalid,
    Mismatch,
    NotKept,
    NotRun,
    OnceError,
    Sealed,
    StepHeld,
    StoreError,
    Unavailable,
    Unrecorded,
)
from ._grant import Grant, current_grant
from ._verdicts import DidNotRun, Final, Found, Transient
from .ops import Record

__all__ = [
    "Client",
    "DidNotRun",
    "Expired",
    "Failed",
    "Fenced",
    "Final",
    "Found",
    "Grant",
    "InDoubt",
    "InProgress",
    "Invalid",
    "Mismatch",
    "NotKept",
    "NotRun",
    "OnceError",
    "Record",
    "Sealed",
    "StepHeld",
    "StoreError",
    "Transient",
    "Unavailable",
    "Unrecorded",
    "current_grant",
]
