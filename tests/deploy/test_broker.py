"""The shipped Mosquitto configuration, with the gateway and the simulators as the compose file runs them."""

import json
import socket
import ssl
import stat
import urllib.request

import pytest
import trustme

from hemogate.gateway.mqtt.settings import BrokerSettings
from hemogate.gateway.settings import load_settings
from tests.deploy.shipped import ShippedMosquitto, provision
from tests.faults.gateways import NO_REFITS, stored
from tests.support.processes import Gateway, hemogate, wait_until
from tests.support.site import cbc


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    provision(folder, "init", "broker.example.org")
    for name in ("xn-1", "xn-2", "lis"):
        provision(folder, "account", name)
    provision(folder, "account", "gateway", "--certificate")
    return folder


@pytest.fixture
def broker(site, tmp_path):
    with ShippedMosquitto(tmp_path / "broker", site) as running:
        yield running


def as_composed(broker, data_dir, name="gateway"):
    arguments, env = broker.service(name)
    return Gateway(broker.url, data_dir, *arguments[1:], env=env | NO_REFITS)


def count(sample_id):
    return json.dumps(cbc(sample_id=sample_id))


def verdict(broker, name, topic):
    """On a connection of its own, since Mosquitto may close it after a refusal."""
    with broker.account(name) as client:
        return client.send(f"hemogate/main/{topic}", count("forged"))


def test_a_device_can_only_publish_as_itself_and_reads_nothing(broker, tmp_path):
    with as_composed(broker, tmp_path / "data") as gateway:
        for topic in ("in/cbc/xn-2", "in/cbc/xn-1/more", "out/flags/xn-1", "status"):
            assert verdict(broker, "xn-1", topic) == "Not authorized"
        assert verdict(broker, "lis", "out/flags/xn-1") == "Not authorized"
        with (
            broker.account("lis", "#") as lis,
            # With the gateway's client id and a clean start, it would wipe the gateway's queue.
            broker.account("xn-1", "#", client_id="hemogate-main") as device,
            broker.account("xn-2") as other,
        ):
            assert other.send("hemogate/main/in/cbc/xn-2", count("B")) == "Success"
            assert device.send("hemogate/main/in/cbc/xn-1", count("A")) == "Success"
            wait_until(lambda: len(lis.received) == 3)
            topics = [message.topic.removeprefix("hemogate/main/") for message in lis.received]
            assert topics == ["status", "out/flags/xn-2", "out/flags/xn-1"]
            # A round trip, so that anything sent to the device would have arrived.
            device.send("hemogate/main/in/cbc/xn-1", count("A"))
        assert (device.received, stored(gateway)) == ([], 2)
        assert gateway.metric("hemogate_broker_connections_total") == 1
        wait_until(lambda: "\nhemogate_broker_dropped_messages_total" in gateway.get("/metrics")[1])
    for name, password in ((None, None), ("xn-1", "wrong")):
        with broker.account(name, password=password) as stranger:
            assert stranger.verdict == "Not authorized"


def test_the_reader_of_results_gets_the_apis_actions_and_the_reports_and_no_device_can_forge_them(
    broker, tmp_path
):
    arguments, env = broker.service("gateway")
    env |= NO_REFITS | {"HEMOGATE_HTTP__CONSOLE": "true"}
    with (
        Gateway(broker.url, tmp_path / "data", *arguments[1:], env=env) as gateway,
        broker.account("lis", "hemogate/main/out/#") as lis,
        broker.account("xn-1") as device,
    ):
        device.send("hemogate/main/in/cbc/xn-1", count("A"))
        tube = json.loads(wait_until(lambda: lis.received)[0].payload)["specimen_id"]
        action = {"action": "cancel", "revision": 1, "author": "Ana", "reason": "Clotted"}
        request = urllib.request.Request(
            f"{gateway.url}/api/specimens/{tube}/actions",
            json.dumps(action).encode(),
            {"Content-Type": "application/json"},
        )
        urllib.request.urlopen(request, timeout=60).close()
        wait_until(lambda: len(lis.received) == 3)
        topics = [message.topic.removeprefix("hemogate/main/") for message in lis.received]
        assert topics == ["out/flags/xn-1", "out/action/api", "out/report/xn-1"]
    for topic in topics:
        assert verdict(broker, "xn-1", topic) == "Not authorized"


def test_more_than_mosquittos_default_queue_waits_through_a_restart_and_simulators_keep_to_their_site(
    broker, tmp_path
):
    with as_composed(broker, tmp_path / "simulated", "gateway-simulated") as gateway:
        gateway.stop()
        arguments, env = broker.service("simulator-cbc")
        arguments.remove("--history")
        hemogate(*arguments, "--count", 1500, "--rate", 0, env=env)
        broker.stop()
        broker.start()
        hemogate(*arguments, "--count", 100, "--rate", 0, "--seed", 1, env=env)
        gateway.start()
        wait_until(lambda: stored(gateway) == 1600, 60)
    with broker.account(
        "simulator-cbc", password=(broker.site / "simulated.password").read_text().strip()
    ) as client:
        assert client.send("hemogate/main/in/cbc/simulator-cbc", count("A")) == "Not authorized"


def test_each_failure_to_connect_names_its_cause_and_no_secret(broker, site, tmp_path):
    stranger = trustme.CA()
    stranger.cert_pem.write_to_path(tmp_path / "other-ca.crt")
    stranger.issue_cert("gateway", common_name="gateway").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "other.pem"
    )
    password = (site / "gateway.password").read_text().strip()
    by_password = {"url": broker.url, "username": "gateway", "password": password, "ca_file": site / "ca.crt"}
    by_certificate = {"url": f"mqtts://127.0.0.1:{broker.certificate_port}", "ca_file": site / "ca.crt"}
    cases = [
        (by_password | {"password": "wrong-secret"}, "check the user name and password"),
        (by_password | {"password": "wrong-secret", "protocol": "3.1.1"}, "check the user name and password"),
        (by_password | {"ca_file": tmp_path / "other-ca.crt"}, "its certificate is not trusted"),
        (by_password | {"ca_file": None}, "its certificate is not trusted"),
        (by_password | {"url": f"mqtt://127.0.0.1:{broker.port}", "ca_file": None}, "mqtts://"),
        (by_password | {"username": "xn-1", "password": (site / "xn-1.password").read_text().strip()}, "ACL"),
        (by_certificate, "client certificate"),
        (by_certificate | {"cert_file": tmp_path / "other.pem"}, "client certificate"),
        (by_certificate | {"cert_file": site / "gateway.crt", "key_file": site / "gateway.key"}, "ok\n"),
    ]
    for number, (settings, cause) in enumerate(cases):
        env = {f"HEMOGATE_BROKER__{key.upper()}": str(value) for key, value in settings.items() if value}
        with Gateway(settings["url"], tmp_path / f"data-{number}", env=env, wait=False) as gateway:
            said = wait_until(lambda: (text := gateway.get("/readyz")[1]) != "not connected yet\n" and text)
            assert cause in said
            assert said == "ok\n" or said.strip() in gateway.log.read_text()
            assert settings.get("password", password) not in gateway.log.read_text()


def test_a_broker_is_trusted_only_under_the_names_in_its_certificate(broker, site):
    context = BrokerSettings(url=broker.url, ca_file=site / "ca.crt").tls_context()

    def handshake(name):
        with socket.create_connection(("127.0.0.1", broker.port)) as plain:
            context.wrap_socket(plain, server_hostname=name).close()

    handshake("broker.example.org")
    with pytest.raises(ssl.SSLCertVerificationError, match="Hostname mismatch"):
        handshake("other.example.org")


def test_secrets_are_random_private_and_never_printed(site, tmp_path):
    passwords = {file.name: file.read_text().strip() for file in site.glob("*.password")}
    assert len(set(passwords.values())) == len(passwords) == 6
    assert [stat.S_IMODE(path.stat().st_mode) for path in (site, site / "ca.key")] == [0o700, 0o600]
    said = provision(site, "init", "broker.example.org")
    assert passwords == {file.name: file.read_text().strip() for file in site.glob("*.password")}
    env = {"HEMOGATE_BROKER__PASSWORD": passwords["gateway.password"]}
    env["HEMOGATE_BROKER__FALLBACK_URLS"] = json.dumps([f"mqtts://a:{passwords['lis.password']}@localhost"])
    said += hemogate("check-config", "--config", site / "hemogate.toml", env=env).stdout
    assert not any(password in said for password in passwords.values())
    assert "reserved" in provision(site, "account", "ca", "--certificate", status=1)


@pytest.mark.parametrize("saved", [b"s3cret", b"s3cret\n", b"\xef\xbb\xbfs3cret\r\n\r\n", b"s3cret \n"])
def test_a_password_file_may_be_saved_by_any_editor(tmp_path, saved):
    (tmp_path / "password").write_bytes(saved)
    assert BrokerSettings(username="a", password_file=tmp_path / "password").address().password == "s3cret"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": "mqtt://localhost", "ca_file": "ca.crt"}, "not encrypted"),
        ({"fallback_urls": ["mqtt://localhost"]}, "all be mqtts"),
        ({"password": "s3cret"}, "needs `username`"),
        ({"username": "a", "password_file": "absent"}, "password_file absent: No such file"),
        ({"username": "a", "password_file": "broker.passwords"}, "on one line"),
        ({"ca_file": "gateway.password"}, "no PEM certificate"),
        ({"cert_file": "gateway.crt", "key_file": "broker.key"}, "its unencrypted key"),
    ],
)
def test_unusable_credentials_are_refused_at_the_start(site, monkeypatch, settings, cause):
    monkeypatch.chdir(site)
    with pytest.raises(ValueError, match=cause):
        broker = load_settings(broker={"url": "mqtts://localhost"} | settings).broker
        broker.addresses(), broker.tls_context()
