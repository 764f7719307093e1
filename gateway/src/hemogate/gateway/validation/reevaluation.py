"""Runs inputs through the live pipelines under one set of settings.

Nothing is stored or sent, and work that cannot change a decision is skipped.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import tzinfo
from itertools import groupby
from typing import Any, NamedTuple

from msgspec import Struct, msgpack, structs

from hemogate.gateway.store import registry
from hemogate.gateway.store.database import is_simulated
from hemogate.gateway.validation.memory import Memory
from hemogate.pipelines.catalogue import build_pipelines
from hemogate.pipelines.cbc.hindsight import Hindsight
from hemogate.pipelines.cbc.judge import Judge
from hemogate.pipelines.cbc.pipeline import CbcPipeline
from hemogate.pipelines.drift.messages import DriftClear
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.hct.pipeline import HctPipeline
from hemogate.pipelines.interface import Artifact, Loaded, Models, Pipeline
from hemogate.pipelines.messages import Input, Result, UnusableInput
from hemogate.pipelines.quality.decisions import AnalyzerDecisions
from hemogate.pipelines.settings import PipelineSettings
from hemogate.pipelines.smear.labels import MODEL_NAME
from hemogate.pipelines.smear.model import load_model
from hemogate.pipelines.specimens import actions
from hemogate.pipelines.specimens.decisions import SpecimenDecisions
from hemogate.pipelines.specimens.rack import Rack
from hemogate.pipelines.specimens.record import Specimen
from hemogate.pipelines.state import EXAMPLES, State, encode_row

_ASSUMED = "assumed for a validation"


class Start(NamedTuple):
    """What a re-evaluation takes from a data folder."""

    # With None, the first message decides.
    simulated: bool | None = None
    smear_model: tuple[int, Artifact] | None = None

    @classmethod
    def of(cls, db: sqlite3.Connection) -> "Start":
        version = registry.active_version(db, MODEL_NAME)
        return cls(
            is_simulated(db), (version, registry.artifact(db, MODEL_NAME, version)) if version else None
        )


class Outcome(Struct, array_like=True, gc=False):
    """The part of a count's answer that settings can change. A control's `decision` is `none`."""

    id: str
    sample_id: str
    at: float
    decision: str
    critical: bool
    flags: list[Flag]
    simulated: bool
    marks: dict[str, str] | None = None


def _routes(pipelines: Sequence[Pipeline]) -> dict[str, Pipeline]:
    """Chemistry panels and skin readings stay, since they say who a patient id stands for."""
    return {
        kind.kind: each for each in pipelines if not isinstance(each, HctPipeline) for kind in each.messages
    }


def reevaluated_kinds(settings: PipelineSettings, *, with_stops: bool = True) -> list[str]:
    """The kinds of input that are read again. Actions on analyzers are among them only `with_stops`."""
    routes = _routes(build_pipelines(settings))
    of_stops = () if with_stops else (DriftClear, *AnalyzerDecisions.messages)
    return sorted(routes.keys() - {each.kind for each in of_stops})


class Reevaluation:
    def __init__(
        self, settings: PipelineSettings, zone: tzinfo | None, start: Start, judge: Judge | None = None
    ) -> None:
        self._zone, self._simulated = zone, start.simulated
        self._memory, self._counts = Memory(), CbcPipeline(settings, judge=judge)
        self._known = Hindsight()
        pipelines = build_pipelines(settings, counts=self._counts)
        self.kinds = [kind for each in pipelines for kind in each.messages]
        self._pipeline_of = _routes(pipelines)
        self._models = Models()
        if start.smear_model:
            version, artifact = start.smear_model
            self._models = Models({MODEL_NAME: Loaded(version, load_model(artifact))})
        # The inputs that a pipeline refused or failed on, each with the reason.
        self.refused: list[tuple[Input[Any], str]] = []

    def close(self) -> None:
        self._memory.tubes.close()

    def assume_smears(self, has_smears: bool) -> None:
        """Say whether the site had recorded a smear by now, for any patient. The first one starts the audit."""
        self._memory.rows[EXAMPLES.name][MODEL_NAME] = encode_row(int(has_smears))

    def take(self, items: Iterable[Input[Any]], known: Hindsight | None = None) -> list[Outcome]:
        """The outcome of each count, in order."""
        self._known = self._counts.hindsight = known or Hindsight()
        outcomes = []
        for isolated, some in groupby(items, self._is_isolated):
            own = [item for item in some if item.message.kind in self._pipeline_of]
            for part in ([item] for item in own) if isolated else [own]:
                outcomes += self._take(part, isolated)
        return outcomes

    def smears(self) -> dict[str, bool]:
        """By the id of the first run that it answers for, whether each smear that stands was abnormal."""
        tubes, found = self._memory.tubes, {}
        for tube in tubes.each(tubes.labelled):
            if (smear := tube.smear()) and smear.runs and tube.status != "cancelled" and not tube.identity:
                sound = (run.id for run in tube.runs if run.id in smear.runs and not run.replaced)
                found[next(sound, smear.runs[0])] = bool(smear.abnormal)
        return found

    def _is_isolated(self, item: Input[Any]) -> bool:
        if item.message.role == "action":
            return False
        if self._simulated is None:
            self._simulated = item.message.simulated
        return bool(item.message.simulated != self._simulated)

    def _take(self, items: Sequence[Input[Any]], isolated: bool) -> list[Outcome]:
        """As in the engine, a batch that raises is halved until the cause is alone."""
        state = State(None if isolated else self._memory, Rack(self._memory.tubes, self._zone, isolated))
        state.inputs = {item.id: item for item in items}
        try:
            outcomes = [
                Outcome(
                    source.id, body["sample_id"], source.at, body["decision"], body["critical"], body["flags"],
                    source.message.simulated, body["marks"] if self._known.marks else None,
                )
                for result in self._results(items, state, Models() if isolated else self._models)
                if result.kind == "flags" and (source := result.source) and (body := result.body)
            ]  # fmt: skip
        except Exception as error:
            if len(items) > 1:
                half = len(items) // 2
                return self._take(items[:half], isolated) + self._take(items[half:], isolated)
            failed = f"hemogate failed on this message ({type(error).__name__})"
            self.refused.append((items[0], str(error) if isinstance(error, UnusableInput) else failed))
            return []
        if isolated:
            self._memory.tubes.write(state)
        else:
            last = self._known.last_of_patient
            self._memory.write(state, {item.message.subject or "" for item in items if item.id in last})
        return outcomes

    def _results(self, items: Sequence[Input[Any]], state: State, models: Models) -> Iterator[Result]:
        for pipeline, own in groupby(items, lambda item: self._pipeline_of[item.message.kind]):
            if isinstance(pipeline, SpecimenDecisions):
                for item in own:
                    _act(pipeline, item, state)
            else:
                yield from pipeline.process(list(own), state, models)


def _act(decisions: Pipeline, item: Input[Any], state: State) -> None:
    """Repeat a person's action. Other settings may leave the tube at another revision, or with nothing to do."""
    action = item.message
    if (tube := state.rack.get(action.specimen_id)) is None:
        return
    fields: dict[str, Any] = structs.asdict(action) | {"revision": tube.revision}
    kind = type(action)
    if kind in (actions.Verify, actions.Correct):
        # Whoever signed would have made any call that these settings ask for, and their values stand.
        is_open = tube.status in ("review", "hold")
        if not (is_open or action.values or action.run):
            return
        kind = actions.Verify if is_open else actions.Correct
        fields |= {"told": action.told or _ASSUMED, "reason": action.reason or _ASSUMED}
    step = [structs.replace(item, message=kind(**fields))]
    if isinstance(action, actions.Assign | actions.Cancel):
        # These reach other records too, so a refusal has to undo the batch.
        list(decisions.process(step, state, Models()))
        return
    before = msgpack.encode(tube)
    with suppress(UnusableInput):
        list(decisions.process(step, state, Models()))
        return
    state.rack.put(msgpack.decode(before, type=Specimen))
