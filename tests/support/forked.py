"""A `hemogate` process from the fork server that pytest starts. As a script, it stands in for `hemogate`."""

import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress

ADDRESS_VARIABLE = "TEST_FORK_SERVER"


class ForkedProcess:
    """As much of `subprocess.Popen` as the tests use. A stream is an open file.

    `prepare` names a function, as `module:name`, that the process calls before its command.
    """

    returncode = None

    def __init__(self, command, env=None, cwd=None, stdin=None, stdout=None, stderr=None, prepare=None):
        streams = [file.fileno() if file else own for own, file in enumerate((stdin, stdout, stderr))]
        request = {
            "command": command,
            "env": dict(env or os.environ),
            "cwd": os.path.realpath(cwd or "."),
            "prepare": prepare,
        }
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(os.environ[ADDRESS_VARIABLE])
            socket.send_fds(server, [b"\n"], streams)
            server.sendall(json.dumps(request).encode() + b"\n")
            # It keeps the connection open, and the process is killed if that closes.
            self._answers = server.makefile("rb", 0)
        self.pid = int(self._answers.readline())

    def poll(self):
        return self._status(0)

    def wait(self, timeout=None):
        if self._status(timeout) is None:
            raise TimeoutError(f"process {self.pid} did not end within {timeout} s")
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def _status(self, timeout):
        if self.returncode is None and select.select([self._answers], [], [], timeout)[0]:
            with self._answers:
                self.returncode = int(self._answers.readline())
        return self.returncode


if __name__ == "__main__":
    process = ForkedProcess(["hemogate", *sys.argv[1:]])
    for passed_on in (signal.SIGINT, signal.SIGTERM):
        signal.signal(passed_on, lambda number, _: process.send_signal(number))
    sys.exit(process.wait())
