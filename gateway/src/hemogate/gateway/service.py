"""The running gateway: its parts, their tasks, and the order in which they stop."""

import asyncio
import gc
import logging
import signal
import sqlite3
from contextlib import ExitStack, closing, suppress
from functools import partial

from starlette.routing import BaseRoute, Mount

from hemogate.gateway.analyzers.listeners import Listeners
from hemogate.gateway.analyzers.reprocessing import take_resubmissions
from hemogate.gateway.api import app as api
from hemogate.gateway.commands import changes, channel
from hemogate.gateway.console.app import console_app
from hemogate.gateway.console.pages import PageTools
from hemogate.gateway.console.previews import Previews
from hemogate.gateway.console.rates import Rates
from hemogate.gateway.health import Health, feed_watchdog
from hemogate.gateway.housekeeping import Housekeeping
from hemogate.gateway.intake.dry_run import DryRun
from hemogate.gateway.intake.engine import Engine
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.intake.reader import Reader
from hemogate.gateway.lis import forwarder
from hemogate.gateway.monitoring import gauges
from hemogate.gateway.monitoring.links import Links
from hemogate.gateway.monitoring.metrics import Metrics
from hemogate.gateway.monitoring.routes import monitoring_routes
from hemogate.gateway.mqtt import publisher
from hemogate.gateway.mqtt.link import Link
from hemogate.gateway.refits.scheduler import Scheduler
from hemogate.gateway.reporting.cache import ReportCache
from hemogate.gateway.settings import Settings
from hemogate.gateway.settings_record import SettingsRecord
from hemogate.gateway.store import outbox, period
from hemogate.gateway.store.database import declare_simulated, is_simulated, open_reader, open_store
from hemogate.gateway.web.access import Access
from hemogate.gateway.web.server import WebServer
from hemogate.gateway.web.store_client import StoreClient
from hemogate.gateway.web.viewings import ViewingLog
from hemogate.pipelines.catalogue import build_pipelines

log = logging.getLogger(__name__)

DRAIN_SECONDS = 10


class Service:
    """Build it inside a running event loop. All state is in the store, so recovery is opening it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.stopping = asyncio.Event()
        data_dir = settings.store.data_dir
        pipelines = build_pipelines(settings, automatic_release=settings.site.automatic_release)
        db = open_store(data_dir, settings.for_upgrade(), exclusive=True, alive=feed_watchdog)
        if settings.store.simulated:
            declare_simulated(db)
        if is_simulated(db):
            log.warning("This data folder is simulated: real counts get no history, and never reach the LIS")
        # A full disk must not keep the gateway from starting, and from saying so.
        with suppress(sqlite3.OperationalError):
            period.note_site(db, settings.for_report().model_dump_json())
        self._settings_record = SettingsRecord(db, settings)
        engine = Engine(db, pipelines, settings.site.timezone)
        engine.models.current()
        # For short reads on the event loop.
        self.reader_db = open_reader(data_dir)
        self.intake = Intake(engine, Reader(engine.kinds, settings.site.timezone))
        self.link: Link | None = None
        outboxes = []
        if settings.broker.in_use:
            self.link = Link(settings.broker, settings.site.name, self.intake, self.reader_db)
            outboxes.append(publisher.DESTINATION)
        else:
            outbox.note_no_broker(db)
        self.scheduler = Scheduler(self.intake, settings.refit, settings.pipelines(), data_dir)
        self.listeners = Listeners(
            settings.analyzers,
            self.intake,
            settings.site.timezone,
            data_dir,
            self.reader_db,
            settings.specimens,
        )
        self.lis: forwarder.Forwarder | None = None
        if settings.lis.url:
            self.lis = forwarder.Forwarder(
                settings.lis, settings.site.name, self.intake, self.reader_db, settings.site.timezone
            )
            outboxes.append(forwarder.DESTINATION)
        self.housekeeping = Housekeeping(self.intake, settings.retention, outboxes)
        self.links = Links(self.reader_db, self.link, self.lis, self.listeners)
        self.health = Health(self.intake, self.link)
        self.metrics = self._metrics()
        self.viewings = ViewingLog(self.intake)
        self._rates: Rates | None = None
        self._closing = ExitStack()
        monitoring = monitoring_routes(self.metrics.registry, self.health)
        self.web = WebServer(settings.http, monitoring, self._private_routes())

    def _metrics(self) -> Metrics:
        db, settings = self.reader_db, self.settings
        sources = [
            partial(gauges.read_process, settings.site.name, self.health, self.links),
            partial(gauges.read_store, db, settings.store.data_dir, self.links.positions()),
            partial(gauges.read_models, db, self.intake.engine),
        ]
        metrics = Metrics(self.intake, db, [port.endpoint.device for port in self.listeners.ports], sources)
        self.scheduler.listeners.append(metrics.count_refit)
        return metrics

    def _private_routes(self) -> list[BaseRoute]:
        settings, http = self.settings, self.settings.http
        access = Access(http)
        routes: list[BaseRoute] = []
        if http.console or http.tokens:
            routes.append(
                Mount(
                    api.PREFIX,
                    api.api_app(
                        self._store_client("api"), access, self.viewings, http.hosts, settings.site.timezone
                    ),
                )
            )
        if http.console:
            tools = PageTools(
                self._store_client("console"), access, self.viewings, site=settings.site.name,
                zone=settings.site.timezone, silence_seconds=settings.hct.silence_seconds,
                why_not_ready=self.health.why_not_ready, links=self.links.states,
                damaged_models=lambda: self.intake.engine.models.damaged,
            )  # fmt: skip
            rates = self._rates = Rates(self.reader_db)
            reports = ReportCache(settings.store.data_dir, settings.for_report())
            self.intake.listeners.append(rates.count)
            site = settings.site
            pipelines = build_pipelines(settings, automatic_release=site.automatic_release)
            previews = Previews(DryRun(pipelines, site.timezone), site.name, settings.lis, site.timezone)
            routes.append(Mount("", console_app(tools, rates, reports, previews, settings, http.hosts)))
        return routes

    def _store_client(self, device: str) -> StoreClient:
        """Each has a thread of its own, so that a program's long read does not hold up a page."""
        return self._closing.enter_context(
            closing(StoreClient(self.settings.store.data_dir, self.intake, device))
        )

    def warm_up(self) -> None:
        log.info("Starting. The first start after an installation takes longer, since it compiles")
        for pipeline in self.intake.engine.pipelines:
            pipeline.warm_up()

    def stop_on_signals(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self.stopping.set)

    async def run(self) -> None:
        """Serve until `stopping` is set, then drain."""
        log.info(
            "Site %s, data in %s, HTTP at %s",
            self.settings.site.name,
            self.settings.store.data_dir,
            self.web.url,
        )
        # The libraries' objects live for good, and scanning them would pause the stream.
        gc.freeze()
        gc.set_threshold(50_000)
        store_writer = changes.StoreWriter(self.intake, self._store_client(changes.DEVICE), self.listeners)
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self.web.run(), name="web")
                parts = {
                    "intake": self.intake.run(),
                    "analyzers": self.listeners.run(),
                    "resubmissions": take_resubmissions(self.intake, self.reader_db),
                    "commands": channel.serve(self.settings.store.data_dir, store_writer),
                    "refits": self.scheduler.run(),
                    "health": self.health.run(),
                    "retention": self.housekeeping.run(),
                    "viewings": self.viewings.run(),
                    "settings": self._settings_record.run(self.intake),
                    "clock": self.intake.keep_time(),
                }
                if self._rates:
                    parts["overview"] = self._rates.recall(self.settings.store.data_dir)
                if self.link:
                    parts["mqtt"] = self.link.run()
                if self.lis:
                    parts["lis"] = self.lis.run()
                tasks = [group.create_task(part, name=name) for name, part in parts.items()]
                await self.stopping.wait()
                await self._drain()
                self.web.stop()
                for task in tasks:
                    task.cancel()
        finally:
            self._closing.close()
            self.intake.close()
            if self.lis:
                self.lis.close()
            self.reader_db.close()
            self.intake.engine.db.close()

    async def _drain(self) -> None:
        self.listeners.stop_accepting()
        if self.link:
            self.link.stop_accepting()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.intake.idle.wait(), DRAIN_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.viewings.write(), DRAIN_SECONDS)
        if self.link:
            await self.link.close(DRAIN_SECONDS)
