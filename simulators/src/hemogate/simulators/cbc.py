"""A hematology analyzer: correlated, consistent counts of healthy, sick and returning patients.

Smear findings follow from a hidden truth: each patient's own levels, of which a count is a noisy reading.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from math import exp
from random import Random
from typing import Any

from hemogate.simulators.controls import with_controls
from hemogate.simulators.events import Event, Scenario, simulated

SECONDS_PER_SAMPLE = 1.0
# The past is a validation study, in which every sample got a smear. It ends a day before the start.
_HISTORY_SAMPLES = 2500
_HISTORY_SECONDS_PER_SAMPLE = 120.0
_SECONDS_PER_CONTROL_RUN, _HISTORY_SECONDS_PER_CONTROL_RUN = 60, 3 * 3600
_SMEAR_SHARE = 0.1
_CELL_SHARES = {"neut": 58.0, "lymph": 30.0, "mono": 8.0, "eo": 2.7, "baso": 0.7}

# Each illness, with its share of patients and the factors by which it moves values when severe.
_ILLNESSES: list[tuple[float, dict[str, float]]] = [
    (0.70, {}),
    (0.09, {"hgb": 0.5, "mcv": 0.72, "mchc": 0.9, "rdw": 1.6, "plt": 1.5}),  # iron deficiency
    (0.11, {"wbc": 4.0, "neut": 5.0, "hgb": 0.85}),  # infection
    (0.05, {"wbc": 0.15, "neut": 0.25, "plt": 0.08, "hgb": 0.55}),  # chemotherapy
    (0.03, {"mcv": 1.3, "hgb": 0.6, "rdw": 1.5, "plt": 0.6}),  # B12 deficiency
    (0.02, {"wbc": 12.0, "lymph": 20.0, "plt": 0.3, "hgb": 0.65}),  # leukemia
]


@dataclass(frozen=True)
class Patient:
    id: str
    age_years: int
    sex: str
    levels: dict[str, float]


def _new_patient(id: str, random: Random) -> Patient:
    sex = random.choice("FM")
    size, platelets = random.gauss(), random.gauss()
    levels = {
        "hgb": random.gauss(13.3 if sex == "F" else 15.0, 1.0) + 0.3 * size,
        "mcv": 90 + 4 * size,
        "mchc": random.gauss(33.7, 0.7),
        "rdw": 13.2 * exp(random.gauss(0, 0.05) - 0.02 * size),
        "wbc": 6.9 * exp(random.gauss(0, 0.24) + 0.07 * platelets),
        "plt": 245 * exp(0.22 * platelets),
        "mpv": random.gauss(9.8, 0.8) - 0.35 * platelets,
        **{cell: share * exp(random.gauss(0, 0.25)) for cell, share in _CELL_SHARES.items()},
    }
    (illness,) = random.choices([effect for _, effect in _ILLNESSES], [share for share, _ in _ILLNESSES])
    severity = random.uniform(0.2, 1.1)
    levels |= {name: levels[name] * factor**severity for name, factor in illness.items()}
    return Patient(id, random.randint(18, 90), sex, levels)


def _measure(levels: dict[str, float], random: Random) -> dict[str, Any]:
    """Day-to-day and analytical variation, then the indices as an analyzer derives them."""
    spread = {"hgb": 0.025, "mcv": 0.007, "mchc": 0.008, "rdw": 0.015, "mpv": 0.025}
    now = {name: level * exp(random.gauss(0, spread.get(name, 0.07))) for name, level in levels.items()}
    hct = 100 * now["hgb"] / now["mchc"]
    rbc = 10 * hct / now["mcv"]
    values = {name: round(now[name], 1) for name in ("hgb", "mcv", "mchc", "rdw", "mpv")}
    values |= {
        "wbc": round(now["wbc"], 2),
        "rbc": round(rbc, 2),
        "hct": round(hct, 1),
        "plt": round(now["plt"]),
    }
    values["mch"] = round(10 * now["hgb"] / rbc, 1)
    total = sum(now[cell] for cell in _CELL_SHARES)
    for cell in _CELL_SHARES:
        values[f"{cell}_pct"] = round(100 * now[cell] / total, 1)
        values[f"{cell}_abs"] = round(now["wbc"] * now[cell] / total, 2)
    return values


def _findings(levels: dict[str, float], random: Random) -> list[str]:
    """What a smear would show. The limits differ from the consensus ones, as a site's own would."""
    lymphocytes = levels["wbc"] * levels["lymph"] / sum(levels[cell] for cell in _CELL_SHARES)
    chances = {
        "blasts": 0.8 if lymphocytes > 15 else 0,
        "immature_granulocytes": 0.75 if levels["wbc"] > 21 else 0.001,
        "rbc_morphology": 0.8 if levels["rdw"] > 19.5 else 0.002,
        "giant_platelets": 0.7 if levels["plt"] < 35 else 0.001,
    }
    return [finding for finding, chance in chances.items() if random.random() < chance]


def _alarms(findings: list[str], random: Random) -> list[str]:
    """The analyzer notices some of the abnormal white cells, and raises a few false alarms."""
    chances = {"blasts": 0.6, "immature_granulocytes": 0.3}
    return [
        name for name, chance in chances.items() if random.random() < (chance if name in findings else 0.002)
    ]


def _add_fault(sample: dict[str, Any], random: Random) -> None:
    values = sample["values"]
    match random.randrange(5):
        case 0:  # g/L, unlabelled
            values["hgb"] = round(values["hgb"] * 10)
        case 1:  # a clot
            values["plt"], values["mpv"], sample["alarms"] = "----", None, ["platelet_clumps"]
        case 2:  # a failed aspiration
            sample["values"] = dict.fromkeys(("wbc", "rbc", "hgb", "hct", "plt"), 0)
        case 3:
            sample |= {"specimen": "blank", "patient_id": None, "values": {"wbc": 0.02, "hgb": 0, "plt": 1}}
            sample["sample_id"] = f"BACKGROUND-{sample['sample_id']}"
        case 4:
            sample["measured_at"] = "yesterday"


def _samples(
    scenario: Scenario, prefix: str, offsets: Iterable[float], smear_share: float
) -> Iterator[Event]:
    random, microscope = Random(f"{prefix}{scenario.seed}"), Random(f"smear{prefix}{scenario.seed}")
    recent: deque[Patient] = deque(maxlen=500)
    for number, offset in enumerate(offsets):
        if recent and random.random() < 0.3:
            patient = random.choice(recent)
        else:
            recent.append(patient := _new_patient(f"{prefix}P{scenario.seed}-{number}", random))
        sample = {
            "sample_id": f"{prefix}S{scenario.seed}-{number:07}",
            "patient_id": patient.id,
            "measured_at": scenario.time(offset),
            "age_years": patient.age_years,
            "sex": patient.sex,
            "values": _measure(patient.levels, random),
        }
        findings = _findings(patient.levels, microscope)
        if alarms := _alarms(findings, microscope):
            sample["alarms"] = alarms
        if scenario.faults and random.random() < 0.03:
            _add_fault(sample, random)
        yield simulated("cbc", f"analyzer-{number % scenario.devices + 1}", offset, **sample)
        if microscope.random() < smear_share:
            label = {"sample_id": sample["sample_id"], "reviewed_at": scenario.time(offset)}
            yield simulated(
                "smear", "microscope", offset, **label, abnormal=bool(findings), findings=findings
            )


def traffic(scenario: Scenario) -> Iterator[Event]:
    offsets = (number * SECONDS_PER_SAMPLE / scenario.devices for number in count())
    return with_controls(scenario, _samples(scenario, "", offsets, _SMEAR_SHARE), _SECONDS_PER_CONTROL_RUN)


def history(scenario: Scenario) -> Iterator[Event]:
    offsets = (number * _HISTORY_SECONDS_PER_SAMPLE - 86400 for number in range(-_HISTORY_SAMPLES, 0))
    return with_controls(scenario, _samples(scenario, "H", offsets, 1), _HISTORY_SECONDS_PER_CONTROL_RUN)
