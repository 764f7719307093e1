"""A tube's manual differential: which one stands, whether it corrects the WBC, and its critical values."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import structs

from hemogate.pipelines.flags import Flag
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens import differential
from hemogate.pipelines.specimens.record import Assessment, Event, Run, Slide, Values
from hemogate.pipelines.specimens.settings import DifferentialSettings

# An analyzer that sends its count of all nucleated cells has taken the red ones out of its WBC.
_ALL_NUCLEATED_CELLS = {"uwbc", "tnc", "tnc_n", "tnc-n"}


class Outcome(NamedTuple):
    """The values that a count puts in a report. `wbc_note` says what its NRBC mean for the WBC."""

    values: Values
    uncorrected_wbc: float | None = None
    wbc_note: str | None = None
    # Nothing says whether the WBC includes NRBC. The values are by the analyzer's WBC, and cannot be reported.
    needs_choice: bool = False

    def require_choice(self) -> None:
        if self.needs_choice:
            raise UnusableInput(f"{self.wbc_note}; choose yes or no for `wbc_already_corrected`")


def has_results(slide: Slide) -> bool:
    return bool(slide.cells or slide.grades or slide.comments) or slide.platelet_estimate is not None


def after(earlier: Slide, event: Event) -> Slide:
    """A differential replaces the one before it. A signature replaces only the parts that it gives."""
    if (new := event.slide) is None or event.kind == "smear":
        return new or earlier
    count = new if new.cells else earlier
    choice = count if new.wbc_already_corrected is None else new
    estimate = earlier.platelet_estimate if new.platelet_estimate is None else new.platelet_estimate
    return structs.replace(
        count, grades=new.grades or earlier.grades, comments=new.comments or earlier.comments,
        platelet_estimate=estimate, wbc_already_corrected=choice.wbc_already_corrected, said_of=choice.said_of,
    )  # fmt: skip


def analyzer_corrects(run: Run, settings: DifferentialSettings) -> str | None:
    """How it is known that the run's WBC already leaves out nucleated red cells."""
    own = run.assessment
    for name in ("nrbc_pct", "nrbc_abs"):
        if own.values.get(name) is not None or name in own.withheld:
            return "the analyzer counted NRBC itself, and has left them out"
    if any(name.lower() in _ALL_NUCLEATED_CELLS for name in own.extras or ()):
        return "the analyzer sent an uncorrected count beside it"
    if run.device.casefold() in map(str.casefold, settings.analyzers_correct_wbc):
        return f"{run.device} always leaves NRBC out"
    return None


def is_known(run: Run, settings: DifferentialSettings) -> bool:
    """Whether the run or the settings say if its WBC includes nucleated red cells."""
    listed = run.device.casefold() in map(str.casefold, settings.analyzers_include_nrbc)
    return listed or analyzer_corrects(run, settings) is not None


def outcome(
    slide: Slide, measured: Values, by_hand: Values, source: Run, settings: DifferentialSettings
) -> Outcome:
    """`source` measured the WBC. It is corrected from that number each time, so never twice.

    corrected WBC = WBC × 100 / (100 + NRBC per 100 white cells)
    """
    values, nrbc = measured | by_hand, differential.nrbc_per_100(slide)
    if not nrbc or (wbc := values.get("wbc")) is None:
        return Outcome(differential.replacing(slide, values))
    said = slide.wbc_already_corrected if slide.said_of == source.device else None
    if "wbc" in by_hand:
        why_not: str | None = "a person entered it"
    elif said:
        why_not = "a person confirmed that the analyzer has corrected it"
    elif not (why_not := analyzer_corrects(source, settings)) and nrbc < settings.correct_wbc_from_nrbc:
        why_not = f"there are fewer than {settings.correct_wbc_from_nrbc:g} per 100 white cells"
    if why_not:
        note = f"WBC {wbc:g} is not corrected for NRBC: {why_not}"
        return Outcome(differential.replacing(slide, values), None, note)
    if said is None and not is_known(source, settings):
        note = f"Nothing shows whether {source.device} has left the {nrbc:g} NRBC per 100 out of its WBC of {wbc:g}"
        return Outcome(differential.replacing(slide, values), None, note, needs_choice=True)
    corrected: Values = {"wbc": round(wbc * 100 / (100 + nrbc), 2)}
    note = f"WBC is corrected from {wbc:g} to {corrected['wbc']:g} for {nrbc:g} NRBC per 100 white cells"
    return Outcome(corrected | differential.replacing(slide, values | corrected), wbc, note)


def estimate_criticals(slide: Slide | None, limits: Callable[[Values], Assessment]) -> list[Flag]:
    """A platelet estimate has the critical limits of the platelet count."""
    if slide is None or slide.platelet_estimate is None:
        return []
    flags = limits({"plt": slide.platelet_estimate}).flags
    return [structs.replace(flag, message=f"Estimated {flag.message}") for flag in flags]
