"""Simulated treatments run through the engine beside their truth, and the real spectra."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from hemogate.simulators.dialysis import DURATION_SECONDS
from tests.support.site import Site, history


def calibrated_site(data_dir=None):
    site = Site(data_dir)
    site.commit(history("spectrum"))
    assert site.refit_due()["hct"][0] == "promoted"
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


def run(site, session, every_seconds=1, **options):
    frames_at, results = range(0, DURATION_SECONDS, every_seconds), []
    events = session.events(frames_at, **options)
    while batch := list(islice(events, 1000)):
        results += site.commit(batch)
    answers = [result for result in results if "quality" in result]
    others = [result for result in results if "quality" not in result]
    return Run(np.array(frames_at, float), answers, others, session.course)
