import uuid
from contextlib import closing
from datetime import UTC, datetime

import pytest

from hemogate.gateway.store.database import open_store
from tests.support.client import Client
from tests.support.console import add_model, visitor
from tests.support.processes import Gateway, Mosquitto, wait_until
from tests.support.site import cbc

REPORT = "<h1>Held-out results</h1><script>document.title = 'ran'</script>"


class Bench:
    """A running gateway with a proposed model, a device's MQTT client and a visitor of the console."""

    def __init__(self, gateway, client, web):
        self.gateway, self.client, self.web, self.url = gateway, client, web, gateway.url

    def count(self, values, device="xn-1", **fields):
        """Send a blood count. Returns its result, and the address of its page."""
        fields = {"sample_id": uuid.uuid4().hex[:8], "measured_at": datetime.now(UTC).isoformat()} | fields
        self.client.send("cbc", cbc(values, **fields), device)
        result = self.published("flags", sample_id=fields["sample_id"])
        query = "SELECT seq FROM inputs WHERE id = ?"
        return result, f"/worklist?item={self.gateway.query(query, result['id'])[0][0]}"

    def published(self, kind, **fields):
        return wait_until(
            lambda: next((each for each in self.client.results(kind) if fields.items() <= each.items()), None)
        )


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    with closing(open_store(folder / "data")) as db:
        add_model(db, proposed=True, report=REPORT)
    env = {"HEMOGATE_REFIT__ENABLED": "false", "HEMOGATE_SITE__TIMEZONE": "Europe/Berlin"}
    with (
        Mosquitto(folder / "broker") as broker,
        Gateway(broker.url, folder / "data", env=env) as gateway,
        Client(broker.port) as client,
        visitor(gateway.url) as web,
    ):
        yield Bench(gateway, client, web)
