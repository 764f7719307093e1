"""Rejected analyzer messages, read again under corrected profiles.

The command line only queues the new readings. The gateway, which alone runs the pipelines on its store,
takes them as it takes any input, so a reading that is queued twice still counts once.
"""

import asyncio
import logging
import sqlite3
import time
from datetime import UTC
from functools import partial

from hemogate.gateway.analyzers.profile import Profiles
from hemogate.gateway.analyzers.received import DAMAGE, Received
from hemogate.gateway.analyzers.settings import AnalyzerSettings
from hemogate.gateway.analyzers.translation import KIND, Translator
from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.intake.reader import Reader
from hemogate.gateway.store.rejections import Rejected, bytes_of, clear_resubmissions, resubmissions
from hemogate.pipelines.cbc.messages import Cbc

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_BATCH = 50


class Reprocessor:
    """Reads by the named profile, else by the one in the device's URL, else by the header's."""

    def __init__(self, settings: AnalyzerSettings, profile: str | None) -> None:
        self._profiles = Profiles(settings.profile_dir)
        self._profile = profile and self._profiles.named(profile).name
        self._profile_of = {endpoint.device: endpoint.profile for endpoint in settings.endpoints}
        self._reader = Reader([Cbc], UTC)

    def read(
        self, db: sqlite3.Connection, rejected: Rejected
    ) -> tuple[list[tuple[bytes, bytes | None]], str | None]:
        """The samples that can now be read, and why the message, or a part of it, still cannot."""
        if not rejected.from_analyzer:
            return [], "it did not come from an ASTM or HL7 link, so no profile applies"
        # What is left of a broken HL7 message would read as a whole one.
        if rejected.reason in DAMAGE:
            return [], f"{rejected.reason}; send it again from the analyzer"
        profile = self._profile or self._profile_of.get(rejected.device)
        translator = Translator(self._profiles, profile, rejected.device)
        deliveries = translator.translate(Received(bytes_of(db, rejected)), time.time()).deliveries
        if any(delivery.kind != KIND for delivery in deliveries):
            return [], "an order or a patient's update may be out of date by now; send it again from the LIS"
        reasons = [self._reader.read(delivery).reason for delivery in deliveries]
        problem = next(filter(None, reasons), None) if deliveries else "it holds no results"
        samples = [
            (delivery.payload, delivery.raw)
            for delivery, reason in zip(deliveries, reasons, strict=True)
            if reason is None
        ]
        return samples, problem


async def take_resubmissions(intake: Intake, reader_db: sqlite3.Connection) -> None:
    """Feed the queued readings to the intake, for as long as the gateway runs."""
    while True:
        try:
            while rows := resubmissions(reader_db, _BATCH):
                deliveries = [
                    Delivery(each.kind, each.device, each.payload, time.time(), each.raw) for each in rows
                ]
                await asyncio.gather(*map(intake.store, deliveries))
                await intake.call(partial(clear_resubmissions, intake.engine.db, rows))
        except sqlite3.Error as error:
            log.error("Reprocessed messages wait, since the store fails: %s", error)
        await asyncio.sleep(_POLL_SECONDS)
