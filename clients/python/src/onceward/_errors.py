"""The errors that callers get. None of them is a verdict, so an inner call's error leaves an outer key in doubt."""

from typing import Any, ClassVar, Literal

from .ops import Record

_REPEAT = "Wait a little, then repeat the call with the same arguments"
_CHECK = "Do not try it again with other arguments, or in another way. Tell the user that somebody must check it."


class StoreError(Exception):
    """An operation on the store failed. `code` is the contract's, and `applied` says if it may have taken effect."""

    def __init__(self, code: str, detail: str, applied: Literal["no", "unknown"] = "no") -> None:
        super().__init__(code, detail, applied)
        self.code, self.detail, self.applied = code, detail, applied

    def __str__(self) -> str:
        effect = "nothing was changed" if self.applied == "no" else "it may have taken effect"
        return f"{self.code}: {self.detail} ({effect})"


class LeaseLost(Exception):
    """The lease ran out, or somebody else took the key over."""

    def __str__(self) -> str:
        return "the lease was lost"


class OnceError(Exception):
    """The base of every error from a decorated function.

    `record` is the record as the call last saw it, if it saw one. `value` is the function's result, and is set only
    for `Fenced` and `Unrecorded`. `__cause__` is the function's exception or the store's, if there was one.
    """

    code: ClassVar[str]
    _meaning: ClassVar[str]
    _advice: ClassVar[str]

    def __init__(self, detail: str = "", record: Record | None = None, value: Any = None) -> None:
        super().__init__(detail)
        self.detail, self.record, self.value = detail, record, value

    def __str__(self) -> str:
        key = f"key {self.record.key!r}" if self.record and self.record.key else ""
        return ": ".join(filter(None, [key, self._meaning, self.detail]))

    @property
    def advice(self) -> str:
        """Text that tells a model what happened and what to do. It names no host and quotes no crash."""
        return "[onceward] " + self._advice.format(detail=self.detail)


class Failed(OnceError):
    """The work ended with `Final`, in this call or an earlier one. `detail` is that exception's text."""

    code = "failed"
    _meaning = "failed for good"
    _advice = "This action has failed, and repeating it will not help. Tell the user. The reason is: {detail}"


class NotKept(OnceError):
    """An earlier call did the work, but its result was not kept."""

    code = "not_kept"
    _meaning = "done, result not kept"
    _advice = "An earlier call HAS RUN this action, but its result was not kept. Do not repeat it."


class InProgress(OnceError):
    """Another call is still running the work."""

    code = "in_progress"
    _meaning = "another call is running it; try again later"
    _advice = f"This action is still running, and was not started again. {_REPEAT}, to get its result."


class InDoubt(OnceError):
    """The work may have run, and must be reconciled."""

    code = "in_doubt"
    _meaning = "in doubt: it may have run, and will not run again until it is reconciled"
    _advice = f"This action MAY HAVE taken effect. A later call with the same arguments is safe, and may tell. {_CHECK}"


class Fenced(OnceError):
    """The function succeeded and `value` is its result, but the key had been taken over."""

    code = "fenced"
    _meaning = "somebody else took the key over while it ran, so this outcome was not recorded"
    _advice = f"This action HAS RUN, but another call took it over meanwhile, so it may have run twice. {_CHECK}"


class Unrecorded(OnceError):
    """The function succeeded and `value` is its result, but the store could not be told."""

    code = "unrecorded"
    _meaning = "its outcome could not be recorded, so the key may fall into doubt"
    _advice = "This action HAS RUN and succeeded, but that could not be recorded. Do not repeat it."


class NotRun(OnceError):
    """The function said that it did nothing, or was never started."""

    code = "not_run"
    _meaning = "it did not run"
    _advice = "This action was not done, so it is safe to try again. The reason is: {detail}"


class StepHeld(OnceError):
    """Another key holds the step, and is unfinished or has another input. `record` is that key's."""

    code = "step_held"
    _meaning = "this key holds the step, so no other may run it"
    _advice = "This call was not run: the action runs only once, and an earlier call for it "

    @property
    def advice(self) -> str:
        match self.record and self.record.state:
            case "pending":
                return f"{super().advice}is still running. Wait a little, then repeat that call, to get its result."
            case "in_doubt":
                return f"{super().advice}MAY HAVE taken effect. {_CHECK}"
        return f"{super().advice}HAS RUN, with other arguments. Tell the user if that is not what they want."


class Mismatch(OnceError):
    """The key was used with another input or step."""

    code = "mismatch"
    _meaning = "it was used with another input or step; a new request needs a new key"
    _advice = (
        "This call was not run: an earlier call under this key had other arguments, and has run or may have. "
        "If this was a retry, repeat that call exactly. Use a new key only for a different action."
    )


class Sealed(OnceError):
    """The key is barred from running."""

    code = "sealed"
    _meaning = "it is sealed, and may not run"
    _advice = "Nothing was run: this action's key has been sealed, and nothing will run under it. Tell the user."


class Expired(OnceError):
    """The key is a minted one that the store does not know."""

    code = "expired"
    _meaning = "this minted key has expired or never existed, so nobody can say whether it ran"
    _advice = (
        "Nothing was run: keys that start with onceward_ are given out by the store, which does not know this one. "
        "If this is a retry, check whether the action was done. For a new action, use a key that starts otherwise."
    )


class Unavailable(OnceError):
    """The store gave no answer, or an error such as `paused`. `__cause__` is the `StoreError`."""

    code = "unavailable"
    _meaning = "the store could not serve this call, so it ran nothing"
    _advice = f"This call was not run: the record of calls is not available. {_REPEAT}. If that fails, tell the user."


class Invalid(OnceError):
    """An option of the decorator or an argument of the call is wrong."""

    code = "invalid"
    _meaning = "nothing was run"
    _advice = "Nothing was run, because the call is invalid. Correct it, or tell the user. The reason is: {detail}"
