"""Which refits are due, and what becomes of their candidates. All of it runs on the engine's thread."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from hemogate.gateway.intake.engine import Engine
from hemogate.gateway.intake.models import learner_for
from hemogate.gateway.refits.job import Fitted, NotFitted
from hemogate.gateway.refits.settings import RefitSettings
from hemogate.gateway.store import disputes, refits, registry
from hemogate.gateway.store.database import transaction
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.state import EXAMPLES, REFIT_AT, State

OUTCOMES = ("promoted", "proposed", "kept_active", "waiting", "disputed", "failed")


@dataclass(frozen=True)
class Due:
    name: str
    examples: int
    examples_before: int


def due(engine: Engine, settings: RefitSettings, now: float, urgent: Collection[str] = ()) -> list[Due]:
    """The models to refit, the longest waiting first."""
    attempts = refits.attempts(engine.db)
    found, state = [], State(SqliteStorage(engine.db))
    asked_at = dict(state.scan(REFIT_AT))
    for name, examples in state.scan(EXAMPLES):
        before, attempted_at, outcome, _ = attempts.get(name, (0, 0.0, None, None))
        waited = abs(now - attempted_at)
        asked = asked_at.get(name, 0) > before
        # A refit still "running" here was cut off with its gateway.
        by_amount = (
            examples - before >= learner_for(engine.pipelines, name).refit_after or outcome == "running"
        )
        by_time = outcome is not None and examples > before and waited >= settings.interval_seconds
        retry = outcome == "failed" and waited >= settings.retry_seconds
        if (
            ((by_amount or asked) and waited >= settings.min_gap_seconds)
            or by_time
            or retry
            or name in urgent
        ):
            found.append((attempted_at, Due(name, examples, before)))
    return [job for _, job in sorted(found, key=lambda pair: pair[0])]


def begin(engine: Engine, job: Due, now: float) -> None:
    refits.begin(engine.db, job.name, job.examples, now)


def finish(engine: Engine, name: str, fit: Fitted | NotFitted, now: float) -> tuple[str, str]:
    """Register a candidate, and promote it if it may be. Returns one of `OUTCOMES`, and a detail."""
    db = engine.db
    outcome: str
    with transaction(db):
        if isinstance(fit, NotFitted):
            outcome, detail = fit.outcome, fit.detail
            if fit.dispute is not None:
                disputes.add(db, name, fit.dispute, now)
        else:
            outcome, detail = _register(engine, name, fit, now)
        refits.finish(db, name, outcome, detail)
    engine.models.reload()
    return outcome, detail


def _register(engine: Engine, name: str, fit: Fitted, now: float) -> tuple[str, str]:
    db, candidate = engine.db, fit.candidate
    if fit.compared_with != registry.active_version(db, name):
        reason = "A person changed the active version during the refit, so the comparison no longer holds."
        candidate = replace(candidate, better=False, proposed=False, reason=reason)
    elif fit.disputes != disputes.revision(db, name):
        reason = "A person decided on its labels during the refit, so the fit no longer holds."
        candidate = replace(candidate, better=False, proposed=False, reason=reason)
    elif fit.compared_with is not None:
        # The reason is read long after another version has become active.
        reason = candidate.reason.replace("the active version", f"version {fit.compared_with}")
        candidate = replace(candidate, reason=reason)
    in_shadow = candidate.better and learner_for(engine.pipelines, name).needs_approval
    asks = candidate.proposed or in_shadow
    version = registry.add(db, candidate, now, proposed=asks)
    outcome = "proposed" if asks else "promoted" if candidate.better else "kept_active"
    if outcome == "promoted":
        registry.withdraw_proposal(db, name)
        registry.promote(db, name, version, "refit", now)
    # Results name the proposal that runs in shadow beside them.
    if not in_shadow:
        registry.mark_disposable(db, name, version)
    registry.prune(db, name)
    return outcome, f"version {version}"
