"""The one release decision: a run's own assessment, seen against its tube."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import structs

from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.flags import Flag, strictest
from hemogate.pipelines.specimens import differential, panels, work
from hemogate.pipelines.specimens.identity import COUNTER_SECONDS
from hemogate.pipelines.specimens.record import Event, Report, Run, Specimen, Values
from hemogate.pipelines.specimens.settings import SpecimenSettings

_REVIEW_OPEN = Flag("rerun.review_open", "An earlier run of this tube is not verified yet", "review")
_CRITICAL_OPEN = Flag(
    "rerun.critical_open",
    "An earlier run of this tube has a critical value that is not acknowledged",
    "review",
)
_CANCELLED = Flag("rerun.cancelled", "This tube was cancelled, and has been run again", "review")
ORDER_CANCELLED = Flag("order.cancelled", "The LIS has cancelled this tube's order", "hold")
_ABNORMAL_SMEAR = Flag(
    "smear.abnormal", "This tube has an abnormal smear, which nobody has verified", "review"
)
# It is stored in flags' messages, and `as_first_run` matches on its wording.
_ANSWERED = ". This tube was reviewed for it"
_LATE = Flag(
    "rerun.late",
    f"This run is over {COUNTER_SECONDS // 3600} hours from this id's first run. Check that it is the same tube",
    "review",
)


def decide(specimen: Specimen, run: Run, labels: Sequence[Event], settings: SpecimenSettings) -> None:
    """Settle a run's flags and decision, before it joins the tube's other runs. `labels` join it too."""
    assessment = run.assessment
    if not (assessment.flags or specimen.identity or specimen.runs or labels or specimen.order):
        return
    flags = assessment.flags
    if specimen.runs and specimen.reported:
        flags = _without_answered(specimen, flags) + list(_as_rerun(specimen, run, settings))
    elif specimen.order and work.is_cancelled(specimen):
        flags = [*flags, _CANCELLED]
    flags = flags + specimen.identity + ([ORDER_CANCELLED] if panels.is_cancelled(specimen.order) else [])
    smears = (specimen.smear(), *labels) if specimen.reported and specimen.signed_report is None else ()
    if strictest(flags) == "release" and any(smear and smear.abnormal for smear in smears):
        flags.append(_ABNORMAL_SMEAR)
    if specimen.order and specimen.signed_report is None and (lack := _incomplete(specimen, run)):
        assessment.replaceable |= strictest(flags) == "release"
        flags.append(lack)
    assessment.flags = flags
    run.decision = strictest(flags)
    # A critical value that has been called is still never released, but it asks nothing more of anyone.
    new = [flag for flag in flags if not (flag.critical and was_called(specimen, flag, settings))]
    run.needs_call = any(flag.critical for flag in new)
    run.needs_decision = strictest(new if specimen.signed_report is not None else flags) != "release"


def _incomplete(specimen: Specimen, run: Run) -> Flag | None:
    """A final would close the panel in the LIS."""
    names = set(run.assessment.values)
    for earlier in usable(specimen):
        names.update(earlier.assessment.values)
    if not (lacking := panels.lacking(specimen.order, names)):
        return None
    labels = ", ".join(panels.TESTS[test].lower() for test in lacking)
    return Flag(panels.INCOMPLETE, f"Ordered in the same panel, and not run: {labels}", "review")


def replaces(run: Run, earlier: Run, settings: SpecimenSettings) -> bool:
    """A run that is not held takes the place of one with a technical fault, if it repeats all of its tests.

    If only a daily sample number joins them, it may be another person's, so it must also agree with the sound values.
    The same holds for a run that completes a panel, since nothing was wrong with the earlier run.
    """
    old, new = earlier.assessment, run.assessment
    if not old.replaceable or strictest(new.flags) == "hold" or not new.values.keys() >= old.values.keys():
        return False
    sound = {name: value for name, value in old.values.items() if name not in old.pending}
    must_agree = run.by_counter or any(flag.code == panels.INCOMPLETE for flag in old.flags)
    return not (must_agree and disagreements(sound, new.values, settings))


def was_called(specimen: Specimen, flag: Flag, settings: SpecimenSettings) -> bool:
    """Whether it needs no call: this tube had one about the same value, or an earlier tube's call covers it."""
    if flag.called_before:
        return True
    excused = {each.code: each.value for run in specimen.runs for each in run.criticals if each.called_before}
    for called in (excused, *(call.called for call in specimen.standing("acknowledge"))):
        if flag.code in called:
            told = called[flag.code]
            if told is None or flag.value is None or settings.agree(flag.analyte or "", told, flag.value):
                return True
    return False


def disagreements(first: Values, second: Values, settings: SpecimenSettings) -> list[str]:
    return [
        name
        for name, value in second.items()
        if value is not None and (other := first.get(name)) is not None
        if not settings.agree(name, other, value)
    ]


def usable(specimen: Specimen) -> list[Run]:
    """The runs that a report may draw on."""
    if not specimen.runs:
        return []
    cancelled = work.answered_by(specimen, "cancel")
    return [run for run in specimen.runs if not run.replaced and run.id not in cancelled]


def as_first_run(flags: list[Flag]) -> list[Flag]:
    """A rerun's flags, without what its tube had added or answered."""
    return [
        structs.replace(flag, action="review", message=flag.message.removesuffix(_ANSWERED))
        if flag.message.endswith(_ANSWERED)
        else flag
        for flag in flags
        if not flag.code.startswith("rerun.") and flag not in (_ABNORMAL_SMEAR, ORDER_CANCELLED)
    ]


def _without_answered(specimen: Specimen, flags: list[Flag]) -> list[Flag]:
    known = work.reviewed_reasons(specimen)
    return [
        structs.replace(flag, action="note", message=flag.message + _ANSWERED)
        if flag.action == "review" and not flag.critical and work.reason_of(flag) in known
        else flag
        for flag in flags
    ]


def _as_rerun(specimen: Specimen, run: Run, settings: SpecimenSettings) -> Iterator[Flag]:
    if work.is_cancelled(specimen):
        yield _CANCELLED
    if work.awaits_call(specimen):
        yield _CRITICAL_OPEN
    elif work.is_unverified(specimen):
        yield _REVIEW_OPEN
    earlier, values = usable(specimen), run.assessment.values
    if earlier and abs(run.at - specimen.at) >= COUNTER_SECONDS:
        yield _LATE
    if report := specimen.signed_report:
        yield from _against_report(specimen, report, values, settings)
    elif earlier:
        before: Values = {
            name: value
            for each in earlier
            for name, value in each.assessment.values.items()
            if value is not None
        }
        yield from (_differs(name, before, values) for name in disagreements(before, values, settings))


def _against_report(
    specimen: Specimen, report: Report, values: Values, settings: SpecimenSettings
) -> Iterator[Flag]:
    if report.slide and (reported := specimen.run(report.run)):
        # A rerun that repeats a number which a manual count replaced is no disagreement.
        replaced = differential.replacing(report.slide, values)
        known = {name: reported.assessment.values.get(name) for name in replaced} | {
            "wbc": report.uncorrected_wbc
        }
        differing = disagreements(known, values, settings)
        values = {
            name: value for name, value in values.items() if known.get(name) is None or name in differing
        }
    # A number in place of one that a person withheld needs a person again.
    withheld = [
        name for name in report.entered if report.values[name] is None and values.get(name) is not None
    ]
    for name in disagreements(report.values, values, settings) + withheld:
        yield _differs(name, report.values, values)


def _differs(name: str, before: Mapping[str, float | None], now: Mapping[str, float | None]) -> Flag:
    analyte, earlier = ANALYTES[name], before[name]
    was = "no result" if earlier is None else f"{earlier:g}"
    message = f"{analyte.label} is {now[name]:g} in this run, and was {was} in this tube ({analyte.unit})"
    return Flag(f"rerun.disagrees.{name}", message, "review", name, now[name])
