"""The store as a command opens it. A store of an older format is upgraded, using the site's settings."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hemogate.gateway.settings import Settings


def settings_for(config: Path | None, data_dir: Path | None) -> "Settings":
    from hemogate.gateway.settings import load_settings

    return load_settings(config, store={"data_dir": data_dir})


def open_to_read(settings: "Settings") -> closing[sqlite3.Connection]:
    from hemogate.gateway.store.database import open_reader

    return closing(open_reader(settings.store.data_dir, settings.for_upgrade()))


def open_before_change(settings: "Settings") -> closing[sqlite3.Connection]:
    """For a command that goes on to `carry_out` a change: an older store is itself upgraded, and not a copy."""
    from hemogate.gateway.store.database import open_store
    from hemogate.gateway.store.locks import InUse

    with suppress(InUse):
        open_store(
            settings.store.data_dir, settings.for_upgrade(), create=False, exclusive=True, briefly=True
        ).close()
    return open_to_read(settings)


def act(settings: "Settings", kind: str, by: str | None, **fields: Any) -> None:
    """Apply a person's action as the console would, or raise `UnusableInput`."""
    from datetime import UTC, datetime

    from hemogate.gateway.commands.changes import Act
    from hemogate.gateway.commands.dispatch import carry_out

    carry_out(Act(kind, fields | {"author": author(by), "decided_at": datetime.now(UTC)}), settings)


def author(by: str | None) -> str:
    import getpass

    return (by or "").strip() or getpass.getuser()
