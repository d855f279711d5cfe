"""How a function or a reconciler says what became of the side effect.

Only the exception that leaves the function counts, and never its cause or a member of its group. A task group
hides the tasks that it has cancelled, for example, and one of those may have had an effect.
"""

from dataclasses import dataclass


class Final(Exception):
    """The work has failed for good, as with a declined card. The text is stored, and the step is freed."""


class DidNotRun(Exception):
    """The side effect did not happen and never will. Do not raise it for a timeout, which proves no such thing."""


class Transient(DidNotRun):
    """`DidNotRun` for a temporary cause, such as a rate limit. The call tries again, up to `retries` times."""


@dataclass(frozen=True)
class Found:
    """A reconciler returns this if the work was done and its result is empty, which would otherwise prove nothing."""

    value: object = None
