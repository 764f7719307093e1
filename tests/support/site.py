"""The gateway's engine in the test's own process, and inputs to give it."""

import json
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice

from hemogate.gateway.intake.engine import Engine
from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.intake.models import learner_for
from hemogate.gateway.intake.reader import Reader
from hemogate.gateway.refits import job, ledger
from hemogate.gateway.refits.settings import RefitSettings
from hemogate.gateway.store import disputes, registry
from hemogate.gateway.store.database import connect, open_scratch, open_store, settle_simulated
from hemogate.pipelines.catalogue import build_pipelines
from hemogate.pipelines.settings import PipelineSettings
from hemogate.simulators.catalogue import find_simulator
from hemogate.simulators.events import Event, Scenario
from tests.support.run_folder import once_a_run

START = datetime(2027, 1, 2, 8, tzinfo=UTC)
NORMAL = {"wbc": 6.1, "rbc": 4.7, "hgb": 14.1, "hct": 42.3, "mcv": 90, "mch": 30, "mchc": 33.3, "plt": 250}
_DEFAULTS = PipelineSettings()


def cbc(values=NORMAL, **fields):
    return {
        "sample_id": "S1",
        "measured_at": START.isoformat(),
        "age_years": 54,
        "sex": "F",
        "values": values,
    } | fields


def traffic(kind, count, **scenario):
    return list(islice(find_simulator(kind).traffic(Scenario(START, **scenario)), count))


def history(kind, **scenario):
    return list(find_simulator(kind).history(Scenario(START, **scenario)))


@once_a_run
def _store_after(history_of):
    """Making a store's tables takes longer than most tests do, and learning a history takes seconds."""
    if not history_of:
        return open_scratch().serialize()
    site = Site()
    site.commit(history(history_of))
    return site.db.serialize()


def copy_store(serialized, db):
    with closing(connect(":memory:")) as original:
        original.deserialize(serialized)
        original.backup(db)


class Site:
    """Keyword arguments are sections of the settings. With no folder, the store is a scratch one.

    With `history_of`, a new store has taken that simulator's history under the default settings.
    """

    def __init__(self, data_dir=None, pipelines=None, history_of="", **sections):
        self.db = open_store(data_dir) if data_dir else connect("")
        if history_of or not data_dir:
            copy_store(_store_after(history_of), self.db)
        settings = PipelineSettings(**sections) if sections else _DEFAULTS
        self.engine = Engine(self.db, pipelines or build_pipelines(settings), UTC)
        self.reader = Reader(self.engine.kinds, UTC)

    def commit(self, events, from_operator=False):
        """One batch, each event received when it was due. Returns the results as they are published."""
        deliveries = [
            Delivery(*event[:3], START.timestamp() + event.offset_seconds, from_operator=from_operator)
            for event in events
        ]
        entries = list(map(self.reader.read, deliveries))
        # As a user would declare a trial's folder.
        if entries and entries[0].input and entries[0].input.message.simulated:
            settle_simulated(self.db, True)
        committed = self.engine.commit(entries, START.timestamp())
        return [json.loads(result.payload) for result in committed.results]

    def send(self, kind, payload, device="dev", offset_seconds=0, from_operator=False):
        """One input. Returns its first result, or None."""
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        return next(iter(self.commit([Event(kind, device, data, offset_seconds)], from_operator)), None)

    def tick(self, offset_seconds):
        return [
            json.loads(out.payload) for out in self.engine.tick(START.timestamp() + offset_seconds).results
        ]

    def refit(self, name, seed=0, offset_seconds=0):
        """Returns the outcome and its detail."""
        fit = job.refit(self.db, learner_for(self.engine.pipelines, name), name, seed)
        return ledger.finish(self.engine, name, fit, START.timestamp() + offset_seconds)

    def refit_due(self):
        due = ledger.due(self.engine, RefitSettings(), START.timestamp())
        return {each.name: self.refit(each.name) for each in due}

    def decide(self, name, decision, offset_seconds):
        """A person says that the model's disputed labels are wrong or right."""
        (number,) = (each.number for each in disputes.still_open(self.db) if each.model == name)
        body = {"model": name, "dispute": number, "author": "Noor", "decided_at": START.isoformat()}
        return self.send(f"labels-{decision}", body, "console", offset_seconds, from_operator=True)

    def promote(self, name, version):
        registry.promote(self.db, name, version, "a test", START.timestamp())
        self.engine.models.reload()

    def state(self):
        return self.db.execute("SELECT space, key, value FROM state ORDER BY space, key").fetchall()
