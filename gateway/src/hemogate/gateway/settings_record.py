"""Recording the settings that a gateway starts with."""

import asyncio
import logging
import sqlite3
import time
from contextlib import suppress
from importlib.metadata import version

from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.settings import Settings, SiteSettings
from hemogate.gateway.store import settings_history
from hemogate.gateway.store.database import transaction
from hemogate.pipelines.cbc.version import limits_version
from hemogate.pipelines.setting_lists import Listed, listed
from hemogate.pipelines.settings import PipelineSettings

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2


def _recorded(pipelines: PipelineSettings, site: SiteSettings) -> Listed:
    """The settings that can change a result. The links and the logins, which hold the secrets, are left out."""
    zone = {"site.timezone": str(site.timezone)} if site.timezone else {}
    release: Listed = {"hemogate": version("hemogate"), "site.automatic_release": site.automatic_release}
    return {**release, **zone, **listed(pipelines)}


class SettingsRecord:
    """It is written before the first result. A full disk delays it, and does not keep the gateway from starting."""

    def __init__(self, db: sqlite3.Connection, settings: Settings) -> None:
        self._settings, self._began_at, self._is_written = settings, time.time(), False
        with suppress(sqlite3.OperationalError):
            with transaction(db):
                self._write(db)
            self._is_written = True

    async def run(self, intake: Intake) -> None:
        while not self._is_written:
            await asyncio.sleep(_RETRY_SECONDS)
            with suppress(sqlite3.OperationalError):
                await intake.write(self._write)
                self._is_written = True

    def _write(self, db: sqlite3.Connection) -> None:
        settings, number = self._settings, limits_version(self._settings)
        settings_history.begin(
            db, number, _recorded(settings, settings.site), lambda: _recorded(PipelineSettings(), SiteSettings()),
            self._began_at,
        )  # fmt: skip
        is_validated = settings_history.periods(db)[0].validation is not None
        log.info(
            "The settings are version %d, which is %srecorded as validated",
            number,
            "" if is_validated else "not ",
        )
