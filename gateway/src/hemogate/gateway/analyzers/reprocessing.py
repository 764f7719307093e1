"""Rejected analyzer messages, read again under mended profiles.

The command line only queues the new readings. The gateway, which alone runs the pipelines on its store,
takes them as it takes any input, so a reading that is queued twice still counts once.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Iterator
from datetime import UTC
from functools import partial
from typing import NamedTuple

from hemogate.gateway.analyzers.profile import Profiles
from hemogate.gateway.analyzers.received import DAMAGE, Received
from hemogate.gateway.analyzers.settings import AnalyzerSettings
from hemogate.gateway.analyzers.translation import KIND, Translator
from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.intake.reader import Reader
from hemogate.gateway.store.database import transaction
from hemogate.pipelines.cbc.messages import Cbc

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_BATCH = 50


class Rejected(NamedTuple):
    id: str
    kind: str
    device: str
    received_at: float
    reason: str
    # Whether it came from an ASTM or HL7 link.
    from_analyzer: bool
    reprocessed: bool
    seq: int


def rejected_inputs(db: sqlite3.Connection) -> Iterator[Rejected]:
    """Oldest first."""
    rows = db.execute(
        """SELECT id, inputs.kind, inputs.device, received_at,
                  json_extract(CAST(results.payload AS TEXT), '$.reason'),
                  raw IS NOT NULL,
                  ref = '' AND id IN (SELECT input_id FROM resubmissions WHERE payload IS NULL), inputs.seq
           FROM inputs JOIN results ON results.input = inputs.seq
           WHERE outcome = 'rejected' ORDER BY inputs.seq"""
    )
    return map(Rejected._make, rows)


def bytes_of(db: sqlite3.Connection, rejected: Rejected) -> bytes:
    row = db.execute("SELECT coalesce(raw, payload) FROM inputs WHERE seq = ?", (rejected.seq,)).fetchone()
    return b"" if row is None else bytes(row[0])


class Reprocessor:
    """Reads by the named profile, else by the one in the device's URL, else by the header's."""

    def __init__(self, settings: AnalyzerSettings, profile: str | None) -> None:
        self._profiles = Profiles(settings.profile_dir)
        self._profile = profile and self._profiles.named(profile).name
        self._profile_of = {endpoint.device: endpoint.profile for endpoint in settings.endpoints}
        self._reader = Reader([Cbc], UTC)

    def queue(self, db: sqlite3.Connection, rejected: Rejected) -> str | None:
        """Queue the samples that can now be read. Returns why the message, or a part of it, still cannot."""
        if not rejected.from_analyzer:
            return "it did not come from an ASTM or HL7 link, so no profile applies"
        # What is left of a broken HL7 message would read as a whole one.
        if rejected.reason in DAMAGE:
            return f"{rejected.reason}; send it again from the analyzer"
        profile = self._profile or self._profile_of.get(rejected.device)
        translator = Translator(self._profiles, profile, rejected.device)
        deliveries = translator.translate(Received(bytes_of(db, rejected)), time.time()).deliveries
        reasons = [self._reader.read(delivery).reason for delivery in deliveries]
        problem = next(filter(None, reasons), None) if deliveries else "it holds no results"
        rows: list[tuple[str, str, bytes | None, bytes | None]] = [
            (rejected.id, rejected.device, delivery.payload, delivery.raw)
            for delivery, reason in zip(deliveries, reasons, strict=True)
            if reason is None
        ]
        if problem is None:
            # A row without a payload stays, to say that the message is dealt with.
            rows.append((rejected.id, rejected.device, None, None))
        with transaction(db):
            # One that a pipeline failed on is filed under its sample, where it would count as the original.
            db.execute("UPDATE OR REPLACE inputs SET ref = '', at = 0 WHERE seq = ?", (rejected.seq,))
            db.executemany(
                "INSERT INTO resubmissions (input_id, device, payload, raw) VALUES (?, ?, ?, ?)", rows
            )
        return problem


async def take_resubmissions(intake: Intake, reader_db: sqlite3.Connection) -> None:
    """Feed the queued readings to the intake, for as long as the gateway runs."""
    waiting = (
        "SELECT seq, device, payload, raw FROM resubmissions WHERE payload IS NOT NULL ORDER BY seq LIMIT ?"
    )

    def clear(rows: list[tuple[int, str, bytes, bytes]]) -> None:
        with transaction(db := intake.engine.db):
            db.executemany("DELETE FROM resubmissions WHERE seq = ?", [row[:1] for row in rows])

    while True:
        try:
            while rows := reader_db.execute(waiting, (_BATCH,)).fetchall():
                deliveries = [
                    Delivery(KIND, device, payload, time.time(), raw) for _, device, payload, raw in rows
                ]
                await asyncio.gather(*map(intake.store, deliveries))
                await intake.call(partial(clear, rows))
        except sqlite3.Error as error:
            log.error("Reprocessed messages wait, since the store fails: %s", error)
        await asyncio.sleep(_POLL_SECONDS)
