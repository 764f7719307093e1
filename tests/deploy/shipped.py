"""The files of `deploy/` on the real programs. Only the containers' paths, hosts and ports are changed."""

import getpass
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from queue import Queue

import paho.mqtt.client as paho
import yaml

from tests.support.processes import Mosquitto, free_port

DEPLOY = Path(__file__).parents[2] / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())


def provision(site, *arguments, status=0):
    done = subprocess.run(
        [sys.executable, DEPLOY / "provision.py", "--site", site, *arguments], capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


class ShippedMosquitto(Mosquitto):
    def __init__(self, folder, site):
        super().__init__(folder)
        self.site, self.certificate_port = site, free_port()
        self.url = f"mqtts://127.0.0.1:{self.port}"
        text = self.localised((DEPLOY / "mosquitto/mosquitto.conf").read_text())
        self.config.write_text(f"user {getpass.getuser()}\n{text}")

    def localised(self, text):
        for shipped, local in {
            "/run/secrets": self.site,
            "/mosquitto/data": self.config.parent,
            "/mosquitto/config": DEPLOY / "mosquitto",
            "listener 8883": f"listener {self.port} 127.0.0.1",
            "listener 8884": f"listener {self.certificate_port} 127.0.0.1",
            "mosquitto:8883": f"127.0.0.1:{self.port}",
            "0.0.0.0:9464": "127.0.0.1:0",
            "${CONSOLE:-false}": "false",
        }.items():
            text = text.replace(shipped, str(local))
        return text

    def service(self, name):
        """The arguments and the environment of one of the compose file's services."""
        service = COMPOSE["services"][name]
        arguments = [self.localised(word) for word in service.get("command", ["run"])]
        return arguments, {key: self.localised(value) for key, value in service["environment"].items()}

    @contextmanager
    def account(self, name, subscribe=None, client_id="", password=None):
        """A paho client. Its `received` holds messages, and `send` returns the broker's verdict."""
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id, protocol=paho.MQTTv5)
        verdicts, client.received = Queue(), []
        client.on_connect = client.on_publish = client.on_subscribe = lambda *given: verdicts.put(given[3])
        client.on_message = lambda _, __, message: client.received.append(message)

        def send(topic, payload):
            client.publish(topic, payload, qos=1)
            return verdicts.get(timeout=60)

        client.send = send
        client.tls_set(self.site / "ca.crt")
        if name:
            client.username_pw_set(name, password or (self.site / f"{name}.password").read_text().strip())
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        try:
            client.verdict = verdicts.get(timeout=60)
            if subscribe:
                client.subscribe(subscribe, qos=1)
                verdicts.get(timeout=60)
            yield client
        finally:
            client.disconnect()
            client.loop_stop()
