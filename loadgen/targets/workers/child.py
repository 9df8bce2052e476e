"""A worker's process, as whatever started it holds it.

Ray's nodes get this module by value, since they may have another npubench or none. So it imports none.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Any

_EXIT_WAIT_S, _LAST_BYTES = 3, 8192
_START = """
import json, os, sys
greeting = os.dup(1)
os.dup2(2, 1)
sys.path[:] = sys.argv[2:] or sys.path[1:]
try:
    from npubench.loadgen.targets.workers.main import main
except ImportError as error:
    version = getattr(sys.modules.get("npubench._version"), "VERSION", None)
    os.write(greeting, json.dumps({"version": version, "error": str(error)}).encode())
else:
    main(greeting, sys.argv[1])
"""


class Child:
    """It leads a session, so a terminal's Ctrl-C reaches only the coordinator. It dies with its stdin."""

    def __init__(self, address: str, import_path: list[str], *, keeps_output: bool = False) -> None:
        """It listens at `address`. Without an `import_path` it has its interpreter's own."""
        self._output = tempfile.TemporaryFile() if keeps_output else None  # noqa: SIM115
        self._address = address
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, address, *import_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            start_new_session=True,
        )

    def greeting(self) -> dict[str, Any]:
        """The fields of a `Greeting`."""
        assert self._process.stdout
        with self._process.stdout as pipe:
            said = json.loads(pipe.read() or "{}") or {"ending": self.ending() or "did not start"}
        return {"host": socket.gethostname(), "address": self._address, "pid": self._process.pid, **said}

    def brief(self, briefing: bytes) -> None:
        assert self._process.stdin
        with suppress(OSError):  # the coordinator then cannot connect, and asks how it ended
            self._process.stdin.write(briefing)
            self._process.stdin.flush()

    def ending(self) -> str | None:
        """None if it is still running."""
        try:
            code = self._process.wait(0.5)
        except subprocess.TimeoutExpired:
            return None
        if code >= 0:
            return f"exited with code {code}"
        return "was killed" if code == -signal.SIGKILL else f"died of {signal.Signals(-code).name}"

    def end(self) -> bytes:
        """With whatever it has started. Gives the last of its output, if that was kept."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                pipe.close()
        with suppress(subprocess.TimeoutExpired):  # one that is stuck in a driver cannot be killed
            self._process.wait(_EXIT_WAIT_S)
        if not self._output:
            return b""
        with self._output as output:
            output.seek(max(output.seek(0, os.SEEK_END) - _LAST_BYTES, 0))
            return output.read()
