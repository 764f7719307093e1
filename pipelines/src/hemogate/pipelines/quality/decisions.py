"""People's actions on analyzers and their controls."""

from collections.abc import Iterator, Sequence
from typing import Any

from hemogate.pipelines.interface import Models, Pipeline
from hemogate.pipelines.messages import Input, Result, UnusableInput
from hemogate.pipelines.quality import analyzers
from hemogate.pipelines.quality.analyzer_record import (
    ALL,
    ANALYZERS,
    STOPS,
    Analyzer,
    Ending,
    Failed,
    Moment,
    is_stopped,
    row_key,
)
from hemogate.pipelines.quality.announcements import changing
from hemogate.pipelines.quality.control_values import ControlValues
from hemogate.pipelines.quality.evaluation import judge_control
from hemogate.pipelines.quality.history import good_before, runs_of
from hemogate.pipelines.quality.materials import (
    LOGS,
    MATERIALS,
    RUNS,
    ControlLog,
    Material,
    RecentControl,
    lot_and_level,
)
from hemogate.pipelines.quality.messages import AnalyzerAction, Exclude, Resume, Retire, SetTargets, Suspend
from hemogate.pipelines.quality.settings import QualitySettings
from hemogate.pipelines.state import State


class AnalyzerDecisions(Pipeline):
    messages = (Suspend, Resume, Exclude, SetTargets, Retire)
    tables = (ANALYZERS, STOPS, MATERIALS, RUNS, LOGS)
    learners = ()

    def __init__(self, settings: QualitySettings) -> None:
        self._settings = settings

    def process(self, batch: Sequence[Input[Any]], state: State, models: Models) -> Iterator[Result]:
        for item in batch:
            action: AnalyzerAction = item.message
            results = [Result("action", item.device, action.published(item.id), item)]
            with changing(state, action.analyzer, item, results) as analyzer:
                signed = Ending(item.received_at, action.reason.strip(), action.author.strip())
                _apply(action, signed, analyzer, state, self._settings)
            yield from results


def _apply(
    action: AnalyzerAction, signed: Ending, analyzer: Analyzer, state: State, settings: QualitySettings
) -> None:
    if analyzer.name == ALL and not isinstance(action, Suspend | Resume):
        raise UnusableInput("controls belong to one analyzer; name it")
    match action:
        case Suspend():
            covered = [each for _, each in state.scan(ANALYZERS)] if analyzer.name == ALL else []
            analyzers.suspend(analyzer, signed.at, action.author.strip(), signed.reason, covered)
        case Resume():
            if not analyzer.stop and is_stopped(state, analyzer.name):
                raise UnusableInput(
                    f"{analyzer.name} is stopped because all analyzers are suspended; resume all"
                )
            analyzers.resume(analyzer, signed, action.may_clear_drift)
        case Exclude():
            _exclude(action, signed, analyzer, state)
        case SetTargets():
            material = _set_targets(action, signed, analyzer, state)
            if not action.relearn:
                _judge_last_run(material, signed, analyzer, state, settings)
        case Retire():
            _retire(action, signed, analyzer, state)


def _exclude(action: Exclude, signed: Ending, analyzer: Analyzer, state: State) -> None:
    key = row_key(action.analyzer, action.run)
    if (run := state.get(RUNS, key)) is None or (log := state.get(LOGS, action.analyzer)) is None:
        raise UnusableInput(f"{action.analyzer} has no control run {action.run}")
    if run.excluded:
        raise UnusableInput(f"{run.excluded.author} has already excluded this run")
    run.excluded = signed
    log.recent = [each for each in log.recent if each.number != run.number]
    if run.material and (material := state.get(MATERIALS, run.material)):
        material.forget(run.number)
        before = good_before(material, run.moment, state)
        material.last_good = before if material.last_good == run.moment else material.last_good
        analyzers.good_run_excluded(analyzer, run.moment, before)
        state.put(MATERIALS, material.key, material)
    state.put(RUNS, key, run)
    state.put(LOGS, action.analyzer, log)


def _set_targets(action: SetTargets, signed: Ending, analyzer: Analyzer, state: State) -> Material:
    """A lot may have its targets before its first run."""
    new = Material(action.analyzer, *lot_and_level(action.lot, action.level))
    material = state.get(MATERIALS, new.key) or new
    material.assay, material.entered = action.targets, signed
    material.expires = action.expires or material.expires
    if action.relearn:
        material.baseline, material.learned, material.vouched_for = {}, {}, analyzer.faulty
    state.put(MATERIALS, material.key, material)
    if log := state.get(LOGS, action.analyzer):
        # z-scores against the old targets must not enter the multirules under the new ones.
        log.recent = [each for each in log.recent if each.material != material.key]
        state.put(LOGS, action.analyzer, log)
    return material


def _judge_last_run(
    material: Material, signed: Ending, analyzer: Analyzer, state: State, settings: QualitySettings
) -> None:
    """Judge the material's last run by the newly entered assay sheet, and stop the analyzer if it fails."""
    if material.retired or (run := next(runs_of(material, state), None)) is None or run.status == "fail":
        return
    on_sheet = ControlValues(
        {name: value for name, value in run.values.items() if name in material.assay}, {}, [], []
    )
    alone = [RecentControl(run.number, material.key, material.level, run.moment.at, run.number, {}, {})]
    evaluation = judge_control(on_sheet, material, material.assay, alone, (), settings)
    if not evaluation.failures:
        return
    run.status, run.flags, run.targets = "fail", evaluation.flags, run.targets | evaluation.targets
    material.forget(run.number)
    material.last_good, analyzer.compared = good_before(material, run.moment, state), True
    found, message = Moment(signed.at, run.moment.at), evaluation.failure_message(material.name)
    failed = Failed(found, material.level, material.key, message, evaluation.failed)
    analyzers.control_failed(analyzer, failed, material.last_good)
    state.put(RUNS, row_key(material.analyzer, run.number), run)
    state.put(MATERIALS, material.key, material)


def _retire(action: Retire, signed: Ending, analyzer: Analyzer, state: State) -> None:
    named = Material(action.analyzer, *lot_and_level(action.lot, action.level))
    if (material := state.get(MATERIALS, named.key)) is None or material.retired:
        raise UnusableInput(f"{named.name} is not in use on {action.analyzer}")
    log = state.get(LOGS, action.analyzer) or ControlLog()
    material.retired = signed
    log.in_use.pop(material.key, None)
    log.recent = [each for each in log.recent if each.material != material.key]
    if material.level not in log.in_use.values():
        analyzers.level_retired(analyzer, material.level)
    if not log.in_use:
        analyzers.all_lots_retired(analyzer, signed)
    state.put(MATERIALS, material.key, material)
    state.put(LOGS, action.analyzer, log)
