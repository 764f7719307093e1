import json
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from hemogate.gateway.store.database import open_store
from hemogate.simulators.events import Scenario
from hemogate.simulators.spectrum import Session
from tests.support.client import Client
from tests.support.console import add_calibration, add_model, answer_to_count, visitor
from tests.support.processes import Gateway, Mosquitto, wait_until
from tests.support.site import cbc

expect.set_options(timeout=30_000)

REPORT = "<h1>Held-out results</h1><script>document.title = 'ran'</script>"


class Bench:
    """A gateway with a calibration and a proposed model, an MQTT client and a visitor of the console."""

    def __init__(self, gateway, client, web):
        self.gateway, self.client, self.web, self.url = gateway, client, web, gateway.url

    def count(self, values, device="xn-1", **fields):
        """Send a blood count. Returns its result, and the address of its page."""
        fields = {
            "sample_id": f"S{uuid.uuid4().hex[:9]}",
            "measured_at": datetime.now(UTC).isoformat(),
        } | fields
        result = answer_to_count(self.client, cbc(values, **fields), device)
        return result, f"/worklist?item={result['specimen_id']}"

    def tube(self, page):
        """The tube of a page's address, from the API."""
        return self.web.get(f"/api/specimens/{page.rpartition('=')[2]}").json()

    def post(self, page, do, **fields):
        """Send a form, as from the page as it is now."""
        form = {"revision": self.tube(page)["revision"], "do": do, "author": "Ana"}
        return self.web.post(page, data=form | fields)

    def treatment(self, line, ends_seconds_ago=0):
        """Send ten minutes of a treatment as real data. Returns the last frame's result, and the page's address."""
        start = datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=900 + ends_seconds_ago)
        session = Session(Scenario(start), line, 0)
        for event in list(session.events(range(300, 901, 10), drawn_at=()))[:-1]:
            self.client.send(
                event.kind, sent := json.loads(event.payload) | {"simulated": False}, event.device
            )
        latest = self.published("hct", treatment_id=session.treatment_id, measured_at=sent["measured_at"])
        return latest, f"/treatment?id={session.treatment_id}"

    def published(self, kind, **fields):
        return wait_until(
            lambda: next((each for each in self.client.results(kind) if fields.items() <= each.items()), None)
        )


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    with closing(open_store(folder / "data")) as db:
        add_calibration(db)
        add_model(db, proposed=True, report=REPORT)
    env = {
        "HEMOGATE_REFIT__ENABLED": "false",
        "HEMOGATE_SITE__TIMEZONE": "Europe/Berlin",
        "HEMOGATE_DRIFT__BASELINE_RESULTS": "300",
        "HEMOGATE_SMEAR__AUDIT_RATE": "0",
    }
    with (
        Mosquitto(folder / "broker") as broker,
        Gateway(broker.url, folder / "data", env=env) as gateway,
        Client(broker.port) as client,
        visitor(gateway.url) as web,
    ):
        yield Bench(gateway, client, web)


@pytest.fixture
def page(browser, bench):
    """Fails its test if a script throws, or if anything is asked of another server."""
    with browser.new_context(base_url=bench.url) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(bench.url) or faults.append(request.url))
        yield page
        assert faults == []
