"""The changes that the command line can ask for. Each runs in the process that holds the store."""

import asyncio
import sqlite3
import time
from typing import Any, NamedTuple

from msgspec import Struct

from hemogate.gateway.analyzers import unfinished
from hemogate.gateway.analyzers.listeners import Listeners
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.store import erasure, mentions, refusals, registry, rejections, traces
from hemogate.gateway.store.database import file_of, settle_simulated
from hemogate.gateway.web.store_client import StoreClient
from hemogate.pipelines.messages import Sample, UnusableInput

# The device under which the command line's actions are stored and published.
DEVICE = "cli"
_LOG_WAIT_SECONDS = 60


class StoreWriter(NamedTuple):
    """What a change needs of the process that writes the store."""

    intake: Intake
    client: StoreClient
    # Only a running gateway has them.
    listeners: Listeners | None = None


class Act(Struct, tag=True):
    """A person's action, as the console and the API submit it. Gives the id of its input."""

    kind: str
    message: dict[str, Any]

    async def run(self, store_writer: StoreWriter) -> str:
        return (await store_writer.client.submit(self.kind, self.message)).id


class Register(Struct, tag=True):
    """Add a fitted model as a candidate. Gives its version."""

    model: registry.Packed
    simulated: bool

    async def run(self, store_writer: StoreWriter) -> int:
        def register(db: sqlite3.Connection) -> int:
            if settle_simulated(db, False) != self.simulated:
                raise UnusableInput(
                    "not registered: the folder would mix simulated and real data"
                    + "; for a trial, give a new folder and --simulated" * self.simulated
                )
            return registry.add_packed(db, self.model, time.time())

        return await store_writer.intake.write(register)


class Resubmit(Struct, tag=True):
    rejected: rejections.Rejected
    samples: list[tuple[bytes, bytes | None]]
    complete: bool

    async def run(self, store_writer: StoreWriter) -> None:
        await store_writer.intake.write(
            lambda db: rejections.resubmit(db, self.rejected, self.samples, self.complete)
        )


class Retry(Struct, tag=True):
    """Give new tries to a message that was set aside for stopping the gateway.

    One that came over MQTT is queued for the gateway. Gives whether it was queued, which a photograph cannot be.
    """

    rejected: rejections.Rejected

    async def run(self, store_writer: StoreWriter) -> bool:
        intake, db, item = store_writer.intake, store_writer.intake.engine.db, self.rejected

        def clear_failures() -> bytes:
            if key := bytes.fromhex(rejections.ref_of(db, item)):
                intake.suspects.forget_crashes([key])
                intake.suspects.save()
            return rejections.bytes_of(db, item)

        if not (payload := await intake.call(clear_failures)) or item.from_analyzer:
            return False
        await Resubmit(item, [(payload, None)], complete=True).run(store_writer)
        return True


class Resend(Struct, tag=True):
    refused: list[refusals.Refusal]

    async def run(self, store_writer: StoreWriter) -> None:
        await store_writer.intake.write(lambda db: refusals.ask_to_resend(db, self.refused))


class Dismiss(Struct, tag=True):
    refused: refusals.Refusal
    author: str

    async def run(self, store_writer: StoreWriter) -> None:
        await store_writer.intake.write(
            lambda db: refusals.dismiss(db, self.refused, self.author, time.time())
        )


class Erase(Struct, tag=True):
    """Gives the counts of what was erased."""

    patient: str
    authority: str | None
    author: str

    async def run(self, store_writer: StoreWriter) -> dict[str, int]:
        intake, db = store_writer.intake, store_writer.intake.engine.db
        kinds = [kind.kind for kind in intake.engine.kinds if issubclass(kind, Sample)]
        # A message that an analyzer has not finished goes into the store first, and is erased there.
        known = await intake.pause_for(
            "an erasure", lambda: traces.find(db, self.patient, kinds, self.authority)
        )
        names_patient = mentions.mention_of(self.patient, [self.patient, *known.refs]).search
        if store_writer.listeners:
            await store_writer.listeners.break_off(names_patient)
        else:
            await unfinished.list_left_over(file_of(db).parent / unfinished.FOLDER, intake)
        found = await intake.pause_for(
            "an erasure",
            lambda: erasure.erase(db, self.patient, kinds, self.author, time.time(), self.authority),
        )
        if store_writer.listeners:
            store_writer.listeners.forget_parts(names_patient)
        # The stream goes on between the tries.
        deadline = time.monotonic() + _LOG_WAIT_SECONDS
        while not await intake.pause_for("an erasure", lambda: erasure.empty_log(db)):
            if time.monotonic() > deadline:
                raise erasure.unfinished("a reader, such as a backup, holds the log")
            await asyncio.sleep(0.5)
        return found.summary()


Change = Act | Register | Resubmit | Retry | Resend | Dismiss | Erase
