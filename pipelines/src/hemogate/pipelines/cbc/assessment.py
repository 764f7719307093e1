"""A count as its tube's record takes it: which values may be reported, and whether a rerun may replace it."""

from collections.abc import Iterable

from hemogate.pipelines.cbc.checks import Checked
from hemogate.pipelines.cbc.messages import AGE_FIELDS, Cbc
from hemogate.pipelines.cbc.rules import Findings
from hemogate.pipelines.flags import Flag, FlagAction, strictest
from hemogate.pipelines.specimens.marks import marks_of
from hemogate.pipelines.specimens.record import Assessment, Extras, Values

SENDER_FLAGS = {
    "preliminary": Flag("sender.preliminary", "The sender has not verified this result", "review"),
    "corrected": Flag("sender.corrected", "The sender marks this result as a correction", "review"),
    "cancelled": Flag("sender.cancelled", "The sender has cancelled this result", "hold"),
}
_RED_CELLS = {"rbc", "hgb", "hct", "mcv", "mch", "mchc"}
# A clot or a bubble raises these, so a clean rerun answers them. Any other alarm is about the patient's cells.
_TECHNICAL_ALARMS = {"platelet_clumps", "platelet_abnormal", "wbc_unreliable"}


def sender_flags(cbc: Cbc) -> list[Flag]:
    """What follows from the sender's own account of a result. One that was not understood may be a warning."""
    flags = [SENDER_FLAGS[cbc.status]] if cbc.status in SENDER_FLAGS else []
    for name in cbc.unread_fields or ():
        # An unread age is only noted here. If nothing else gives the age, `check.age` asks for a review.
        action: FlagAction = "note" if name in (*AGE_FIELDS, "birth_date", "extras", "ranges") else "review"
        flags.append(Flag("sender.unread", f"The field `{name}` was not understood", action))
    return flags


def assess(cbc: Cbc, checked: Checked, found: Findings, alarms: Iterable[str]) -> Assessment:
    """`alarms` are the rules' names for the count's alarms."""
    flags, ranges = found.flags, found.ranges
    extras: Extras | None = None
    if checked.extras:
        extras = {name: (extra.value, extra.unit) for name, extra in checked.extras.items()}
    if not flags:
        return Assessment(
            flags, checked.values, [], False, extras, ranges, marks_of(checked.values, ranges, ())
        )
    if cbc.status == "cancelled":
        return Assessment(flags)
    values: Values = dict(zip(checked.values, map(checked.trusted.get, checked.values), strict=True))
    withheld = _kept_back(found.withhold, values, flags)
    values |= dict.fromkeys(withheld)
    if cbc.status == "corrected":
        technical = False
    elif strictest(flags) == "hold":
        technical = _TECHNICAL_ALARMS.issuperset(alarms) and not any(flag.critical for flag in flags)
    else:
        technical = [flag for flag in flags if flag.action == "review"] == [SENDER_FLAGS["preliminary"]]
    waiting = list(dict.fromkeys([*pending(values, flags), *_kept_back(found.pending, values, flags)]))
    marks, further = marks_of(values, ranges, flags), list(dict.fromkeys(found.further_tests))
    return Assessment(flags, values, waiting, technical, extras, ranges, marks, further, withheld)


def _kept_back(names: Iterable[str], values: Values, flags: list[Flag]) -> Values:
    """The values of `names` to keep back. A critical value is never one, nor the percentage that it came from."""
    if not names:
        return {}
    critical = {flag.analyte or "" for flag in flags if flag.critical}
    critical |= {name.replace("_abs", "_pct") for name in critical if name not in values}
    return {name: values[name] for name in names if values.get(name) is not None and name not in critical}


def asked_by_rules(assessment: Assessment, measured: Values) -> dict[str, object]:
    """The fields of a run's answer for further tests and withheld values. A withheld one is null in `values`."""
    fields: dict[str, object] = (
        {"further_tests": assessment.further_tests} if assessment.further_tests else {}
    )
    if assessment.withheld:
        fields |= {"values": measured | dict.fromkeys(assessment.withheld), "withheld": assessment.withheld}
    return fields


def pending(values: Values, flags: list[Flag]) -> list[str]:
    """A missing result keeps back only itself. Any other hold keeps back all but the critical values."""
    if not (holds := [flag for flag in flags if flag.action == "hold"]):
        return []
    missing = {flag.analyte for flag in holds if flag.code.startswith(("check.masked.", "check.off_scale."))}
    faults = {flag.analyte for flag in holds} - missing
    if not faults:
        return [name for name in values if name in missing]
    # Red-cell values that contradict each other are all in doubt.
    doubted = (
        faults | missing | (_RED_CELLS if any(values.get(name) for name in _RED_CELLS & faults) else set())
    )
    critical = {flag.analyte for flag in flags if flag.critical} - doubted
    return [name for name in values if name not in critical]
