import json

import pytest

from hemogate.gateway.analyzers.profile import Profiles
from hemogate.gateway.analyzers.received import Received
from hemogate.gateway.analyzers.reprocessing import Reprocessor
from hemogate.gateway.analyzers.settings import AnalyzerSettings
from hemogate.gateway.analyzers.translation import Translator
from hemogate.gateway.intake import suspects
from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.store.rejections import rejected_inputs, resubmit
from hemogate.pipelines.cbc.pipeline import CbcPipeline
from hemogate.simulators.events import Event
from tests.faults.gateways import NO_REFITS, command, listed
from tests.support.processes import Gateway, wait_until
from tests.support.site import START, Site, cbc

ORU = b"MSH|^~\\&|X||||20270102080000||ORU^R01|1|P|2.5\rOBR|1||S1||||20270102080000\rOBX|1|NM|HGB||4.6|g/dL|||||F\r"


@pytest.mark.parametrize("mended", [True, False])
def test_a_count_that_a_pipeline_failed_on_is_answered_or_stays_listed(monkeypatch, mended):
    site = Site()
    monkeypatch.setattr(CbcPipeline, "process", lambda *_: 1 / 0)
    (delivery,) = Translator(Profiles(None), None, "xn").translate(Received(ORU), 0).deliveries
    site.engine.commit([site.reader.read(delivery)], 0)
    if mended:
        monkeypatch.undo()
    rejected = next(rejected_inputs(site.db))
    samples, problem = Reprocessor(AnalyzerSettings(), None).read(site.db, rejected)
    resubmit(site.db, rejected, samples, complete=problem is None)
    ((payload,),) = site.db.execute("SELECT payload FROM resubmissions WHERE payload IS NOT NULL")
    (result,) = site.commit([Event("cbc", "xn", payload)])
    assert result.get("critical", False) == mended
    assert all(each.reprocessed for each in rejected_inputs(site.db)) == mended


def test_a_message_that_was_set_aside_waits_for_the_gateway_and_its_settings(tmp_path):
    """The command may have been given no settings, and the defaults would release this count."""
    site = Site(folder := tmp_path / "data")
    for kind, message in {"cbc": cbc(), "chemistry": cbc({"tsh": 2}, sample_id="S2")}.items():
        delivery = Delivery(kind, "xn", json.dumps(message).encode(), START.timestamp())
        site.engine.commit([site.reader.read(suspects.set_aside(delivery))], START.timestamp())
    site.db.close()
    command(folder, "rejected", "reprocess", *(each["id"] for each in listed(folder)))
    with Gateway("none", folder, env=NO_REFITS | {"HEMOGATE_SITE__AUTOMATIC_RELEASE": "false"}) as gateway:
        wait_until(lambda: len(gateway.query("SELECT 1 FROM specimens")) == 2)
        assert gateway.query("SELECT kind, status FROM specimens ORDER BY kind") == [
            ("cbc", "review"),
            ("chemistry", "final"),
        ]
    assert listed(folder) == []
