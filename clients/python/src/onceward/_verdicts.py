"""The exceptions by which a function says what became of its side effect.

Only the exception that leaves the function counts, and never its cause or a member of its group. A task group
hides the tasks that it has cancelled, for example, and one of those may have had an effect.
"""


class Final(Exception):
    """The work has failed for good, as with a declined card. The text is stored, and the step is freed."""


class DidNotRun(Exception):
    """The side effect did not happen and never will. Do not raise it for a timeout, which proves no such thing."""


class Transient(DidNotRun):
    """`DidNotRun` for a temporary cause, such as a rate limit. The call tries again, up to `retries` times."""
