"""The dialysis figures: `python -m tests.benchmarks.study_hct simulated [SEED [LINES]]`, or `real`.

`simulated` calibrates on one simulated site, then runs whole treatments of other lines through the engine.
`real` needs HEMOGATE_TEST_DATA.
"""

import os
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from hemogate.pipelines.hct.study import study
from hemogate.pipelines.study import StudyRequest
from hemogate.simulators.events import Scenario
from hemogate.simulators.spectrum import Session
from tests.support.dialysis import calibrated_site, real_spectra, run
from tests.support.site import START

VOLUME_ALARMS = ("hct_limit", "rbv_low", "rbv_falling")


def simulated(seed=100, lines=150):
    """One treatment on each line, with faults, and with no reference: the lines get no offset."""
    site, seen, counts = calibrated_site(), defaultdict(list), Counter()
    for line in range(int(lines)):
        each = run(site, Session(Scenario(START, int(seed), faults=True), line, 0), drawn_at=())
        site.db.executescript("DELETE FROM inputs; DELETE FROM results")
        course, errors = each.course, each.hct_errors()
        numbered, has_rbv = ~np.isnan(errors), ~np.isnan(each.column("rbv"))
        blank = course.has_air(each.seconds) | (each.seconds <= course.blood_arrives)
        low, high = np.array([answer["interval"] for answer in each.answers if answer["interval"]]).T
        seen["hct"] += errors[numbered].tolist()
        seen["rbv"] += each.rbv_errors()[has_rbv].tolist()
        seen["covered"] += (np.abs(errors[numbered]) <= (high - low) / 2).tolist()
        seen["width"] += (high - low).tolist()
        counts.update(frames=len(errors), numbered=int(numbered.sum()), blank=int(blank.sum()))
        counts["blank with a number"] += int((blank & numbered).sum())
        counts["poor_signal"] += len(each.raised("poor_signal"))
        for alarm in VOLUME_ALARMS:
            raised = each.raised(alarm)
            true = (
                (raised >= course.crash_at) & (raised <= course.bolus_at + 300) & np.isfinite(course.crash_at)
            )
            counts[f"false {alarm}"] += int((~true).sum())
            if np.isfinite(course.crash_at):
                seen[alarm].append(min(raised[true], default=np.inf) - each.crossing(alarm))
    hct, rbv = np.array(seen["hct"]), np.abs(seen["rbv"])
    print(f"{lines} treatments: {dict(counts)}")
    print(f"Hct error: mean {hct.mean():+.2f}, SD {hct.std():.2f}, largest {np.abs(hct).max():.1f}")
    print(f"Interval: covers {np.mean(seen['covered']):.1%}, mean width {np.mean(seen['width']):.2f}")
    print(f"RBV error: RMS {np.sqrt(np.mean(rbv**2)):.2f}, within 1 point {np.mean(rbv <= 1):.2%}")
    for alarm in VOLUME_ALARMS:
        delays = np.array(seen[alarm])
        print(
            f"{alarm}: {(delays <= 60).sum()} of {len(delays)} crashes by 60 s after the true crossing; "
            f"from {delays.min():+.0f} s to {delays.max():+.0f} s, median {np.median(delays):+.0f} s"
        )


def real():
    train, test = real_spectra(Path(os.environ["HEMOGATE_TEST_DATA"]))
    samples = train.groupby(["hb_g_dl", "glucose", "cholesterol"]).ngroup()
    truth = test["hb_g_dl"].to_numpy()
    for group in ("sample", None):
        fitted = study(StudyRequest(train.assign(sample=samples), target="hb_g_dl", group=group, test=test))
        print(f"--group {group}:", {name: round(row["rmse"], 3) for name, row in fitted.candidates.items()})
        for name, rows in (("test", truth > 0), ("below the training range", truth < train["hb_g_dl"].min())):
            prediction, low, high, familiar = fitted.predictions[rows].to_numpy(float).T
            print(
                f"  {name}, {rows.sum()} rows: RMSE {np.sqrt(np.mean((prediction - truth[rows]) ** 2)):.3f}, "
                f"covered {np.mean((low <= truth[rows]) & (truth[rows] <= high)):.1%}, "
                f"mean width {np.mean(high - low):.2f}, familiar {familiar.mean():.1%}"
            )


if __name__ == "__main__":
    {"simulated": simulated, "real": real}[sys.argv[1]](*sys.argv[2:])
