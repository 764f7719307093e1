"""From the values as sent to the values that can be trusted: units, masks, plausibility and arithmetic."""

from collections.abc import Sequence
from functools import lru_cache
from operator import le

from msgspec import Struct, field

from hemogate.pipelines.analytes import ANALYTES, THREE_PART_CELLS, WHITE_CELLS, count_named, unit_factor
from hemogate.pipelines.cbc.extras import SiteTests, sort_extras
from hemogate.pipelines.cbc.messages import Cbc, Extra
from hemogate.pipelines.flags import Flag, FlagAction
from hemogate.pipelines.numbers import is_ambiguous, read_number, split_bound

# Without one of these the count has to be rerun. Analyzers routinely withhold MPV when platelets are low.
_WHEN_MASKED: dict[str, FlagAction] = dict.fromkeys(("wbc", "rbc", "hgb", "hct", "plt"), "hold")
_WHEN_MASKED["mpv"] = "note"

# What an analyzer reports when it aspirates diluent or air.
_BACKGROUND = {"wbc": 0.5, "rbc": 0.1, "hgb": 0.6, "plt": 20.0}

# No disease puts HGB, HCT and RBC this many times out of proportion; a wrong power of ten does.
_UNIT_FAULT_RATIO = 5.0

# Even spherocytes stay below this. Agglutination and lipemia go beyond it, with consistent arithmetic.
_HIGHEST_TRUE_MCHC = 40.0

_DISCORDANT = ("check.interference.mchc", *(f"check.arithmetic.{name}" for name in ("hgb", "hct", "mch")))

_DIFFERENTIAL = [(f"{cell}_pct", f"{cell}_abs") for cell in WHITE_CELLS]
_OTHER_SHARES = [(f"{cell}_pct", f"{cell}_abs", "wbc", 0.01) for cell in THREE_PART_CELLS]
_OTHER_SHARES.append(("retic_pct", "retic_abs", "rbc", 10))
_JUDGED_AS_SHARES = (("nrbc_pct", "nrbc_abs"), ("ig_pct", "ig_abs"))
_DERIVED_FROM = frozenset(
    {*(share for share, *_ in _OTHER_SHARES), *(count for _, count in _JUDGED_AS_SHARES)}
)

_NONE_NAMED = SiteTests()


class Checked(Struct, gc=False):
    """`values` is what was sent, in each analyte's own unit. `trusted` is the part that may be acted on."""

    values: dict[str, float | None] = field(default_factory=dict)
    trusted: dict[str, float] = field(default_factory=dict)
    # Analytes beyond the analyzer's range, each "high" or "low".
    off_scale: dict[str, str] = field(default_factory=dict)
    flags: list[Flag] = field(default_factory=list)
    # Analytes sent without a result, and all that were sent and are not trusted.
    masked: Sequence[str] = ()
    failed: Sequence[str] = ()
    # The names in `values` that are no analyte, and the tests that travel with the result.
    unknown: Sequence[str] = ()
    extras: dict[str, Extra] | None = None


def check(cbc: Cbc, tolerance: float, site: SiteTests = _NONE_NAMED) -> Checked:
    checked = Checked(dict(cbc.values), dict(cbc.values)) if _is_plain(cbc) else _convert(cbc)  # type: ignore[arg-type]
    if not checked.values:
        checked.flags.append(Flag("check.no_values", "No known analyte was sent", "hold"))
    elif _is_background(checked.values):
        message = "Every count is near zero: a blank or a failed aspiration"
        return Checked(checked.values, flags=[Flag("check.background", message, "hold")])
    _check_red_cells(checked, tolerance)
    _check_differential(checked)
    _derive_counts(checked)
    if checked.flags:
        checked.failed = [name for name in checked.values if name not in checked.trusted]
    if cbc.doubtful:
        _flag_doubtful(cbc.doubtful, checked)
    if checked.unknown or cbc.extras:
        checked.extras, flags = sort_extras(cbc, checked.unknown, checked.values, site)
        checked.flags += flags
    return checked


def is_discordant(checked: Checked) -> bool:
    """Whether its red-cell values disagree, which a specimen or the analyzer can cause."""
    return any(flag.action == "hold" and flag.code.startswith(_DISCORDANT) for flag in checked.flags)


def with_derived(values: dict[str, float | None]) -> Checked:
    """Values that a person vouches for, with the counts that follow from their percentages."""
    checked = Checked(values, {name: value for name, value in values.items() if value is not None})
    _check_differential(checked)
    _derive_counts(checked)
    return checked


def contradictions(values: dict[str, float | None], tolerance: float) -> list[Flag]:
    """A run's arithmetic checks, for values that a person reports. An absolute count must also fit its percentage."""
    checked = Checked(dict(values), {name: value for name, value in values.items() if value is not None})
    trusted = dict(checked.trusted)
    _check_red_cells(checked, tolerance)
    _check_differential(checked)
    for share, count, whole, factor in (*((*pair, "wbc", 0.01) for pair in _DIFFERENTIAL), *_OTHER_SHARES):
        if trusted.keys() >= {share, count, whole}:
            implied = factor * trusted[share] * trusted[whole]
            # Both are sent rounded, as far as one decimal.
            if abs(trusted[count] - implied) > 0.05 + 0.05 * factor * trusted[whole]:
                formula = f"{ANALYTES[share].label} of {ANALYTES[whole].label}"
                _compare(checked, count, trusted[count], implied, formula, tolerance)
    return checked.flags


def _flag_doubtful(names: list[str], checked: Checked) -> None:
    """A doubtful value is still acted on, since it may be a true critical one."""
    for name in names:
        if (value := checked.trusted.get(name)) is not None:
            message = f"The analyzer marks {ANALYTES[name].label} {value:g} as unreliable"
            checked.flags.append(Flag(f"check.doubtful.{name}", message, "review", name, value))


def _derive_counts(checked: Checked) -> None:
    """Counts outside the 5-part differential that were sent only as percentages, and the reverse."""
    trusted = checked.trusted
    if _DERIVED_FROM.isdisjoint(trusted):
        return
    for share, count, whole, factor in _OTHER_SHARES:
        if share in trusted and whole in trusted and count not in checked.values:
            trusted[count] = round(factor * trusted[share] * trusted[whole], 3)
    for share, count in _JUDGED_AS_SHARES:
        if count in trusted and share not in checked.values and (wbc := trusted.get("wbc")):
            trusted[share] = round(100 * trusted[count] / wbc, 1)


def _is_plain(cbc: Cbc) -> bool:
    """Whether there is nothing to convert: possible numbers under the catalogue's names and units."""
    if cbc.units:
        return False
    numbers = cbc.values.values()
    try:
        lowest, highest = _bounds(tuple(cbc.values))
        return all(map(le, lowest, numbers)) and all(map(le, numbers, highest))  # type: ignore[arg-type]
    except (KeyError, TypeError):
        return False


@lru_cache(maxsize=256)
def _bounds(names: tuple[str, ...]) -> tuple[list[float], list[float]]:
    analytes = [ANALYTES[name] for name in names]
    return [float(each.lowest) for each in analytes], [float(each.highest) for each in analytes]


def _convert(cbc: Cbc) -> Checked:
    checked = Checked()
    values, trusted = checked.values, checked.trusted
    units = {count_named(name): unit for name, unit in cbc.units.items()} if cbc.units else None
    for name, sent in cbc.values.items():
        analyte = ANALYTES.get(name) or ANALYTES.get(name := count_named(name) or name)
        if analyte is None:
            checked.unknown = [*checked.unknown, name]
            continue
        if name in values:
            message = f"{analyte.label} was sent twice"
            checked.flags.append(Flag(f"check.repeated.{name}", message, "hold", name))
        value = sent if isinstance(sent, float) else _read_text(name, sent, checked)
        if units and value is not None and (unit := units.get(name)):
            if (factor := unit_factor(name, unit)) is None:
                message = f"{analyte.label} {value:g} has the unknown unit {unit!r}"
                checked.flags.append(Flag(f"check.unit.{name}", message, "hold", name, value))
                value = None
            elif factor != 1:
                value = round(value * factor, 6)
        values[name] = value
        if value is None:
            continue
        if analyte.lowest <= value <= analyte.highest:
            trusted[name] = value
        else:
            limit = analyte.lowest if value < analyte.lowest else analyte.highest
            message = f"{analyte.label} {value:g} is not possible in {analyte.unit}: check the unit"
            checked.flags.append(Flag(f"check.implausible.{name}", message, "hold", name, value, limit))
            if units and units.get(name) and value != sent:
                # The unit was probably wrong, so the converted number is not a measurement.
                values[name] = None
    return checked


def _read_text(name: str, sent: str | None, checked: Checked) -> float | None:
    """The number in a text such as `065.88`; otherwise None, with a flag that says what stood there."""
    text = (sent or "").strip()
    if (number := read_number(text)) is not None:
        return number
    label = ANALYTES[name].label
    checked.masked = [*checked.masked, name]
    if (bound := split_bound(text)[0]) or text.startswith("++"):
        side = checked.off_scale[name] = "low" if bound == "<" else "high"
        message = f"{label} is too {side} for the analyzer to measure ({text})"
        action: FlagAction = "hold" if _WHEN_MASKED.get(name) == "hold" else "review"
        checked.flags.append(Flag(f"check.off_scale.{name}", message, action, name))
    else:
        message = f"{label} has no result" + (f" ({text})" if text else "")
        if is_ambiguous(text):
            message = f"{label} {text} may be a decimal or a number of thousands"
        checked.flags.append(Flag(f"check.masked.{name}", message, _WHEN_MASKED.get(name, "review"), name))
    return None


def _is_background(values: dict[str, float | None]) -> bool:
    low = set()
    for name, ceiling in _BACKGROUND.items():
        if (value := values.get(name)) is not None:
            if value >= ceiling:
                return False
            low.add(name)
    # Aplasia empties WBC and PLT too, so the red cells have to be gone.
    return len(low) >= 2 and not low.isdisjoint(("rbc", "hgb"))


def _check_red_cells(checked: Checked, tolerance: float) -> None:
    get = checked.trusted.get
    rbc, hgb, hct = get("rbc"), get("hgb"), get("hct")
    if not (rbc and hgb and hct and 2 < hct / hgb < 4.5 and 4 < hct / rbc < 16):
        _drop_unit_faults(checked)
        rbc, hgb, hct = get("rbc"), get("hgb"), get("hct")
    mcv, mch, mchc = get("mcv"), get("mch"), get("mchc")
    if mchc and mchc > _HIGHEST_TRUE_MCHC:
        message = f"MCHC {mchc:g} g/dL is too high to be true: something interferes with HGB, RBC or HCT"
        checked.flags.append(
            Flag("check.interference.mchc", message, "hold", "mchc", mchc, _HIGHEST_TRUE_MCHC)
        )
    if hct and rbc and mcv:
        _compare(checked, "hct", hct, rbc * mcv / 10, "RBC × MCV", tolerance)
    if mch and hgb and rbc:
        _compare(checked, "mch", mch, 10 * hgb / rbc, "HGB / RBC", tolerance)
    if hgb and hct:
        implied = 100 * hgb / hct
        if mchc:
            _compare(checked, "mchc", mchc, implied, "HGB / HCT", tolerance)
        # HGB and MCHC in unlabelled mmol/L agree with each other, at an MCHC near 21.
        if implied < 23 or (implied > 50 and not mchc):
            message = f"HGB {hgb:g} g/dL does not fit HCT {hct:g}%: check the units and the sample"
            checked.flags.append(Flag("check.arithmetic.hgb", message, "hold", "hgb", hgb))


def _drop_unit_faults(checked: Checked) -> None:
    """Distrust a red-cell value that is a power of ten away from all the others."""
    typical = {"hgb": 14.0, "hct": 42.0, "rbc": 4.7}
    level = {name: checked.trusted[name] / size for name, size in typical.items() if name in checked.trusted}
    for name, own in level.items():
        others = [other for key, other in level.items() if key != name]
        if others and all(max(own / other, other / own) > _UNIT_FAULT_RATIO for other in others):
            analyte, value = ANALYTES[name], checked.trusted.pop(name)
            checked.values[name] = None
            message = f"{analyte.label} {value:g} {analyte.unit} contradicts the other red-cell values"
            checked.flags.append(
                Flag(f"check.unit.{name}", f"{message}: check the unit", "hold", name, value)
            )


def _compare(
    checked: Checked, name: str, sent: float, implied: float, formula: str, tolerance: float
) -> None:
    if abs(sent - implied) > tolerance * implied:
        message = f"{ANALYTES[name].label} is {sent:g}, but {formula} gives {implied:.1f}"
        checked.flags.append(Flag(f"check.arithmetic.{name}", message, "hold", name, sent, round(implied, 1)))


def _check_differential(checked: Checked) -> None:
    """Check the sums, and work out the counts that were sent only as percentages."""
    trusted = checked.trusted
    wbc = trusted.get("wbc")
    percent = counted = 0.0
    complete = True
    for share_name, count_name in _DIFFERENTIAL:
        counted += trusted.get(count_name, 0.0)
        if (share := trusted.get(share_name)) is None:
            complete = False
            continue
        percent += share
        if wbc is not None and count_name not in checked.values:
            trusted[count_name] = round(wbc * share / 100, 3)
    # Some analyzers count immature granulocytes among the neutrophils, and others apart.
    if percent > 105 or (complete and percent + trusted.get("ig_pct", 0.0) < 95):
        # A shortfall can be cells that the analyzer could not class; fractions sent as percent cannot.
        action: FlagAction = "review" if 2 < percent < 95 else "hold"
        message = f"The differential adds up to {percent:.4g}%"
        checked.flags.append(
            Flag("check.arithmetic.differential", message, action, None, round(percent, 2), 100)
        )
        if action == "hold":
            for _, count_name in _DIFFERENTIAL:
                if count_name not in checked.values:
                    trusted.pop(count_name, None)
    if wbc is not None and counted > 1.5 * wbc + 1:
        message = f"The differential counts add up to {counted:.4g}, but WBC is {wbc:g}"
        checked.flags.append(Flag("check.arithmetic.wbc", message, "hold", "wbc", wbc, round(counted, 2)))
