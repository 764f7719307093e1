"""What counts as hemogate's own fault does not depend on the words of a rejection."""

import json

from hemogate.gateway.analyzers.profile import Profiles
from hemogate.gateway.analyzers.received import Received
from hemogate.gateway.analyzers.translation import Translator
from hemogate.gateway.intake import reader
from hemogate.gateway.intake.entries import Delivery
from tests.support.site import Site, cbc
from tests.support.wire import block, oru


def is_fault(delivery):
    site = Site()
    (entry,) = site.engine.commit([site.reader.read(delivery)], 0).entries
    assert entry.outcome == "rejected"
    return entry.is_fault


def fail(*arguments):
    raise ZeroDivisionError


def test_a_senders_mistake_is_no_fault_whatever_its_reason_begins_with():
    assert not is_fault(Delivery("cbc", "xn", b"?", 0, problem="hemogate takes no such message"))


def test_a_failure_to_read_json_is_a_fault(monkeypatch):
    monkeypatch.setattr(reader, "parse", fail)
    assert is_fault(Delivery("cbc", "xn", json.dumps(cbc()).encode(), 0))


def test_a_failure_to_translate_is_a_fault_and_an_unreadable_message_is_none(monkeypatch):
    translator = Translator(Profiles(), None, "xn")
    assert not is_fault(*translator.translate(Received(b"?"), 0).deliveries)
    monkeypatch.setattr(translator, "_deliveries", fail)
    assert is_fault(*translator.translate(Received(block(oru("S1"))[1:-2]), 0).deliveries)
