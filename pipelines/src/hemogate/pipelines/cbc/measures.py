"""A laboratory's metrics: decisions, flags, and the risk score's running statistics and errors."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import exp

from hemogate.pipelines.measures import Measure, Meter, Reading, each
from hemogate.pipelines.messages import Result
from hemogate.pipelines.risk.settings import RiskSettings
from hemogate.pipelines.risk.stream import LEARNED, learned_key
from hemogate.pipelines.risk.weighting import ANALYTES
from hemogate.pipelines.state import State

_LEARNERS = ("online", "batch")

DECISIONS = Measure(
    "cbc_decisions", "counter", "Blood counts, by decision; none is a control or a blank.",
    ("device", "decision"), each(("release", "review", "hold", "none")),
)  # fmt: skip
CRITICALS = Measure("cbc_criticals", "counter", "Blood counts with a critical value.", ("device",))
SHADOW = Measure(
    "cbc_shadow_decisions", "counter", "Decisions made, beside those of the proposed smear model.",
    ("made", "proposed"), list(product(("release", "review"), repeat=2)),
)  # fmt: skip
FLAGS = Measure("cbc_flags", "counter", "Flags raised, by the code of their rule.", ("code",))
MEAN = Measure(
    "running_mean",
    "gauge",
    "Adults' running mean in the analyte's unit; geometric for WBC and PLT.",
    ("analyte",),
)
ESTIMATES = Measure("risk_estimates", "counter", "Risk scores estimated.", ("learner",), each(_LEARNERS))
SQUARED_ERROR = Measure(
    "risk_squared_error",
    "counter",
    "Squared error of those estimates, in points².",
    ("learner",),
    each(_LEARNERS),
)


class CbcMeter(Meter):
    measures = (DECISIONS, CRITICALS, SHADOW, FLAGS, MEAN, ESTIMATES, SQUARED_ERROR)
    device_kind = "cbc"

    def __init__(self, settings: RiskSettings) -> None:
        self._settings = settings

    def tally(self, results: Mapping[str, Sequence[Result]]) -> Iterator[Reading]:
        if not (answers := results.get("flags")):
            return
        decided = Counter(
            [(answer.device, answer.body["decision"], answer.body["critical"]) for answer in answers]
        )
        for (device, decision, critical), count in decided.items():
            yield DECISIONS, (device, decision), count
            if critical:
                yield CRITICALS, (device,), count
        for code, count in Counter(
            [flag.code for answer in answers for flag in answer.body["flags"]]
        ).items():
            yield FLAGS, (code,), count
        shadowed = [answer.body for answer in answers if "shadow" in answer.body]
        for labels, count in Counter(
            [(body["decision"], body["shadow"]["decision"]) for body in shadowed]
        ).items():
            yield SHADOW, labels, count
        risks = [risk for answer in answers if (risk := answer.body["risk"])["state"] == "ready"]
        for learner in _LEARNERS:
            errors = [
                estimate - risk["score"]
                for risk in risks
                # A learner that has no estimate yet gives None or NaN.
                if (estimate := risk["predicted"][learner]) is not None and estimate == estimate
            ]
            yield ESTIMATES, (learner,), len(errors)
            yield SQUARED_ERROR, (learner,), sum([error * error for error in errors])

    def read(self, state: State) -> Iterator[Reading]:
        if (learned := state.get(LEARNED, learned_key(self._settings))) is not None:
            for name, mean in zip(
                ANALYTES, learned.statistics.scale(self._settings).mean.tolist(), strict=True
            ):
                yield (
                    MEAN,
                    (name,),
                    exp(mean) if self._settings.log_counts and name in ("wbc", "plt") else mean,
                )
