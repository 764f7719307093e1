"""Which of a smear's values and findings need a call. It runs after every other step on a tube with a smear.

A count's absolute values depend on the run and the patient, and either can change after it was entered.
"""

from collections.abc import Callable
from itertools import chain

from msgspec import structs

from hemogate.pipelines.flags import Flag
from hemogate.pipelines.specimens import differential, microscopy, release, signing, slide_steps, work
from hemogate.pipelines.specimens.differential import CALLED_FINDING, finding_of
from hemogate.pipelines.specimens.lifecycle import Limits
from hemogate.pipelines.specimens.record import Slide, SmearCriticals, Specimen
from hemogate.pipelines.specimens.settings import SpecimenSettings


def finding_flags(findings: list[str], called: set[str]) -> list[Flag]:
    """`called` are the codes in the calls about the patient's recent tubes."""
    return [
        Flag(
            CALLED_FINDING + name, f"{differential.FINDINGS[name]} on the smear", "review",
            called_before=CALLED_FINDING + name in called,
        )
        for name in findings
    ]  # fmt: skip


def judge(
    specimen: Specimen,
    limits: Limits,
    findings: Callable[[list[str]], list[Flag]],
    settings: SpecimenSettings,
    now: float,
) -> bool:
    """Returns whether the record changed. As on a run, a critical value outlasts a rerun and a cancellation."""
    before, slide = specimen.on_smear, slide_steps.standing_slide(specimen)
    was = before or SmearCriticals()
    specimen.on_smear = found = _of_counts(specimen, slide, was, limits, settings)
    # An earlier tube's call excuses a finding only while it stands, until the finding has been reported.
    reported = differential.reported_findings(specimen.signed_report)
    known = {
        flag.code: flag for flag in was.flags if not flag.called_before or finding_of(flag.code) in reported
    }
    found.flags += [known.get(flag.code, flag) for flag in findings(_entered_findings(specimen, slide))]
    found.since = was.since if found.flags else None
    if work.untold_of_smear(specimen) and (
        found.since is None or any(call.at >= found.since for call in specimen.standing("acknowledge"))
    ):
        found.since = now
    specimen.on_smear = found if found.flags or found.ranges else None
    if specimen.on_smear == before and work.awaits_call(specimen) == (specimen.queue == "critical"):
        return False
    specimen.status, specimen.queue = work.status_and_queue(specimen)
    return True


def _of_counts(
    specimen: Specimen, slide: Slide, was: SmearCriticals, limits: Limits, settings: SpecimenSettings
) -> SmearCriticals:
    """Each critical value by the latest run that gives it. Those of a report were called when it was signed."""
    flags, ranges = {flag.code: flag for flag in was.flags if not finding_of(flag.code)}, was.ranges
    report = specimen.signed_report
    is_signed = report is not None and report.slide == slide
    for run in slide_steps.wbc_runs(specimen) if specimen.runs and microscopy.has_results(slide) else ():
        if is_signed and run not in work.undecided(specimen):
            continue
        found = slide_steps.expected(specimen, slide, run, settings)
        judged = limits(found.values)
        own = [flag for flag in judged.flags if flag.analyte != "wbc" or found.uncorrected_wbc]
        flags |= {flag.code: flag for flag in (*own, *microscopy.estimate_criticals(slide, limits))}
        ranges = judged.ranges
    fresh = [structs.replace(flag, called_before=False) for flag in flags.values()]
    told = [
        structs.replace(flag, called_before=release.was_called(specimen, flag, settings)) for flag in fresh
    ]
    return SmearCriticals(told, ranges)


def _entered_findings(specimen: Specimen, slide: Slide) -> list[str]:
    """What people ticked, counted or typed on the tube.

    A label from another system may be an old one or a machine's. It neither asks for a call nor ends one.
    """
    entered = [event for event in specimen.standing("smear") if event.on_record][-1:]
    entries = signing.entries(specimen)
    written = [event.morphology for event in entries if event.morphology][-1:]
    comment = [event.comment for event in entries if event.comment][-1:]
    answer = [event.interpretation or "" for event in specimen.standing("answer")[-1:]]
    found = chain(*(event.findings for event in entered), *written, differential.findings(slide))
    return [*found, *slide.comments, *comment, *answer]
