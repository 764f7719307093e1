"""An analyzer's stored controls: each lot and level with its targets, and every run."""

import re
from datetime import date
from statistics import fmean, stdev
from typing import Literal

from msgspec import Struct

from hemogate.pipelines.flags import Flag
from hemogate.pipelines.quality.analyzer_record import HOUR, Ending, Moment
from hemogate.pipelines.state import Table

RUNS_FOR_TARGETS = 20
# Different levels within this time are one run.
RUN_SECONDS = HOUR
# A control must measure one of these. With a warning about one, it does not count as the last good state.
MAIN_COUNTS = ("wbc", "rbc", "hgb", "hct", "plt")

Status = Literal["pass", "warn", "fail", "no_target"]

_LEVEL_WORDS = re.compile(r"^((ctrl|control|level|qc)[\s_-]*)+(?=\w)", re.IGNORECASE)


class Assay(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """One analyte on the assay sheet: a mean with its SD, a range, or both."""

    mean: float | None = None
    sd: float | None = None
    low: float | None = None
    high: float | None = None


class Target(Struct, array_like=True, gc=False):
    """An analyte's target.

    Until a learned target has enough runs for an `sd`, its mean is that of the runs so far.
    """

    mean: float
    sd: float | None = None
    learned: bool = True


class Material(Struct):
    """One level of one lot, on one analyzer."""

    analyzer: str
    lot: str
    level: str
    expires: date | None = None
    assay: dict[str, Assay] = {}
    # Who last entered its targets or its expiry, and who retired it.
    entered: Ending | None = None
    retired: Ending | None = None
    # For each analyte: the first accepted values by run number, and the target calculated from them.
    baseline: dict[str, dict[int, float]] = {}
    learned: dict[str, Target] = {}
    # The finest step in which each analyte has been reported.
    rounding: dict[str, float] = {}
    # The first accepted run behind the learned targets.
    learned_from: Moment | None = None
    # A supervisor had the targets relearned during a stop, and so takes responsibility for them.
    vouched_for: bool = False
    last_run: Moment | None = None
    last_counts: dict[str, float] = {}
    last_good: Moment | None = None

    @property
    def key(self) -> str:
        return material_key(self.analyzer, self.lot, self.level)

    @property
    def name(self) -> str:
        if self.lot == self.level:
            return f"Control {self.lot}"
        return f"Control level {self.level}" + (f" of lot {self.lot}" if self.lot else "")

    def target(self, name: str) -> Target | None:
        assay = self.assay.get(name)
        if assay and assay.mean is not None:
            target = Target(assay.mean, assay.sd, learned=False)
        elif (known := self.learned.get(name)) is None:
            return None
        else:
            target = known
        if target.sd is None:
            return target
        return Target(target.mean, max(target.sd, self.rounding.get(name, 0)), target.learned)

    def learn(self, number: int, run: Moment, values: dict[str, float]) -> None:
        if not self.learned:
            self.learned_from = None if self.vouched_for else run
        self.vouched_for = False
        for name, value in values.items():
            if len(known := self.baseline.setdefault(name, {})) < RUNS_FOR_TARGETS:
                known[number] = value
                self._update_target(name)

    def forget(self, number: int) -> None:
        for name, known in self.baseline.items():
            if known.pop(number, None) is not None:
                self._update_target(name)

    def _update_target(self, name: str) -> None:
        if values := list(self.baseline[name].values()):
            self.learned[name] = Target(
                fmean(values), stdev(values) if len(values) == RUNS_FOR_TARGETS else None
            )
        else:
            del self.learned[name]


class ControlRun(Struct):
    """A control, or with no `material` a background count. `targets` are those that it was judged by."""

    id: str
    number: int
    moment: Moment
    material: str | None
    name: str
    status: Status
    values: dict[str, float]
    targets: dict[str, Target] = {}
    flags: list[Flag] = []
    excluded: Ending | None = None

    def distance(self, name: str) -> float | None:
        """The z-score: the value's distance from its target, in SDs."""
        target = self.targets.get(name)
        return (self.values[name] - target.mean) / target.sd if target and target.sd else None


class RecentControl(Struct, array_like=True):
    """A control as the multirules see it. Controls of different levels that are run together share `run`."""

    number: int
    material: str
    level: str
    at: float
    run: int
    z: dict[str, float]
    sigma: dict[str, float]
    # For analytes that have no SD yet: the distance from the mean, in allowable errors.
    errors: dict[str, float] = {}


class NewId(Struct, array_like=True):
    """When a sample id was first seen, and its material.

    `matched` means that its values matched the material of another id.
    """

    at: float
    material: str
    matched: bool


class ControlLog(Struct):
    """One analyzer's controls: how many there were, the latest, and the levels of the materials in use by key."""

    count: int = 0
    recent: list[RecentControl] = []
    in_use: dict[str, str] = {}
    # The analyzer's last good state before the latest run began.
    good_before: Moment | None = None
    # The sample ids that were seen for the first time. It is emptied when an id comes again on another day,
    # which shows that the site's ids are stable.
    new_ids: dict[str, NewId] = {}


# They name no patient, and are kept for good. Runs are keyed by `row_key`.
MATERIALS = Table("controls.materials", Material)
RUNS = Table("controls.runs", ControlRun)
LOGS = Table("controls.logs", ControlLog)


def material_key(analyzer: str, lot: str, level: str) -> str:
    return f"{analyzer}\n{lot}\n{level}"


def lot_and_level(lot: object, level: object, sample_id: str = "") -> tuple[str, str]:
    """The lot and level, normalised for comparison. The sample id replaces a missing level, or both."""
    named_lot, named_level, sample = (
        "" if text is None else " ".join(str(text).upper().split()) for text in (lot, level, sample_id)
    )
    if not named_level or named_level == named_lot:
        return named_lot or sample, named_level or sample
    return named_lot, _LEVEL_WORDS.sub("", named_level)
