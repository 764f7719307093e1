"""Forks `hemogate` commands from a process with the libraries loaded, which is most of a short command's time.

Each command is a process of its own, with its caller's arguments, environment, folder and streams.
tests/support/forked.py asks for them.
"""

import gc
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

_PRELOADED = [
    "hemogate.gateway.cli.app",
    "hemogate.gateway.service",
    "hemogate.gateway.reporting.page",
]


@contextmanager
def serving(folder):
    """The server's address. It loads nothing until it is first called, and ends when its caller does."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        command = [sys.executable, "-m", __name__, str(listener.fileno())]
        root = Path(__file__).parents[2]
        with subprocess.Popen(
            command, cwd=root, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]
        ) as server:
            listener.close()
            try:
                yield address
            finally:
                server.kill()


def _load():
    from hemogate.simulators.catalogue import SIMULATORS
    from tests.support.site import Site, traffic

    for name in _PRELOADED:
        import_module(name)
    site = Site()
    for kind in SIMULATORS:
        site.commit(traffic(kind, 5))
    for pipeline in site.engine.pipelines:
        pipeline.warm_up()
    site.db.close()
    # A child's collector would copy every page that it scans.
    gc.collect()
    gc.freeze()


def _serve(listener):
    """Returns in each command's process, with its request and streams."""

    def is_called():
        return sys.stdin not in select.select([listener, sys.stdin], [], [])[0]

    if is_called():
        _load()
    while is_called():
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        with listener.accept()[0] as caller:
            if os.fork() == 0:
                listener.close()
                return _fork_and_watch(caller)
    sys.exit()


def _fork_and_watch(caller):
    """Tells the caller the command's process id, and then its exit status."""
    streams = socket.recv_fds(caller, 1, 3)[1]
    with caller.makefile("rb") as lines:
        request = json.loads(lines.readline())
    if (child := os.fork()) == 0:
        return request, streams

    def end_with_caller():
        with suppress(OSError):
            caller.recv(1)
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)

    try:
        for stream in streams:
            os.close(stream)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=end_with_caller, daemon=True).start()
        caller.sendall(b"%d\n" % child)
        caller.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    finally:
        os._exit(0)


def _run(request, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    # The server's own objects remember whether its streams were files.
    sys.stdin = sys.__stdin__ = os.fdopen(0, closefd=False)
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", closefd=False)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    sys.argv = request["command"]
    os.environ.clear()
    os.environ.update(request["env"])
    os.chdir(request["cwd"])
    time.tzset()
    tempfile.tempdir = None
    if request["prepare"]:
        resolve_name(request["prepare"])()
    resolve_name("hemogate.gateway.cli.app:main")()


if __name__ == "__main__":
    _run(*_serve(socket.socket(fileno=int(sys.argv[1]))))
