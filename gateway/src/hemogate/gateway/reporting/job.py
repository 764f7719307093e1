"""Making a report in a process of its own, at a lower priority than the gateway's."""

import asyncio
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hemogate.gateway.reporting.headlines import Headlines
from hemogate.gateway.reporting.periods import Period
from hemogate.gateway.reporting.settings import ReportingSite
from hemogate.gateway.web.viewings import Shown

TIMEOUT_SECONDS = 3600
_WORKER = "import os; os.nice(5); from hemogate.gateway.reporting.worker import main; main()"


class Job(NamedTuple):
    data_dir: Path
    period: Period
    site: ReportingSite


class Files(NamedTuple):
    """A finished report. `shown` are the tubes that its files name, for the log of viewings."""

    made_at: float
    by_format: dict[str, bytes]
    shown: list[Shown]
    headlines: Headlines


class Failed(NamedTuple):
    reason: str


async def run(job: Job) -> Files | Failed:
    try:
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-c", _WORKER, stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE
        )
    except OSError as error:
        return Failed(f"its process did not start ({error.strerror})")
    try:
        output, _ = await asyncio.wait_for(process.communicate(pickle.dumps(job)), TIMEOUT_SECONDS)
    except TimeoutError:
        return Failed("it took over an hour; choose a shorter period")
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode:
        return Failed(f"its process ended with status {process.returncode}; see the gateway's log")
    outcome: Files | Failed = pickle.loads(output)
    return outcome
