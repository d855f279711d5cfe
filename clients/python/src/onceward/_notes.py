"""Adds lines to a record's note. The note stays valid and within the store's limit, so it never fails a write."""

MAX_NOTE_BYTES = 4 << 10
MAX_LINE_BYTES = 1 << 10


def with_line(note: str, line: str) -> str:
    line = clip(" ".join(line.split()))
    return f"{clip(note, MAX_NOTE_BYTES - len(line.encode()) - 1)}\n{line}" if note else line


def without_last(note: str, label: str) -> str:
    """Drop the last line if it starts with label, so that a line which is added again does not make the note grow."""
    rest, _, last = note.rpartition("\n")
    return rest if last.startswith(label) else note


def clip(text: str, limit: int = MAX_LINE_BYTES) -> str:
    data = text.encode(errors="replace")
    return data.decode() if len(data) <= limit else data[: limit - len("…".encode())].decode(errors="ignore") + "…"


def text_of(error: BaseException) -> str:
    """Return an exception's text. A broken __str__ must not keep an outcome from being recorded."""
    try:
        return clip(str(error))
    except Exception:
        return type(error).__name__
