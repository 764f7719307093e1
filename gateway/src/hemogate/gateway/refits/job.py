"""One refit, from a snapshot to an outcome. `main` is the refit process."""

import os
import pickle
import sqlite3
import sys
import threading
import traceback
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from hemogate.gateway.intake.models import learner_for
from hemogate.gateway.refits.cluster import ClusterUnavailable, compute
from hemogate.gateway.store import disputes, registry
from hemogate.gateway.store.database import open_reader
from hemogate.gateway.store.snapshots import snapshot
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.catalogue import build_pipelines
from hemogate.pipelines.interface import Candidate, Learner, NotEnoughData
from hemogate.pipelines.learning.disputes import Dispute, Disputed
from hemogate.pipelines.settings import PipelineSettings
from hemogate.pipelines.state import State


@dataclass(frozen=True)
class Job:
    data_dir: Path
    settings: PipelineSettings
    name: str
    seed: int
    dask_scheduler: str | None = None


@dataclass(frozen=True)
class Fitted:
    candidate: Candidate
    # The active version that it was compared with.
    compared_with: int | None
    # The revision of the model's disputes that it was fitted under.
    disputes: int = 0


@dataclass(frozen=True)
class NotFitted:
    outcome: Literal["waiting", "disputed", "failed"]
    detail: str
    dispute: Dispute | None = None


def refit(
    db: sqlite3.Connection, learner: Learner, name: str, seed: int, dask_scheduler: str | None = None
) -> Fitted | NotFitted:
    try:
        # The snapshot ends before the fit, since an open one keeps the write-ahead log from being reused.
        with snapshot(db):
            compared_with, active = registry.active_version(db, name), None
            if compared_with is not None:
                with suppress(registry.DamagedModel):
                    active = registry.artifact(db, name, compared_with)
            examples = learner.examples(State(SqliteStorage(db)), name)
            revision = disputes.revision(db, name)
        candidate = compute(partial(learner.refit, name, examples, active, seed), dask_scheduler)
        return Fitted(candidate, compared_with, revision)
    except ClusterUnavailable as error:
        return NotFitted("failed", str(error))
    except Disputed as error:
        return NotFitted("disputed", str(error), error.dispute)
    except NotEnoughData as error:
        return NotFitted("waiting", str(error))
    except Exception as error:
        # The exception's text is left out, since it may quote a patient's data.
        place = traceback.extract_tb(error.__traceback__)[-1]
        return NotFitted(
            "failed", f"{type(error).__name__} in {place.name}, {Path(place.filename).name}:{place.lineno}"
        )


def _exit_with_gateway() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    """The job comes on standard input, which the gateway holds open for as long as it lives."""
    try:
        job: Job = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):
        sys.exit("The gateway ended before it had sent this refit its job.")
    threading.Thread(target=_exit_with_gateway, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(5)
    # Whatever a library prints must not mix with the outcome.
    with (
        suppress(BrokenPipeError),
        os.fdopen(os.dup(1), "wb") as outcome,
        closing(open_reader(job.data_dir)) as db,
    ):
        os.dup2(2, 1)
        learner = learner_for(build_pipelines(job.settings), job.name)
        pickle.dump(refit(db, learner, job.name, job.seed, job.dask_scheduler), outcome)
