"""Runs due refits one at a time, each in a process of its own."""

import asyncio
import logging
import os
import pickle
import signal
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from hemogate.gateway.intake.models import learner_for
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.refits import ledger
from hemogate.gateway.refits.job import Fitted, Job, NotFitted
from hemogate.gateway.refits.settings import RefitSettings
from hemogate.pipelines.settings import PipelineSettings

log = logging.getLogger(__name__)

_LOG_LEVELS = {"failed": logging.ERROR, "disputed": logging.WARNING}
# A refit leaves the other cores to the stream.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Scheduler:
    def __init__(
        self, intake: Intake, settings: RefitSettings, pipelines: PipelineSettings, data_dir: Path
    ) -> None:
        # Called with the model's name, the outcome and the seconds taken.
        self.listeners: list[Callable[[str, str, float], None]] = []
        self._intake = intake
        self._settings = settings
        self._pipelines = pipelines
        self._data_dir = data_dir

    async def run(self) -> None:
        engine = self._intake.engine
        # A model that is found damaged is refitted once, without waiting until it is due.
        mended: set[tuple[str, int]] = set()
        while self._settings.enabled:
            damaged = set(engine.models.damaged) - mended
            urgent = {name for name, _ in damaged}
            try:
                for job in await self._intake.call(
                    partial(ledger.due, engine, self._settings, time.time(), urgent)
                ):
                    await self._refit(job)
                mended |= damaged
            except sqlite3.Error as error:
                log.error("A refit could not be recorded: %s", error)
                await asyncio.sleep(10)
            await asyncio.sleep(0.5)

    async def _refit(self, job: ledger.Due) -> None:
        engine, started = self._intake.engine, time.monotonic()
        await self._intake.call(lambda: ledger.begin(engine, job, time.time()))
        fit = await self._in_process(
            Job(self._data_dir, self._pipelines, job.name, job.examples, self._settings.dask_scheduler)
        )
        if isinstance(fit, Fitted):
            # A first load may import a library for a second, which must not happen on the engine's thread.
            try:
                await asyncio.to_thread(learner_for(engine.pipelines, job.name).load, fit.candidate.artifact)
            except Exception as error:
                fit = NotFitted("failed", f"the candidate does not load ({type(error).__name__})")
        outcome, detail = await self._intake.call(lambda: ledger.finish(engine, job.name, fit, time.time()))
        log.log(
            _LOG_LEVELS.get(outcome, logging.INFO),
            "Refit of %s: %s (%s)",
            job.name,
            outcome,
            detail,
        )
        for listener in self.listeners:
            listener(job.name, outcome, time.monotonic() - started)

    async def _in_process(self, job: Job) -> Fitted | NotFitted:
        try:
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-c", "from hemogate.gateway.refits.job import main; main()",
                stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE,
                env=os.environ | _ONE_THREAD, start_new_session=True,
            )  # fmt: skip
        except OSError as error:
            return NotFitted("failed", f"the process did not start: {error}")
        assert process.stdin is not None and process.stdout is not None
        try:
            process.stdin.write(pickle.dumps(job))
            async with asyncio.timeout(self._settings.timeout_seconds):
                output = await process.stdout.read()
                status = await process.wait()
        except TimeoutError:
            return NotFitted("failed", f"no result within {self._settings.timeout_seconds:g} s")
        finally:
            process.stdin.close()
            # The whole group, since a library may have started processes of its own.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        if status != 0:
            return NotFitted("failed", f"the process ended with status {status}")
        fit: Fitted | NotFitted = pickle.loads(output)
        return fit
