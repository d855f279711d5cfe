"""A data directory, which this process uses through an `onceward share` of its own."""

import contextlib
import json
import os
import selectors
import shutil
import subprocess
import threading
from collections.abc import Sequence

from . import _background
from ._errors import StoreError
from ._http import Address
from ._servers import File

_START_SECONDS = 30
_STOP_SECONDS = 5


class Share:
    rotates = False

    def __init__(self, data: File, binary: File, cluster: str) -> None:
        if not os.fspath(data):
            raise ValueError("data: the path is empty")
        program = shutil.which(binary)
        if program is None:
            raise FileNotFoundError(f"Client(data=…) needs {os.fspath(binary)!r}; put it on PATH, or give binary=")
        self._command = [os.path.abspath(program), "share", "--data", os.path.abspath(data)]
        self.cluster = cluster
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        _background.per_process.add(self)
        self._start()

    async def locate(self) -> tuple[Sequence[Address], str]:
        if not self._running():
            await _background.blocking(self._start)
        return self._location

    def _running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def _start(self) -> None:
        with self._lock:
            if self._running():
                return
            self._forget()
            # The pin makes it refuse a directory that has been emptied, which would grant every key again.
            # In a session of its own it gets no Ctrl-C, so it is still there to record the last outcomes.
            command = self._command + (["--cluster", self.cluster] if self.cluster else [])
            try:
                process = subprocess.Popen(
                    command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
                )
            except OSError as error:
                raise StoreError("unavailable", f"onceward share did not start: {error}") from error
            try:
                said = json.loads(_first_line(process))
                host, _, port = said["address"].rpartition(":")
                self._location = [Address(host, int(port))], str(said["access_token"])
                self.cluster, self._process = said["cluster"], process
            except BaseException as error:
                with process:
                    process.kill()
                if not isinstance(error, Exception):
                    raise
                detail = f"onceward share could not open {self._command[-1]}; its reason is on standard error"
                raise StoreError("unavailable", detail) from None

    def _forget(self) -> None:
        """Close our end of the program's input, which makes it stop."""
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._forget()

    async def close(self) -> None:
        process = self._process
        self._forget()
        if process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                await _background.blocking(lambda: process.wait(_STOP_SECONDS))


def _first_line(process: subprocess.Popen[bytes]) -> bytes:
    assert process.stdout
    with process.stdout as output, selectors.DefaultSelector() as selector:
        selector.register(output, selectors.EVENT_READ)
        return output.readline(4096) if selector.select(_START_SECONDS) else b""
