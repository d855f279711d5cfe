"""What a running function knows of its claim."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic

from ._digests import downstream_key


@dataclass(eq=False)
class Grant:
    """The successful claim under which a function runs. `token` is greater for each later grant."""

    namespace: str
    key: str
    token: int = field(repr=False)
    _expiry: float = field(default=0, repr=False)  # by time.monotonic, and with the grace

    @property
    def downstream_key(self) -> str:
        """32 hexadecimal digits to give a downstream service as its idempotency key. Each grant of a key has them."""
        return downstream_key(self.namespace, self.key)

    @property
    def lease_lost(self) -> bool:
        """True if the key was taken over, or a whole lease and its grace have passed with no renewal. Stop then."""
        return monotonic() >= self._expiry


current: ContextVar[Grant] = ContextVar("onceward_grant")


def current_grant() -> Grant:
    """Return the grant of the decorated function or reconciler that is running. Anywhere else, raise LookupError."""
    try:
        return current.get()
    except LookupError:
        raise LookupError("there is no grant outside a function that Client.once has decorated") from None
