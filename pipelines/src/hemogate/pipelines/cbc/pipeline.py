"""A blood count's path: checks, critical values, the decision, and the risk score."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from hemogate.pipelines.cbc.checks import Checked, check
from hemogate.pipelines.cbc.critical import critical_flags
from hemogate.pipelines.cbc.messages import Cbc, Flag
from hemogate.pipelines.interface import Models, Pipeline
from hemogate.pipelines.messages import Input, Message, Result
from hemogate.pipelines.risk import stream as risk
from hemogate.pipelines.risk.refit import RiskLearner
from hemogate.pipelines.state import State

if TYPE_CHECKING:
    from hemogate.pipelines.catalogue import PipelineSettings


class CbcPipeline(Pipeline):
    messages = (Cbc,)
    tables = risk.TABLES

    def __init__(self, settings: "PipelineSettings") -> None:
        self._settings = settings.cbc
        self._risk = risk.RiskStream(settings.risk)
        self.learners = (RiskLearner(settings.risk),)

    def process(self, batch: Sequence[Input[Message]], state: State, models: Models) -> Iterator[Result]:
        risk_model = models.active.get(RiskLearner.name)
        versions = {"risk": risk_model and risk_model.version}
        results, scored, rows = [], [], []
        for item in batch:
            cbc = item.message
            assert isinstance(cbc, Cbc)
            checked = check(cbc, self._settings.arithmetic_tolerance)
            body = self._answer(item.id, cbc, checked, versions)
            results.append(Result("flags", item.device, body, item))
            if body["decision"] in ("release", "review") and self._risk.applies_to(cbc.age_years):
                scored.append(body)
                rows.append(risk.Row(item.id, cbc.patient_id, checked.trusted))
        scores = self._risk.score(rows, state, risk_model.model if risk_model else None)
        for body, score in zip(scored, scores, strict=True):
            body["risk"] = score
        return iter(results)

    def _answer(self, id: str, cbc: Cbc, checked: Checked, versions: dict[str, Any]) -> dict[str, Any]:
        critical: list[Flag] = []
        flags: list[Flag] = []
        decision = "none"
        if cbc.specimen == "patient":
            critical = critical_flags(checked, cbc.newborn, self._settings)
            alarms = [Flag("alarm", f"The analyzer reports: {alarm}", "review") for alarm in cbc.alarms or ()]
            flags = critical + checked.flags + alarms
            actions = {flag.action for flag in flags}
            decision = "hold" if "hold" in actions else "review" if "review" in actions else "release"
        return {
            "id": id,
            "sample_id": cbc.sample_id,
            "patient_id": cbc.patient_id,
            "measured_at": cbc.measured_at,
            "specimen": cbc.specimen,
            "decision": decision,
            "critical": bool(critical),
            "flags": flags,
            "values": checked.values,
            "risk": risk.NOT_APPLICABLE,
            "smear": None,
            "models": versions,
        }
