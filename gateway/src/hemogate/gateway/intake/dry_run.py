"""What a person's actions would report, worked out by the pipelines on a snapshot. Nothing is stored."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Any

from msgspec import json

from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.intake.reader import Reader
from hemogate.gateway.store.database import is_simulated
from hemogate.gateway.store.specimens import SqliteSpecimens
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.interface import Models, Pipeline
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens.rack import Rack
from hemogate.pipelines.state import State


class DryRun:
    def __init__(self, pipelines: Sequence[Pipeline], zone: tzinfo | None) -> None:
        """`pipelines` must not be the engine's own, since a dry run is on another thread."""
        self._pipeline_of = {kind.kind: each for each in pipelines for kind in each.messages}
        self._reader = Reader((kind for each in pipelines for kind in each.messages), zone)
        self._zone = zone

    def rack(self, db: sqlite3.Connection, steps: Sequence[tuple[str, Mapping[str, Any]]]) -> Rack:
        """Each step is a kind and its message. Raises `UnusableInput` where the engine would refuse one."""
        state, simulated = (
            State(SqliteStorage(db), Rack(SqliteSpecimens(db), self._zone)),
            bool(is_simulated(db)),
        )
        for kind, message in steps:
            payload = json.encode({"simulated": simulated, **message})
            entry = self._reader.read(Delivery(kind, "console", payload, time.time(), from_operator=True))
            if (item := entry.input) is None:
                raise UnusableInput((entry.reason or "").removeprefix(f"invalid {kind}: "))
            state.inputs, state.rack.isolated = {item.id: item}, item.message.simulated != simulated
            state.yielded += self._pipeline_of[kind].process([item], state, Models())
        return state.rack
