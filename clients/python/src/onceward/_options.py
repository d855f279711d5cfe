"""The decorator's settings, once they have been checked."""

from dataclasses import dataclass
from datetime import timedelta
from typing import TypeAlias

from ._errors import Invalid

Duration: TypeAlias = float | timedelta

DAY = 24 * 3600


@dataclass(frozen=True, kw_only=True)
class Options:
    """The durations are in seconds."""

    lease: float
    ttl: float
    wait: float
    timeout: float | None
    grace: float
    backoff: float
    settle: float
    retries: int
    detach: bool
    rerun: bool
    reconciles: bool

    def __post_init__(self) -> None:
        if type(self.retries) is not int or self.retries < 0:
            raise Invalid("retries: must be an integer, and not negative")
        if type(self.rerun) is not bool or type(self.detach) is not bool:  # The text "false" would turn them on.
            raise Invalid("rerun and detach: must be True or False")
        if self.rerun and self.reconciles:
            raise Invalid("rerun and reconcile: give one, not both")


def seconds(name: str, duration: Duration, least: float = 0.001, most: float = 3650 * DAY) -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
        raise Invalid(f"{name}: must be a timedelta or a number of seconds, from {least} to {most}")
    return value
