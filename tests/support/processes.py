"""Real processes for tests and benchmarks, on loopback and free ports.

Under pytest a `hemogate` process is forked with its libraries loaded, unless it is asked for `fresh`.
A benchmark has no fork server, so its processes are always the installed command.
"""

import getpass
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryFile

from prometheus_client.parser import text_string_to_metric_families

from tests.support.forked import ADDRESS_VARIABLE, ForkedProcess

HEMOGATE = str(Path(sys.executable).with_name("hemogate"))


def program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin")
    assert found, f"{name} is not installed; `make test` installs it"
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, timeout=120, what=None):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(0.03)
    return outcome


def listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def _launch(arguments, fresh, **options):
    launcher = ForkedProcess if ADDRESS_VARIABLE in os.environ and not fresh else subprocess.Popen
    return launcher([HEMOGATE, *map(str, arguments)], **options)


def hemogate(*arguments, env=None, cwd=None, status=0, fresh=False):
    """Run a command to its end, and check its exit status."""
    with TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        process = _launch(
            arguments, fresh, env=os.environ | (env or {}), cwd=cwd, stdout=stdout, stderr=stderr
        )
        try:
            process.wait(600)
        finally:
            process.kill()
        stdout.seek(0)
        stderr.seek(0)
        done = subprocess.CompletedProcess(arguments, process.returncode, stdout.read(), stderr.read())
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


class Process:
    process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(60)


class Mosquitto(Process):
    """Mosquitto with unbounded queues, saved when it stops."""

    def __init__(self, folder, extra=""):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config = folder / "mosquitto.conf"
        self.config.write_text(
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\nuser {getpass.getuser()}\n"
            "set_tcp_nodelay true\nmax_queued_messages 0\nmax_inflight_messages 1000\nlog_dest none\n"
            f"persistence true\npersistence_location {folder}/\n{extra}\n"
        )

    def start(self):
        self.process = subprocess.Popen([program("mosquitto"), "-c", self.config], stderr=subprocess.DEVNULL)
        wait_until(lambda: listening(self.port), 30, "Mosquitto")
        return self


class Gateway(Process):
    def __init__(self, broker_url, data_dir, *arguments, env=None, wait=True, fresh=False):
        self.data_dir = Path(data_dir)
        self.url = f"http://127.0.0.1:{free_port()}"
        self.log = self.data_dir.with_suffix(".log")
        self._arguments = ["run", "--broker", broker_url, "--data-dir", str(data_dir)]
        self._arguments += ["--http", self.url.removeprefix("http://"), *map(str, arguments)]
        self._env = os.environ | (env or {})
        self._wait, self._fresh = wait, fresh

    def start(self):
        with self.log.open("a") as log:
            self.process = self._new_process(log)
        if self._wait:
            wait_until(self.ready, what="the gateway")
        return self

    def _new_process(self, log, **options):
        return _launch(self._arguments, self._fresh, env=self._env, stderr=log, **options)

    def ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.get("/readyz")[0] == 200

    def get(self, path):
        """The status and the text; status 0 if nothing answers."""
        try:
            with urllib.request.urlopen(self.url + path, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metric(self, name, **labels):
        """The sum of the samples with this name and these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def query(self, sql, *parameters):
        with closing(sqlite3.connect(f"file:{self.data_dir}/hemogate.db?mode=ro", uri=True)) as db:
            return db.execute(sql, parameters).fetchall()
