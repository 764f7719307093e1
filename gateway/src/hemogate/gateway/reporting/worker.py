"""The process that `job` starts."""

import gc
import pickle
import sys
import time
from contextlib import closing

from hemogate.gateway.reporting import formats
from hemogate.gateway.reporting.job import Failed, Files, Job
from hemogate.gateway.reporting.page import as_html
from hemogate.gateway.reporting.report import make
from hemogate.gateway.reporting.wording import headlines
from hemogate.gateway.store.database import open_reader
from hemogate.pipelines.messages import UnusableInput


def main() -> None:
    # By default the garbage collector would take half of the time.
    gc.set_threshold(100_000)
    pickle.dump(carry_out(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)


def carry_out(job: Job) -> Files | Failed:
    try:
        with closing(open_reader(job.data_dir)) as db:
            made = make(db, job.period, job.site, time.time())
    except UnusableInput as error:
        return Failed(str(error))
    files = {
        "html": as_html(made).encode(),
        # Without the byte order mark, Excel misreads a name with an accent.
        "csv": formats.as_csv(made.report).encode("utf-8-sig"),
        "json": formats.as_json(made.report).encode(),
    }
    return Files(made.report.made_at.timestamp(), files, made.named, headlines(made))
