"""Simulated healthy adults on an analyzer that may be biased."""

import json
from random import Random

from hemogate.simulators.events import Event
from tests.support.site import cbc

HGB_UP = {"hgb": 1.05, "mch": 1.05, "mchc": 1.05}


def blood(number, factors):
    """A factor of None leaves the analyte out."""
    vary = Random(number).lognormvariate
    mcv, mchc, rbc = 90 * vary(0, 0.05), 33.5 * vary(0, 0.02), 4.7 * vary(0, 0.08)
    values = {"mcv": mcv, "mchc": mchc, "rbc": rbc, "hct": rbc * mcv / 10, "mch": mcv * mchc / 100}
    values |= {"hgb": rbc * mcv * mchc / 1000, "rdw": 13 * vary(0, 0.06), "mpv": 9 * vary(0, 0.1)}
    values |= {"wbc": 7 * vary(0, 0.25), "plt": 250 * vary(0, 0.22)}
    return {
        name: round(value * factor, 2) for name, value in values.items() if (factor := factors.get(name, 1))
    }


def counts(start, end, factors=None, device="xn", **fields):
    """Samples S<start> up to S<end>, each of another patient."""
    payloads = (
        cbc(blood(number, factors or {}), sample_id=f"S{number}", patient_id=f"P{number}") | fields
        for number in range(start, end)
    )
    return [Event("cbc", device, json.dumps(payload).encode(), 0) for payload in payloads]
