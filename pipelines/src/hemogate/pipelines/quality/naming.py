"""Identifies a control's material: by its lot and level, by its sample id, or by its values if ids keep changing."""

from collections.abc import Mapping
from datetime import date
from hashlib import sha256
from math import inf, log
from statistics import median

from hemogate.pipelines.cbc.messages import Cbc, Control
from hemogate.pipelines.messages import Input
from hemogate.pipelines.quality.analyzer_record import HOUR, Moment
from hemogate.pipelines.quality.control_values import ControlValues
from hemogate.pipelines.quality.materials import (
    MAIN_COUNTS,
    MATERIALS,
    RUN_SECONDS,
    ControlLog,
    Material,
    NewId,
    lot_and_level,
)
from hemogate.pipelines.state import State

_MAX_KEPT = 50
# An id may contain the date, so it counts as stable only once it comes again after this long.
_ANOTHER_DAY = 18 * HOUR
# Most main counts of one level are this close, as a log ratio. Those of two levels are twice as far apart or more.
_SAME_LEVEL = 0.1
_USUAL_LEVELS = 3


def material_of(item: Input[Cbc], measured: ControlValues, control_log: ControlLog, state: State) -> Material:
    """The control's material, updated with this run. Running a retired lot takes it back into use."""
    cbc, named = item.message, item.message.control or Control()
    # A patient's blood may serve as a control. These records outlast an erasure, so they do not keep its id.
    sample = f"#{sha256(cbc.sample_id.encode()).hexdigest()[:6]}" if cbc.patient_id else cbc.sample_id
    new = Material(item.device, *lot_and_level(named.lot, named.level, sample))
    material, sample = state.get(MATERIALS, new.key) or new, lot_and_level(None, None, sample)[0]
    if sample in (new.lot, new.level) and not (cbc.patient_id or named.assay_ranges or material.entered):
        material = _by_id_or_values(material, sample, item.at, measured, control_log, state)
    material.retired, material.last_run = None, Moment.of(item)
    if not (material.entered and material.expires):
        material.expires = read_expiry(named.expires) or material.expires
    material.last_counts = {name: measured.values[name] for name in MAIN_COUNTS if name in measured.values}
    for name, step in measured.steps.items():
        material.rounding[name] = min(step, material.rounding.get(name, step))
    control_log.in_use.pop(material.key, None)
    control_log.in_use = dict([*control_log.in_use.items(), (material.key, material.level)][-_MAX_KEPT:])
    return material


def read_expiry(text: str | None) -> date | None:
    try:
        return date.fromisoformat((text or "").strip()[:10])
    except ValueError:
        return None


def _by_id_or_values(
    own: Material, sample: str, at: float, measured: ControlValues, control_log: ControlLog, state: State
) -> Material:
    """`own` is the material that the sample id names."""
    seen = control_log.new_ids.get(own.key)
    if seen and at - seen.at < _ANOTHER_DAY:
        return state.get(MATERIALS, seen.material) or own
    if seen or own.last_run:
        control_log.new_ids = {}
        return own
    keys = dict.fromkeys(each.material for each in control_log.new_ids.values())
    others = [each for key in keys if (each := state.get(MATERIALS, key)) and _may_be(each, own, sample)]
    distances = {each.key: _distance(each, measured.values) for each in others}
    nearest = min(others, key=lambda each: distances[each.key], default=own)
    if nearest is not own:
        firsts = {each.material: each.at for each in reversed(control_log.new_ids.values())}
        is_alike = distances[nearest.key] <= _SAME_LEVEL and at - firsts[nearest.key] > RUN_SECONDS
        levels = sum(at - firsts[each.key] >= _ANOTHER_DAY for each in others)
        ids_change = any(each.matched for each in control_log.new_ids.values())
        # Once the levels are known, a control that matches none is judged as the nearest, and so fails.
        has_levels = ids_change or levels >= (_USUAL_LEVELS if own.level == sample else 1)
        nearest = nearest if is_alike or (has_levels and distances[nearest.key] < inf) else own
    taken = NewId(at, nearest.key, matched=nearest is not own)
    control_log.new_ids = dict([*control_log.new_ids.items(), (own.key, taken)][-_MAX_KEPT:])
    return nearest


def _may_be(other: Material, own: Material, sample: str) -> bool:
    """Whether the control could be of `other`: any lot or level that it names must be the same."""
    return not other.retired and own.lot in (sample, other.lot) and own.level in (sample, other.level)


def _distance(material: Material, values: Mapping[str, float]) -> float:
    means = {name: target.mean for name in MAIN_COUNTS if (target := material.target(name))}
    # While the targets are being relearned, the material's last run is used in their place.
    ratios = [
        values[name] / mean
        for name, mean in (means or material.last_counts).items()
        if mean and name in values
    ]
    return median(abs(log(max(ratio, 1e-3))) for ratio in ratios) if ratios else inf
