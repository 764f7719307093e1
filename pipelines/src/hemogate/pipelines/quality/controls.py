"""Handles a control or a background count: identifies its material, evaluates it, and updates its analyzer."""

import re
from typing import Any

from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.cbc.ranges import analyzers_ranges
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.messages import Input, Result
from hemogate.pipelines.quality import analyzers
from hemogate.pipelines.quality.analyzer_record import Analyzer, Cause, Failed, Moment, Passed, row_key
from hemogate.pipelines.quality.announcements import changing
from hemogate.pipelines.quality.bias import shown_by
from hemogate.pipelines.quality.control_values import ControlValues, control_values
from hemogate.pipelines.quality.evaluation import (
    NO_TARGETS,
    Evaluation,
    judge_background,
    judge_control,
    warning,
)
from hemogate.pipelines.quality.history import good_before
from hemogate.pipelines.quality.materials import (
    LOGS,
    MAIN_COUNTS,
    MATERIALS,
    RUN_SECONDS,
    RUNS,
    Assay,
    ControlLog,
    ControlRun,
    Material,
    RecentControl,
)
from hemogate.pipelines.quality.naming import material_of, read_expiry
from hemogate.pipelines.quality.settings import QualitySettings
from hemogate.pipelines.quality.westgard import MAX_SPAN
from hemogate.pipelines.state import State

_MAX_RECENT = 3 * MAX_SPAN
# This many levels must pass to clear a shift in patients' results, if the analyzer runs that many.
_LEVELS_TO_CLEAR_SHIFT = 2
_BEFORE_THE_FAILURE = warning(
    "early", "By the analyzer's clock it was run before the failure, so it cannot end the stop"
)
_FAILED_BY_SENDER = re.compile(r"\b(control|QC)[ _]fail", re.IGNORECASE)


def judge(item: Input[Cbc], answer: dict[str, Any], state: State, settings: QualitySettings) -> list[Result]:
    """Put the QC status and flags in the answer. Returns an `analyzer` result if the analyzer's state changed."""
    cbc, measured = item.message, control_values(item.message)
    if reason := _why_not_judged(cbc, measured):
        answer["qc"] = {"status": "no_target", "reason": reason}
        return []
    results: list[Result] = []
    log = state.get(LOGS, item.device) or ControlLog()
    log.count += 1
    with changing(state, item.device, item, results) as analyzer:
        if cbc.specimen == "blank":
            material, evaluation = None, _background(item, measured, analyzer, settings)
        else:
            material = material_of(item, measured, log, state)
            evaluation = _control(item, measured, material, log, analyzer, state, settings)
            state.put(MATERIALS, material.key, material)
        causes = analyzer.stopped_for("control" if material else "background")
        if evaluation.status == "pass":
            evaluation.flags += _why_still_stopped(causes, Moment.of(item), material)
    key, name = (material.key, material.name) if material else (None, "Background")
    run = ControlRun(
        item.id,
        log.count,
        Moment.of(item),
        key,
        name,
        evaluation.status,
        measured.values,
        evaluation.targets,
        evaluation.flags,
    )
    state.put(RUNS, row_key(item.device, log.count), run)
    state.put(LOGS, item.device, log)
    answer["flags"], answer["qc"] = evaluation.flags, {"status": evaluation.status, "run": log.count}
    if material:
        answer["qc"] |= {"lot": material.lot, "level": material.level}
    return results


def _why_not_judged(cbc: Cbc, measured: ControlValues) -> str | None:
    if cbc.measured_at is None:
        return "it has no time"
    if cbc.processing != "production" or cbc.status == "cancelled":
        return "it is cancelled, or for training"
    # Some analyzers send their patients' moving averages of the indices as controls.
    return "it has no count" if {*measured.values, *measured.missing}.isdisjoint(MAIN_COUNTS) else None


def _why_still_stopped(causes: list[Cause], run: Moment, material: Material | None) -> list[Flag]:
    """Warnings that say why a run that passed did not end the stop."""
    if any(run.was_run_before(cause.latest) for cause in causes):
        return [_BEFORE_THE_FAILURE]
    own = (cause for cause in causes if material is None or cause.level == material.level)
    return [
        warning("incomplete", f"The analyzer stays stopped. {analyzers.what_ends(cause)}") for cause in own
    ]


def _background(
    item: Input[Cbc], measured: ControlValues, analyzer: Analyzer, settings: QualitySettings
) -> Evaluation:
    evaluation = judge_background(measured, settings.background)
    if evaluation.failures:
        message = evaluation.failure_message("The background count")
        analyzers.background_failed(analyzer, Moment.of(item), evaluation.failed, message)
    elif evaluation.compared:
        analyzers.background_passed(analyzer, Moment.of(item), evaluation.compared)
    return evaluation


def _control(
    item: Input[Cbc],
    measured: ControlValues,
    material: Material,
    log: ControlLog,
    analyzer: Analyzer,
    state: State,
    settings: QualitySettings,
) -> Evaluation:
    cbc, run, level = item.message, Moment.of(item), material.level
    _join_run(log, material, run, analyzer)
    repeated = [
        name for cause in analyzer.stopped_for("control") if cause.level == level for name in cause.analytes
    ]
    ranges = _sent_ranges(cbc) | {name: each for name, each in material.assay.items() if each.high}
    evaluation = judge_control(measured, material, ranges, log.recent, repeated, settings)
    expired = bool(material.expires and cbc.measured_at and cbc.measured_at.date() > material.expires)
    evaluation.flags += _message_flags(cbc, material, expired, bool(evaluation.failures))
    if evaluation.failures:
        since = material.last_good or log.good_before
        if since and run.was_run_before(since):
            since = good_before(material, run, state)
        message, untargeted = (
            evaluation.failure_message(material.name),
            not (ranges or material.assay or material.learned),
        )
        analyzers.control_failed(
            analyzer, Failed(run, level, material.key, message, evaluation.failed, untargeted), since
        )
        # The failed analytes' earlier values are dropped, so that the multirules do not fail the repeat for them.
        for each in log.recent:
            for name in evaluation.failed:
                each.z.pop(name, None)
                each.errors.pop(name, None)
    elif not expired:
        _accept(run, measured, material, evaluation, log, analyzer)
    # This comes last, so that an overdue control that fails continues the same stop.
    analyzer.compared |= bool(evaluation.compared)
    if not (expired and analyzer.last_control):
        analyzers.control_was_run(analyzer, run)
    return evaluation


def _accept(
    run: Moment,
    measured: ControlValues,
    material: Material,
    evaluation: Evaluation,
    log: ControlLog,
    analyzer: Analyzer,
) -> None:
    compared, by_sheet = (
        () if each.isdisjoint(MAIN_COUNTS) else each for each in (evaluation.compared, evaluation.by_sheet)
    )
    passed = Passed(
        run,
        material.level,
        material.key,
        material.name,
        measured.values,
        compared,
        by_sheet,
        material.learned_from,
    )
    analyzers.control_passed(analyzer, passed)
    if shown := _shift_shown(measured, evaluation, analyzer):
        analyzers.shift_confirmed(analyzer)
        evaluation.flags.append(
            warning("drift", f"{shown}, as in patients' results, so the stop for drift stands")
        )
    elif compared and not any(flag.analyte in (*MAIN_COUNTS, "mcv", "mchc") for flag in evaluation.flags):
        levels = {each.level for each in log.recent[-6:]}
        analyzers.control_passed_cleanly(analyzer, passed, min(len(levels), _LEVELS_TO_CLEAR_SHIFT))
    if analyzers.lacks_targets(analyzer, passed) and not material.vouched_for:
        evaluation.flags.append(NO_TARGETS)
    if not (analyzer.faulty or (material.last_good and run.was_run_before(material.last_good))):
        material.last_good = run
    # Targets that were learned on a faulty analyzer would let the fault pass later.
    if material.vouched_for or not analyzer.faulty:
        material.learn(log.count, run, measured.values)


def _shift_shown(measured: ControlValues, evaluation: Evaluation, analyzer: Analyzer) -> str | None:
    biases = [bias for cause in analyzer.stopped_for("drift") for bias in cause.leans]
    means = {name: target.mean for name, target in evaluation.targets.items()}
    return next(shown_by(biases, measured.values, means), None)


def _join_run(log: ControlLog, material: Material, moment: Moment, analyzer: Analyzer) -> None:
    """Add the control to the current QC run. A repeated level, or one over an hour later, begins a new run."""
    run = log.recent[-1].run if log.recent else 0
    together = [each for each in log.recent if each.run == run]
    if not together or any(
        each.level == material.level or abs(each.at - moment.at) > RUN_SECONDS for each in together
    ):
        run, log.good_before = log.count, analyzer.last_good
    log.recent.append(RecentControl(log.count, material.key, material.level, moment.at, run, {}, {}))
    del log.recent[:-_MAX_RECENT]


def _sent_ranges(cbc: Cbc) -> dict[str, Assay]:
    sent = analyzers_ranges(cbc) if cbc.control and cbc.control.assay_ranges else None
    return {name: Assay(low=low, high=high) for name, (low, high) in (sent or {}).items()}


def _message_flags(cbc: Cbc, material: Material, expired: bool, has_failed: bool) -> list[Flag]:
    flags = []
    if not has_failed and (said := next(filter(_FAILED_BY_SENDER.search, cbc.alarms or ()), None)):
        flags.append(Flag("qc.fail.sender", f"The analyzer says: {said}", "hold"))
    if expired:
        flags.append(
            warning(
                "expired",
                f"The lot expired on {material.expires}, so this run does not count as a passed control",
            )
        )
    if "control" in (cbc.unread_fields or ()):
        flags.append(
            warning("unread", "The field `control` was not understood, so the sample id names the lot")
        )
    elif cbc.control and cbc.control.expires and read_expiry(cbc.control.expires) is None:
        flags.append(warning("unread", "The lot's expiry is not a date such as 2027-03-31"))
    return flags
