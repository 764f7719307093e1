"""Taking a change to the store's one writer: the running gateway or, if there is none, this process."""

import asyncio
import sqlite3
import time
from contextlib import closing
from typing import Any

from hemogate.gateway.commands import channel
from hemogate.gateway.commands.changes import DEVICE, Change, StoreWriter
from hemogate.gateway.intake.engine import Engine
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.intake.reader import Reader
from hemogate.gateway.settings import Settings
from hemogate.gateway.store.database import declare_simulated, open_store
from hemogate.gateway.store.locks import InUse
from hemogate.gateway.web.store_client import StoreClient
from hemogate.pipelines.catalogue import build_pipelines
from hemogate.pipelines.messages import UnusableInput

# How long to wait for a gateway that is starting or stopping, or for another command.
PATIENCE_SECONDS = 60.0


def carry_out(change: Change, settings: Settings, *, create: bool = False) -> Any:
    """Return what the change gives once it is on disk, or raise `UnusableInput`."""
    folder, deadline = settings.store.data_dir, time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            db = open_store(folder, settings.for_upgrade(), create=create, exclusive=True, briefly=True)
        except InUse:
            if connection := channel.call(folder):
                with connection:
                    return channel.ask(connection, change)
            time.sleep(0.1)
        else:
            with closing(db):
                if create and settings.store.simulated:
                    declare_simulated(db)
                return asyncio.run(_run_here(change, db, settings))
    raise UnusableInput(
        f"nothing was changed: {folder} is in use by another command, or by a gateway that does not answer. "
        "Run this on the gateway's machine or in its container, or stop the gateway"
    )


async def _run_here(change: Change, db: sqlite3.Connection, settings: Settings) -> Any:
    # A command may have been given none of the site's settings, so it releases nothing.
    engine = Engine(db, build_pipelines(settings, automatic_release=False), settings.site.timezone)
    with (
        closing(Intake(engine, Reader(engine.kinds, settings.site.timezone))) as intake,
        closing(StoreClient(settings.store.data_dir, intake, DEVICE)) as client,
    ):
        committing = asyncio.create_task(intake.run())
        try:
            return await change.run(StoreWriter(intake, client))
        finally:
            committing.cancel()
