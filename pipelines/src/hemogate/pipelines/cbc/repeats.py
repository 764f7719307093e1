"""Returning repeated critical values to the queue, once the call that covered them no longer stands."""

from collections.abc import Collection

from msgspec import structs

from hemogate.pipelines.cbc.history import Called
from hemogate.pipelines.specimens import lifecycle, work
from hemogate.pipelines.specimens.differential import finding_of
from hemogate.pipelines.specimens.patients import MERGES, id_in_key
from hemogate.pipelines.specimens.record import Specimen
from hemogate.pipelines.state import State


def requeue_uncovered(
    called: Specimen,
    patient_key: str,
    before: list[Called],
    after: list[Called],
    state: State,
    critical: Collection[str] = (),
) -> None:
    """`before` and `after` are the patient's calls on either side of a change to the tube `called`.

    `critical` are its analytes that are still critical. A call about a value that proved wrong covers nothing.
    """
    was, now = (
        {code: call.at for call in calls if call.specimen_id == called.id for code in call.values}
        for calls in (before, after)
    )
    if not (lost := {code: at for code, at in was.items() if not (code in now and _stands(code, critical))}):
        return
    if called.patient_key != patient_key and state.get(MERGES, patient_key) is not None:
        # The LIS has merged the patient into another. The call stands, and the repeats move with it.
        return
    others = [call for call in after if call.specimen_id != called.id]
    for tube in state.rack.of_patient(id_in_key(patient_key)):
        if tube.id == called.id or not tube.runs or tube.patient_key != patient_key:
            continue
        # A repeat is covered by the latest call before it, which may be another tube's.
        codes = {
            code
            for code, at in lost.items()
            if at <= tube.runs[-1].at
            if not any(code in call.values and at <= call.at <= tube.at for call in others)
        }
        if _ask_for_call(tube, codes, called.touched_at):
            lifecycle.settle(tube, called.touched_at)
            state.rack.put(tube)


def _stands(code: str, critical: Collection[str]) -> bool:
    """`code` is that of a finding, or else `critical.<analyte>.<side>`."""
    return bool(finding_of(code)) or code.split(".")[1] in critical


def _ask_for_call(tube: Specimen, codes: set[str], now: float) -> bool:
    """Returns whether any of these critical values had been covered."""
    acknowledged, changed = work.answered_by(tube, "acknowledge"), False
    for run in tube.runs:
        uncovered = {
            flag.code: structs.replace(flag, called_before=False)
            for flag in run.criticals
            if flag.called_before and flag.code in codes
        }
        if not uncovered:
            continue
        notes = {code.replace("critical.", "called.") for code in uncovered}
        run.assessment.flags = [
            uncovered.get(flag.code, flag) for flag in run.assessment.flags if flag.code not in notes
        ]
        run.needs_call = changed = True
        run.critical_since = (run.critical_since or {}) | dict.fromkeys(uncovered, now)
        if run.id in acknowledged:
            # The run has had a call, which may have been about another value.
            tube.entered_criticals = [*tube.entered_criticals, *uncovered.values()]
    return changed
