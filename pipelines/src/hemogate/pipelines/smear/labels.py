"""A tube's smear and its count, as an example for the next model."""

from collections.abc import Iterable

from hemogate.pipelines.cbc.checks import check
from hemogate.pipelines.cbc.completing import as_on_record
from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.cbc.rules import Rules
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.smear.examples import PAIRS, Example
from hemogate.pipelines.smear.model import variables_of
from hemogate.pipelines.specimens.record import Specimen
from hemogate.pipelines.specimens.work import ALREADY_OPEN
from hemogate.pipelines.state import State

MODEL_NAME = "smear"
AUDIT_CODE, MODEL_CODE = "smear.audit", "smear.model"
REQUIRED = ".required"


def review_code(flag: Flag) -> str:
    """The flag's code. A `required` flag gets a suffix, so that no model can learn to waive it."""
    return flag.code + REQUIRED if flag.required else flag.code


def review_codes(flags: Iterable[Flag]) -> list[str]:
    """The codes of the flags that a model would have to waive to release the sample."""
    return sorted({review_code(flag) for flag in flags if flag.action != "note" or flag.waived})


def keep_example(specimen: Specimen, state: State, rules: Rules, tolerance: float) -> None:
    """Store the example that follows from the tube's current record, or delete it if there is none."""
    example = _example(specimen, state, rules, tolerance)
    state.put(PAIRS, specimen.id, example, subject=specimen.patient_key)


def _example(specimen: Specimen, state: State, rules: Rules, tolerance: float) -> Example | None:
    """The tube's current smear, paired with the first run that it covers and that was neither held nor doubtful."""
    if (smear := specimen.smear()) is None or specimen.status == "cancelled" or specimen.identity:
        return None
    for run in specimen.runs:
        flags = {flag.code: flag for flag in run.assessment.flags}
        if run.id not in smear.runs or run.decision == "hold":
            continue
        if (cbc := state.message_of(Cbc, run)) is None or cbc.doubtful:
            continue
        if specimen.order:
            cbc = as_on_record(cbc, specimen, run.at, state.rack.zone)
        own = {
            code: flag
            for code, flag in flags.items()
            if not code.startswith(("rerun.", "sender.", *ALREADY_OPEN))
        }
        sent = {code for code, flag in own.items() if flag.action == "review"} - {AUDIT_CODE}
        waived = {code for code, flag in own.items() if flag.waived}
        return Example(
            run.id,
            specimen.sample_id,
            specimen.patient_key,
            run.at if run.measured_at else 0.0,
            smear.read_at or smear.at,
            variables_of(cbc, check(cbc, tolerance).trusted, rules.alarms_of(cbc)),
            review_codes(own[code] for code in (sent | waived) - {MODEL_CODE}),
            bool(sent),
            flags[AUDIT_CODE].value or 0.0 if AUDIT_CODE in flags else 0.0,
            bool(smear.abnormal),
            smear.findings,
            cbc.simulated,
        )
    return None
