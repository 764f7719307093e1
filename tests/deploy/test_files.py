"""What can be checked of the compose file and the unit without a Docker engine or a running systemd."""

import re
import shutil
import subprocess

import pytest

from tests.deploy.shipped import COMPOSE, DEPLOY, provision
from tests.support.processes import HEMOGATE


def test_every_mount_and_secret_of_the_compose_file_exists_and_only_the_broker_faces_the_network(tmp_path):
    provision(tmp_path / "site", "init", "localhost")
    for secret in COMPOSE["secrets"].values():
        assert (tmp_path / secret["file"]).stat().st_mode & 0o004
    for name, service in COMPOSE["services"].items():
        settings = (DEPLOY / "mosquitto/mosquitto.conf").read_text() if name == "mosquitto" else str(service)
        assert set(re.findall(r"/run/secrets/([\w.]+)", settings)) == set(service.get("secrets", ()))
        for source in (volume.partition(":")[0] for volume in service.get("volumes", ())):
            assert source in COMPOSE["volumes"] or (DEPLOY / source).is_dir()
        assert name == "mosquitto" or all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_compose_accepts_the_file():
    command = [
        "docker-compose",
        "-f",
        DEPLOY / "compose.yaml",
        "--profile",
        "simulators",
        "config",
        "--services",
    ]
    assert set(subprocess.check_output(command, text=True).split()) == COMPOSE["services"].keys()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path):
    unit = tmp_path / "hemogate.service"
    unit.write_text(
        (DEPLOY / "systemd" / unit.name).read_text().replace("/opt/hemogate/bin/hemogate", HEMOGATE)
    )
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verified.returncode == 0 and unit.name not in verified.stderr, verified.stderr
    # Exposure, out of 100.
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=20", unit], check=True)
