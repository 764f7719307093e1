"""Rejected analyzer messages, read again under mended profiles.

The command line only queues the new readings. The gateway, which alone runs the pipelines on its store,
takes them as it takes any input, so a reading that is queued twice still counts once.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from hemogate.gateway.analyzers.translation import KIND
from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.store.database import transaction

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
                  raw IS NOT NULL, id IN (SELECT input_id FROM resubmissions), inputs.seq
           FROM inputs JOIN results ON results.input = inputs.seq
           WHERE outcome = 'rejected' ORDER BY inputs.seq"""
    )
    return (Rejected(*row[:5], bool(row[5]), bool(row[6]), row[7]) for row in rows)


def bytes_of(db: sqlite3.Connection, rejected: Rejected) -> bytes:
    row = db.execute("SELECT coalesce(raw, payload) FROM inputs WHERE seq = ?", (rejected.seq,)).fetchone()
    return b"" if row is None else bytes(row[0])


def queue(db: sqlite3.Connection, rejected: Rejected, deliveries: list[Delivery]) -> None:
    with transaction(db):
        db.executemany(
            "INSERT INTO resubmissions (input_id, device, payload, raw) VALUES (?, ?, ?, ?)",
            [(rejected.id, rejected.device, delivery.payload, delivery.raw) for delivery in deliveries],
        )


async def take_resubmissions(intake: Intake, reader_db: sqlite3.Connection) -> None:
    """Feed the queued readings to the intake, for as long as the gateway runs."""
    waiting = (
        "SELECT seq, device, payload, raw FROM resubmissions WHERE payload IS NOT NULL ORDER BY seq LIMIT ?"
    )

    def clear(rows: list[tuple[int, str, bytes, bytes]]) -> None:
        with transaction(db := intake.engine.db):
            db.executemany(
                "UPDATE resubmissions SET payload = NULL, raw = NULL WHERE seq = ?", [row[:1] for row in rows]
            )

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
