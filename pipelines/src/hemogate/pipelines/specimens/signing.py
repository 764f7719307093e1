"""The report that a person signs: the run that they pick, the tests of other runs, and what people entered.

It is built from the entries that stand, so it survives a cancellation, a withdrawal or a new id.
"""

from msgspec import structs

from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens import differential, microscopy, panels, referral, reports, work
from hemogate.pipelines.specimens.marks import flagged
from hemogate.pipelines.specimens.record import (
    EXTRA,
    Call,
    Event,
    Extras,
    Report,
    Run,
    Slide,
    Specimen,
    Values,
)
from hemogate.pipelines.specimens.release import disagreements, usable
from hemogate.pipelines.specimens.settings import SpecimenSettings

# The run that each test's number is taken from. An extra's name begins with `EXTRA`.
Sources = dict[str, Run]

# A run without one of these is a rerun of single tests, and not of the whole count.
_WHOLE_COUNT = ("wbc", "hgb", "plt")


def _tests(run: Run) -> list[str]:
    measured = [name for name, value in run.assessment.values.items() if value is not None]
    return [*measured, *(EXTRA + name for name in run.assessment.extras or ())]


def _signatures(specimen: Specimen) -> list[Event]:
    """The verifications that stand, since the last cancellation that does."""
    events = specimen.standing("autoverify", "verify", "correct", "cancel")
    return events[max((at + 1 for at, event in enumerate(events) if event.kind == "cancel"), default=0) :]


def entries(specimen: Specimen) -> list[Event]:
    """The verifications that stand and the manual differential that does, oldest first."""
    wanted = [*_signatures(specimen), specimen.differential()]
    return [event for event in specimen.events if any(event is each for each in wanted)]


def signed_sources(specimen: Specimen) -> Sources:
    sources: Sources = {}
    for event in _signatures(specimen):
        picked = specimen.run(event.run) if event.run else None
        # An automatic addition picks no run.
        sources = dict.fromkeys(_tests(picked), picked) if picked else sources
        sources |= {name: run for name, id in event.sources.items() if (run := specimen.run(id))}
    return sources


def pick_run(specimen: Specimen, entry: Event, settings: SpecimenSettings) -> Run:
    """The run that a person names. With none named, there must be nothing to choose between."""
    waiting = work.undecided(specimen)
    said = {flag.code for run in waiting for flag in run.assessment.flags}
    if "sender.cancelled" in said and not (entry.run and entry.reason):
        raise UnusableInput(
            "the sender has cancelled a result; cancel the tube, or give a `run` and a `reason`"
        )
    if entry.run is not None:
        if (named := specimen.run(entry.run)) is None:
            raise UnusableInput(f"this tube has no run {entry.run!r}")
        return named
    signed = [run for event in _signatures(specimen) if event.run and (run := specimen.run(event.run))][-1:]
    if signed and "sender.corrected" in said:
        raise UnusableInput("the analyzer has sent a correction; name the `run` to report")
    runs = [*signed, *waiting] if signed else usable(specimen) or specimen.runs
    for at, run in enumerate(runs):
        for other in runs[:at]:
            if names := disagreements(other.assessment.values, run.assessment.values, settings):
                labels = ", ".join(ANALYTES[name].label for name in names)
                raise UnusableInput(f"the runs disagree in {labels}; name the `run` to report")
    if signed and any(
        flag.code.startswith("rerun.disagrees.") for run in waiting for flag in run.assessment.flags
    ):
        raise UnusableInput("a rerun disagrees with the report; name the `run` to report")
    return signed[0] if signed else next((run for run in reversed(runs) if run.decision != "hold"), runs[-1])


def has_fault(run: Run) -> bool:
    """Whether its hold keeps back measured numbers, and is not just for a missing result."""
    return any(run.assessment.values[name] is not None for name in run.assessment.pending)


def sources_for(specimen: Specimen, picked: Run, settings: SpecimenSettings) -> Sources:
    """The picked run's tests, then those that were signed before, and then those of runs that agree.

    No value is taken from a run that a person has decided against.
    """
    before, own = signed_sources(specimen), picked.assessment.values
    is_partial = picked is not specimen.runs[0] and any(name not in own for name in _WHOLE_COUNT)
    keeps = is_partial or any(run is picked for run in before.values())
    sources = {
        name: run
        for name, run in before.items()
        if keeps or not disagreements(run.assessment.values, own, settings)
    }
    sources |= dict.fromkeys(_tests(picked), picked)
    decided = work.answered_by(specimen, "verify", "correct")
    for run in reversed(usable(specimen)):
        if run is picked or run.id in decided or (has_fault(run) and not is_partial):
            continue
        # A rerun of single tests is there to replace them.
        taken = {
            name: value for name, value in values_of(sources).items() if not (is_partial and name in own)
        }
        if not disagreements(taken, run.assessment.values, settings):
            sources = dict.fromkeys(_tests(run), run) | sources
        elif is_partial and not before:
            raise UnusableInput(
                "the other runs disagree; name one of them as `run`, and enter this run's `values`"
            )
    return sources


def values_of(sources: Sources) -> Values:
    return {name: run.assessment.values[name] for name, run in sources.items() if not name.startswith(EXTRA)}


def _by_hand(specimen: Specimen, entry: Event, measured: Values, settings: SpecimenSettings) -> Event:
    """All that people have entered. A value lasts until a run is picked that measures it otherwise."""
    hand, earlier = Event(entry.id, entry.kind, entry.author, entry.at), None
    # What the analyzer had measured where a person entered a value.
    overruled: Values = {}
    for event in (*entries(specimen), entry):
        run = specimen.run(event.run) if event.run else None
        for name, value in list(hand.values.items()) if run and run is not earlier else ():
            if run is None or (now := run.assessment.values.get(name)) is None or name in event.values:
                continue
            if (was := overruled[name]) is None or not settings.agree(name, was, now):
                del hand.values[name]
            elif event is entry and (value is None or not settings.agree(name, value, now)):
                entered = "withheld" if value is None else f"entered as {value:g}"
                label = ANALYTES[name].label
                raise UnusableInput(f"{label} was {entered}, and this run has {now:g}; say which in `values`")
        for name in event.values:
            source = specimen.run(event.sources.get(name, event.run or ""))
            overruled[name] = source.assessment.values.get(name) if source else None
        if event.slide:
            hand.slide = microscopy.after(hand.slide or Slide(), event)
            recounted = differential.replacing(event.slide, measured)
            hand.values = {name: value for name, value in hand.values.items() if name not in recounted}
        hand.values, earlier = hand.values | event.values, run or earlier
        hand.morphology, hand.comment = event.morphology or hand.morphology, event.comment or hand.comment
    return hand


def signed(
    specimen: Specimen, run: Run, sources: Sources, entry: Event, settings: SpecimenSettings
) -> Report:
    """`entry` names the picked run, and is not yet in the trail."""
    report = reports.draft(specimen, run, "corrected" if specimen.had_final else "final", entry.id, entry.at)
    last = specimen.report if specimen.report and not specimen.report.retracts else None
    # Every test of the last report stays in this one, with no result if it has none.
    measured = dict.fromkeys([*(last.values if last else ()), *run.assessment.values]) | values_of(sources)
    wbc_run = sources.get("wbc", run)
    if entry.slide and entry.slide.wbc_already_corrected is not None:
        entry.slide.said_of = wbc_run.device
    hand = _by_hand(specimen, entry, measured, settings)
    entered = hand.values
    if hand.slide and microscopy.has_results(hand.slide):
        counted = microscopy.outcome(hand.slide, measured, entered, wbc_run, settings.differential)
        counted.require_choice()
        entered, report.uncorrected_wbc = counted.values | entered, counted.uncorrected_wbc
        report.slide, report.differential = hand.slide, differential.shares(hand.slide)
    report.values, report.entered = measured | entered, list(entered)
    if report.differential and last:
        # A class of cell that a recount no longer finds is corrected to none.
        report.differential = dict.fromkeys(last.differential, 0.0) | report.differential
    report.absolute_counts = differential.absolute_counts(report.differential, report.values.get("wbc"))
    report.referred, report.answer = bool(referral.open_referral(specimen)), referral.answer_of(specimen)
    if all(value is None for value in report.values.values()):
        raise UnusableInput("there is no value to report; cancel the tube")
    extras: Extras = {name: (None, unit) for name, (_, unit) in ((last and last.extras) or {}).items()}
    for name, source in sources.items():
        if name.startswith(EXTRA) and source.assessment.extras:
            extras[name.removeprefix(EXTRA)] = source.assessment.extras[name.removeprefix(EXTRA)]
    report.extras = extras or None
    report.marks = {
        name: "A"
        for name, source in sources.items()
        if name not in entered and name in flagged(source.assessment.flags)
    }
    if report.slide and "nrbc" in differential.findings(report.slide):
        report.marks |= dict.fromkeys(("nrbc_pct", "nrbc_abs"), "A")
    # A value that a person entered has the range of the one that it replaces.
    report.ranges = {
        name: ranges[name]
        for name in report.values
        if name in (ranges := sources.get(name, run).assessment.ranges)
    }
    smear = specimen.smear()
    found = smear.findings if smear and not _has_answered(specimen, smear, entry) else []
    report.morphology, report.comment = list(dict.fromkeys([*hand.morphology, *found])), hand.comment
    # The flags were advice to the person who has now decided.
    report.verified_by, report.reason, report.flags = entry.author, entry.reason, _covering_calls(run)
    return _with_changes(report, last) if specimen.had_final else report


def _covering_calls(run: Run) -> list[str]:
    """The notes on earlier tubes' calls that stand in for one about this run."""
    excused = {flag.code.replace("critical.", "called.") for flag in run.criticals if flag.called_before}
    return [f"{flag.code}: {flag.message}" for flag in run.assessment.flags if flag.code in excused]


def _has_answered(specimen: Specimen, smear: Event, entry: Event) -> bool:
    """Whether a person has written the morphology since this smear was entered."""
    since = [event for event in _signatures(specimen) if event.revision > smear.revision]
    return any(event.morphology for event in (*since, entry))


def _results(report: Report) -> dict[str, object]:
    return {
        **report.values,
        **differential.results(report),
        **{EXTRA + name: extra for name, extra in (report.extras or {}).items()},
    }


def _with_changes(report: Report, last: Report | None) -> Report:
    if last is None or not last.signed:
        return structs.replace(report, changed=list(_results(report)))
    now, kept = _results(report), findings_and_comments(report)
    return structs.replace(
        report,
        changed=[name for name, was in _results(last).items() if now.get(name) != was],
        retracted=[text for text in findings_and_comments(last) if text not in kept],
    )


def findings_and_comments(report: Report) -> list[str]:
    """They go to the LIS as notes, which have no status of their own to say that one is taken back."""
    comments = [*(report.slide.comments if report.slide else ()), report.comment]
    return [*differential.finding_labels(report.morphology), *filter(None, comments)]


def calls_of(specimen: Specimen) -> list[Call]:
    calls = [each for each in specimen.standing("acknowledge") if each.called]
    return [Call(each.author, each.at, each.told or "", each.read_back) for each in calls]


def called_and_gone(specimen: Specimen, report: Report) -> list[str]:
    """What the ward was told is critical, and the report does not bear out."""
    found = differential.reported_findings(report)
    gone = {}
    for call in specimen.standing("acknowledge"):
        for code, value in call.called.items():
            if finding := differential.finding_of(code):
                if finding not in found:
                    gone[code] = differential.FINDINGS[finding]
            elif (name := code.partition(".")[2].rpartition(".")[0]) in ANALYTES:
                marks = (report.marks.get(name), report.estimate_mark if name == "plt" else None)
                if ("LL" if code.endswith(".low") else "HH") not in marks:
                    gone[code] = (
                        f"{ANALYTES[name].label} {'off the scale' if value is None else f'{value:g}'}"
                    )
    return list(gone.values())


def same_content(one: Report, other: Report) -> bool:
    fields: tuple[str, ...] = (
        "sample_id",
        "patient_id",
        "values",
        "differential",
        "morphology",
        "comment",
        "extras",
    )
    fields += ("slide", "referred", "answer")
    calls_stand = all(call in other.calls for call in one.calls)
    is_filed = panels.answered(other.order, other.values) <= panels.answered(one.order, one.values)
    is_same = all(getattr(one, name) == getattr(other, name) for name in fields)
    return one.signed and calls_stand and is_filed and is_same
