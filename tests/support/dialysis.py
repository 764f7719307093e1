"""Simulated treatments run through the engine beside their truth, and the real spectra."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from hemogate.gateway.store import treatments
from hemogate.simulators.blood_optics import START_NM, STEP_NM, Sensor
from hemogate.simulators.dialysis import DURATION_SECONDS
from hemogate.simulators.events import Scenario, simulated
from tests.support.run_folder import once_a_run
from tests.support.site import START, Site, copy_store


@once_a_run
def _calibrated_store():
    site = Site(history_of="spectrum")
    assert site.refit("hct")[0] == "promoted"
    return site.db.serialize()


def calibrated_site(data_dir=None):
    site = Site(data_dir)
    copy_store(_calibrated_store(), site.db)
    site.engine.models.reload()
    return site


def real_spectra(folder):
    """The training and test rows of the IDRC 2010 shoot-out."""
    table = pd.read_csv(folder / "spectra" / "idrc2010_reflectance.csv.gz")
    return table[table["split"].isin(["cal", "val"])], table[table["split"] == "test"]


@dataclass
class Run:
    """What was published for each frame, with NaN for no number, and what was true."""

    seconds: np.ndarray
    answers: list
    others: list
    course: object

    def column(self, name):
        return np.array([answer[name] for answer in self.answers], dtype=float)

    def hct_errors(self):
        return self.column("hct") - self.course.hct(self.seconds)

    def rbv_errors(self):
        """Against the blood in the chamber, which a bolus dilutes for a moment."""
        return self.column("rbv") - 100 * self.course.baseline_hct / np.maximum(
            self.course.hct(self.seconds), 1e-9
        )

    def raised(self, alarm):
        """The seconds at which it went on."""
        on = np.array([alarm in answer["alarms"] for answer in self.answers], dtype=int)
        return self.seconds[np.diff(on, prepend=0) > 0]

    def crossing(self, alarm):
        """When the truth first passed this alarm's limit, or None."""
        course = self.course
        limit = course.rbv_limit if alarm == "rbv_low" else 100 * course.baseline_hct / course.hct_limit
        return next(iter(self.seconds[course.rbv(self.seconds) <= limit]), None)


def run(site, session, every_seconds):
    frames_at, results = range(0, DURATION_SECONDS, every_seconds), []
    events = session.events(frames_at)
    while batch := list(islice(events, 1000)):
        results += site.commit(batch)
    answers = [result for result in results if "quality" in result]
    others = [result for result in results if "quality" not in result]
    return Run(np.array(frames_at, float), answers, others, session.course)


class Line:
    """A line whose blood and clock the test sets. Times are seconds from `START`."""

    def __init__(self, site, name="bed-1", treatment_id="T1", path=1.0):
        self.site, self.name, self.treatment_id, self.path = site, name, treatment_id, path
        self.random = np.random.default_rng(5)
        self.sensor = Sensor.draw(np.random.default_rng([0, 0]))

    def absorbance(self, hct, bubble=0.0):
        light = self.sensor.transmittance(np.array([hct], float), np.array([0.95]), self.path, np.ones(1))
        return self.sensor.read(light + bubble * (0.8 - light), np.zeros(1), self.random)[0]

    def event(self, kind, received, device=None, **fields):
        return simulated(kind, device or self.name, received, **{"treatment_id": self.treatment_id} | fields)

    def frame(self, second, hct=30, bubble=0.0, clock_error=0, **fields):
        defaults = {
            "measured_at": Scenario(START).time(second + clock_error),
            "start_nm": START_NM,
            "step_nm": STEP_NM,
            "absorbance": self.absorbance(hct, bubble).tolist(),
        }
        return self.event("spectrum", second, **defaults | fields)

    def read(self, *arguments, **options):
        return self.site.commit([self.frame(*arguments, **options)])[0]

    def flow(self, seconds, hct=30, **options):
        """The answers to a frame at each second. `hct` may be a function of it. Other results go in `events`."""
        results = self.site.commit(
            [self.frame(s, hct(s) if callable(hct) else hct, **options) for s in seconds]
        )
        self.events = [result for result in results if "quality" not in result]
        return [result for result in results if "quality" in result]

    def reference(self, second, hct, device="lab"):
        drawn_at = Scenario(START).time(second)
        return self.site.commit([self.event("hct-reference", second, device, drawn_at=drawn_at, hct=hct)])

    def tell(self, second, event, **fields):
        at = Scenario(START).time(second)
        return self.site.commit([self.event("treatment", second, "desk", at=at, event=event, **fields)])

    def treatment(self):
        return treatments.present(self.site.db, self.name, self.treatment_id)

    def record(self):
        return treatments.record_of(self.site.db, self.treatment())

    def act(self, second, action, author="Noor", **fields):
        """A nurse's action on the treatment as it is now. Returns the results."""
        if action == "start":
            about = {"line": self.name}
        else:
            about = {"record": (seen := self.treatment()).record, "revision": seen.revision}
        signed = {"author": author, "decided_at": Scenario(START).time(second)}
        event = simulated(f"treatment-{action}", "console", second, **about | signed | fields)
        return self.site.commit([event], from_operator=True)


def changes(results):
    return [(result["alarm"], result["state"]) for result in results if "alarm" in result]
