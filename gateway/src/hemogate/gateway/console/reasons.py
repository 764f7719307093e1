"""Why a tube waits for a person, and what is to be said in its call."""

from typing import NamedTuple

from hemogate.pipelines.flags import Flag
from hemogate.pipelines.specimens import panels, referral, slide_steps, work
from hemogate.pipelines.specimens.differential import finding_labels
from hemogate.pipelines.specimens.marks import marked
from hemogate.pipelines.specimens.record import Run, Specimen
from hemogate.pipelines.specimens.settings import SpecimenSettings


class Reason(NamedTuple):
    """A flag in its latest run's words, and the numbers of the runs that have it."""

    flag: Flag
    runs: list[int]
    # A person has decided on those runs or, for a critical value, no call is due.
    settled: bool
    # Of a critical value: what a manual count has made of it, and why no call is due.
    notes: list[str]


def _urgency(flag: Flag) -> tuple[bool, int]:
    return not flag.critical, ("hold", "review", "note").index(flag.action)


def by_urgency(flags: list[Flag]) -> list[Flag]:
    return sorted(flags, key=_urgency)


def _without_repeats(flags: list[Flag]) -> list[Flag]:
    """A rule's limit adds nothing beside the critical limit that the same number has passed."""
    critical = {(flag.analyte, flag.value) for flag in flags if flag.critical and flag.value is not None}
    return [
        flag
        for flag in flags
        if not (
            flag.rule and flag.code.endswith((".low", ".high")) and (flag.analyte, flag.value) in critical
        )
    ]


def _recounted(tube: Specimen, run: Run, flag: Flag, settings: SpecimenSettings) -> float | None:
    """The number that a manual count has put in the place of this one."""
    if not (slide := slide_steps.standing_slide(tube)).cells:
        return None
    value = slide_steps.expected(tube, slide, run, settings).values.get(flag.analyte or "")
    return None if value == flag.value else value


def _why_no_call(tube: Specimen, flag: Flag) -> str:
    told = [call.called[flag.code] for call in tube.standing("acknowledge") if flag.code in call.called]
    if flag.value in told or None in told:
        return "called"
    if told:
        return f"the call gave {told[-1]:g}"
    if any(each.code == flag.code and each.called_before for run in tube.runs for each in run.criticals):
        return "called for an earlier tube"
    return "not called, as another run was reported"


def reasons(tube: Specimen, flags: list[list[Flag]], settings: SpecimenSettings) -> list[Reason]:
    """Each reason once, however many runs have it. `flags` are each run's. Every critical number is shown."""
    found: dict[tuple[str, object], Reason] = {}
    uncalled, undecided, untold = work.uncalled(tube), work.undecided(tube), work.untold(tube)
    turned_critical = {flag.code for flag in untold} & {flag.code for flag in tube.entered_criticals}
    for number, (run, own) in enumerate(zip(tube.runs, flags, strict=True), 1):
        for flag in _without_repeats(own):
            # One that turned critical after its run's call is shown with the others that wait for one.
            if flag in untold or (flag.code.startswith("rerun.") and flag.code in work.ALREADY_OPEN):
                continue
            key = work.reason_of(flag), flag.value if flag.critical else flag.action
            earlier = found.get(key, Reason(flag, [], True, []))
            is_open = run in (uncalled if flag.critical else undecided) or flag.code in turned_critical
            settled, notes = earlier.settled and not is_open, []
            if flag.critical and (value := _recounted(tube, run, flag, settings)) is not None:
                notes.append(f"the manual count makes it {value:g}")
            if flag.critical and (settled or flag.called_before):
                notes.append("called for an earlier tube" if flag.called_before else _why_no_call(tube, flag))
            found[key] = Reason(flag, sorted({*earlier.runs, number}), settled, notes)
    return sorted(found.values(), key=lambda reason: (reason.settled, _urgency(reason.flag)))


def to_say(tube: Specimen, settings: SpecimenSettings) -> list[str]:
    """The critical values to tell in the call. Where a manual count has changed one, its number is given."""
    untold = work.untold(tube)
    said = [flag.message for flag in untold]
    for run in reversed(work.uncalled(tube)):
        for flag in run.criticals:
            if (value := _recounted(tube, run, flag, settings)) is None:
                said.append(flag.message)
            elif not any((each.code, each.value) == (flag.code, value) for each in untold):
                said.append(f"{flag.message}, but the manual count makes it {value:g}")
    return list(dict.fromkeys(said))


def why(tube: Specimen) -> list[str]:
    """The line under a tube in the list."""
    runs = [*work.uncalled(tube), *work.undecided(tube)] or tube.runs[-1:]
    of_runs = [flag for run in runs for flag in _without_repeats(run.assessment.flags)]
    flags = by_urgency([*tube.identity, *work.untold(tube), *of_runs])
    to_call = [flag.message for flag in flags if flag.critical and tube.queue == "critical"]
    return list(dict.fromkeys([*to_call, *_standing_reasons(tube), *(flag.message for flag in flags)]))


def _standing_reasons(tube: Specimen) -> list[str]:
    """Why it is open, apart from its runs' flags."""
    again = "To be run again" if work.awaits_rerun(tube) else None
    asked = referred.reason if (referred := referral.open_referral(tube)) else None
    seen = ", ".join(finding_labels(smear.findings)) if (smear := tube.smear()) else ""
    return list(
        filter(
            None,
            [again, asked, seen and f"Smear: {seen}", tube.reopened, None if tube.queue else awaited(tube)],
        )
    )


def awaited(tube: Specimen) -> str:
    missing = [] if tube.status == "cancelled" else panels.awaited(tube)
    return f"No result yet: {', '.join(panels.TESTS[test].lower() for test in missing)}" if missing else ""


def marked_values(tube: Specimen) -> str:
    """A tube's values that are out of range, for its row in the list: its report's, unless a later run waits."""
    waiting = [run.assessment for run in tube.runs if run in (*work.uncalled(tube), *work.undecided(tube))]
    latest = tube.runs[-1].assessment if tube.runs else None
    shown = (waiting[-1] if waiting else tube.signed_report) if tube.signed_report else latest
    return (
        marked(shown.values, {name: mark for name, mark in shown.marks.items() if mark != "A"})
        if shown
        else ""
    )
