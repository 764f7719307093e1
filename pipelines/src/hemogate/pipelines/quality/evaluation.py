"""Evaluates one control or background count. It changes no analyzer's state."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import copysign
from statistics import fmean, stdev

from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.quality.control_values import ControlValues
from hemogate.pipelines.quality.correlation import level_correlation
from hemogate.pipelines.quality.materials import MAIN_COUNTS, Assay, Material, RecentControl, Status, Target
from hemogate.pipelines.quality.settings import QualitySettings
from hemogate.pipelines.quality.westgard import Series, choose_rules, read_rule

_WARNING_SDS = 3
# Under a site's own rules, a value warns beyond this many SDs. Under the chosen rules it warns beyond the
# allowable error, kept between this and `_WARNING_SDS`.
_NEAR_SDS = 2
# A level that failed must come back within this, or repeating it would soon pass by chance.
_REPEAT_SDS = 2.5
# Until a lot has an SD, one value may exceed the allowable error by chance. It only warns if it is within
# this many allowable errors and, for a measured count, this many SDs of the earlier runs. A second such value
# on the same side fails.
_CHANCE_ERRORS, _CHANCE_SDS = 1.5, 5
# The value also fails if its run's levels are off by this share of the allowable error on average.
_CONFIRMING_MEAN_ERROR = 0.7
_TWO_OF_THREE = read_rule("2of3-1s")
# A measured count that is off by this many allowable errors fails whatever its SD, which may be mistyped.
_GROSS_ERRORS = 2
_MEASURED = (*MAIN_COUNTS, "mcv")
# It keeps a value exactly on a limit from failing by a rounding error.
_MARGIN = 1e-9


@dataclass
class Evaluation:
    flags: list[Flag] = field(default_factory=list)
    # The analytes that were compared with anything, and the targets of those that had one.
    compared: set[str] = field(default_factory=set)
    targets: dict[str, Target] = field(default_factory=dict)
    # Those that were compared with the assay sheet.
    by_sheet: set[str] = field(default_factory=set)

    @property
    def failures(self) -> list[Flag]:
        return [flag for flag in self.flags if flag.action == "hold"]

    @property
    def failed(self) -> list[str]:
        return list(dict.fromkeys(flag.analyte for flag in self.failures if flag.analyte))

    @property
    def status(self) -> Status:
        is_unjudged = not self.compared and all(flag == NO_TARGETS for flag in self.flags)
        return "fail" if self.failures else "no_target" if is_unjudged else "warn" if self.flags else "pass"

    def failure_message(self, name: str) -> str:
        """Why the run failed. It is short, because every held count repeats it."""
        others = ", ".join(ANALYTES[each].label for each in self.failed[1:])
        return f"{name} failed: {self.failures[0].message}" + (f"; also {others}" if others else "")


def warning(code: str, message: str) -> Flag:
    return Flag(f"qc.{code}", message, "note")


NO_TARGETS = warning(
    "no_targets",
    "Its lot has no targets from before the fault, so it cannot end the stop. "
    "A supervisor can enter the assay sheet, or have the targets relearned",
)


def _finding(name: str, value: float | None, text: str, rule: str, fails: bool = True) -> Flag:
    said = ANALYTES[name].label + ("" if value is None else f" {value:g}")
    code = f"qc.{'fail' if fails else 'warn'}.{name}"
    return Flag(code, f"{said} {text}", "hold" if fails else "note", name, value, rule=rule)


def judge_background(measured: ControlValues, limits: Mapping[str, float]) -> Evaluation:
    evaluation = Evaluation(compared=measured.values.keys() & limits.keys())
    for name, limit in limits.items():
        if (value := measured.values.get(name)) is not None and value > limit + _MARGIN:
            evaluation.flags.append(_finding(name, value, f"is above {limit:g}", "background"))
        elif name in measured.over_range:
            evaluation.flags.append(_finding(name, None, "is too high to measure", "background"))
    return evaluation


def judge_control(
    measured: ControlValues,
    material: Material,
    ranges: Mapping[str, Assay],
    recent: Sequence[RecentControl],
    repeated: Collection[str],
    settings: QualitySettings,
) -> Evaluation:
    """Evaluate a control, which is the last of `recent`, and fill in its z-scores there.

    `repeated` are the analytes that failed at this level before.
    """
    evaluation = Evaluation()
    for name in measured.missing:
        evaluation.flags.append(
            _finding(name, None, "has no usable result", "no result", name in MAIN_COUNTS)
        )
    for name, value in measured.values.items():
        found: list[Flag] = []
        if (sheet := ranges.get(name)) and sheet.low is not None and sheet.high is not None:
            evaluation.compared.add(name)
            evaluation.by_sheet.add(name)
            if not sheet.low - _MARGIN <= value <= sheet.high + _MARGIN:
                text = f"is outside the assay range, {sheet.low:g} to {sheet.high:g}"
                found.append(_finding(name, value, text, "assay range"))
        if target := material.target(name):
            evaluation.compared.add(name)
            evaluation.targets[name] = target
            if not target.learned:
                evaluation.by_sheet.add(name)
            if target.sd:
                found += _by_rules(name, value, target, recent, name in repeated, settings)
            else:
                found += _by_allowable_error(name, value, material, recent, name in repeated, settings)
        evaluation.flags += found[:1]
    return evaluation


def _by_allowable_error(
    name: str,
    value: float,
    material: Material,
    recent: Sequence[RecentControl],
    repeated: bool,
    settings: QualitySettings,
) -> Iterator[Flag]:
    mean, earlier = material.learned[name].mean, material.baseline[name].values()
    allowed = settings.allowed(name, mean)
    recent[-1].errors[name] = round((value - mean) / max(allowed, _MARGIN), 9)
    errors = _series([(each, each.errors.get(name)) for each in recent])
    farthest = max(errors.run, key=abs)
    is_confirmed = (
        len(errors.run) > 1
        and abs(farthest) > 1
        and fmean(errors.run) / copysign(1, farthest) > _CONFIRMING_MEAN_ERROR
    )
    if settings.allows(name, mean, value):
        if is_confirmed:
            text = "is off in the same direction as another level, which exceeds the allowable error"
            yield _finding(name, value, text, "allowable error")
        return
    chance = _CHANCE_ERRORS * allowed
    if name in _MEASURED:
        chance = min(chance, _CHANCE_SDS * stdev(earlier) if len(earlier) > 1 else 0)
    is_second = repeated or is_confirmed or _TWO_OF_THREE.is_broken(errors)
    text = f"differs from {mean:.4g}, the mean of its earlier runs, by more than {allowed:.3g}"
    yield _finding(name, value, text, "allowable error", fails=is_second or abs(value - mean) >= chance)


def _series(scores: Sequence[tuple[RecentControl, float | None]]) -> Series:
    newest, known = scores[-1][0], [(each, score) for each, score in scores if score is not None]
    return Series(
        [score for each, score in known if each.material == newest.material],
        [score for _, score in known],
        [score for each, score in known if each.run == newest.run],
    )


def _by_rules(
    name: str,
    value: float,
    target: Target,
    recent: Sequence[RecentControl],
    repeated: bool,
    settings: QualitySettings,
) -> Iterator[Flag]:
    assert target.sd
    newest = recent[-1]
    z = newest.z[name] = round((value - target.mean) / target.sd, 9)
    sigma = newest.sigma[name] = settings.allowed(name, target.mean) / target.sd
    run = [each for each in recent if each.run == newest.run and name in each.z]
    series = _series([(each, each.z.get(name)) for each in recent])
    own = settings.rules_for(name)
    rules = own or choose_rules(sigma, min(each.sigma[name] for each in run), target.learned)
    broken = [rule for rule in rules if read_rule(rule).is_broken(series)]
    if broken and not own:
        series = series._replace(shared=level_correlation(recent))
        broken = [rule for rule in broken if read_rule(rule).is_broken(series)]
    distance = f"is {z:+.1f} SD from its target, {target.mean:.4g}"
    if broken:
        yield _finding(name, value, f"{distance} (rule {', '.join(broken)})", broken[0])
    elif name in _MEASURED and abs(z) > _GROSS_ERRORS * sigma:
        yield _finding(name, value, f"{distance}, and over twice the allowable error", "allowable error")
    elif repeated and abs(z) > max(_REPEAT_SDS, sigma / 2):
        yield _finding(name, value, f"{distance}, after a failure", "repeat")
    elif abs(z) > (_NEAR_SDS if own else min(_WARNING_SDS, max(_NEAR_SDS, sigma))):
        yield _finding(name, value, distance, "warning", fails=False)
