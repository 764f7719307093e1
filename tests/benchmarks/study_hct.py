"""The dialysis figures: `python -m tests.benchmarks.study_hct simulated [SEED [LINES]]`, or `real`.

`simulated` calibrates on one simulated site, then runs whole treatments of other lines through the pipeline.
`disturbed [FIRST_SEED [CRASHES]]` mixes faulty messages into crashes. `drift [SEEDS]` lets
lines drift. `small` tries calibrations from few references. `real` and `transfer` need HEMOGATE_TEST_DATA.
"""

import os
import shutil
import sys
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd

from hemogate.pipelines.hct.estimators import SpectralRegressor
from hemogate.pipelines.hct.messages import Spectrum, TreatmentEvent
from hemogate.pipelines.hct.pipeline import HctPipeline
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.hct.study import study
from hemogate.pipelines.hct.training import train as calibrate
from hemogate.pipelines.messages import Input
from hemogate.pipelines.state import State
from hemogate.pipelines.study import StudyRequest
from hemogate.simulators.blood_optics import GRID_NM, START_NM, STEP_NM
from hemogate.simulators.dialysis import DURATION_SECONDS
from hemogate.simulators.events import Scenario
from hemogate.simulators.spectrum import Session
from tests.support.dialysis import Line, Run, calibrated_site, real_spectra
from tests.support.disturbances import trial
from tests.support.site import START, Site
from tests.support.spectra import VENOUS_HCT, references, venous

VOLUME_ALARMS = ("hct_limit", "rbv_low", "rbv_falling")


def follow(session, models):
    """A frame a second, straight into the pipeline: the store and JSON would triple the time."""
    course, seconds = session.course, np.arange(DURATION_SECONDS, dtype=float)
    limits = {"hct_limit": course.hct_limit, "rbv_limit": course.rbv_limit}
    grid = {"treatment_id": "T", "measured_at": START, "start_nm": START_NM, "step_nm": STEP_NM}
    start = TreatmentEvent(treatment_id="T", at=START, event="start", **limits)
    pipeline, state, answers = HctPipeline(HctSettings()), State(), []
    list(pipeline.process([Input("start", "line", 0, 0, start)], state, models))
    for minute in seconds.reshape(-1, 60):
        frames = zip(minute.tolist(), course.absorbance(minute).tolist(), strict=True)
        batch = [Input(str(at), "line", at, at, Spectrum(absorbance=row, **grid)) for at, row in frames]
        answers += [result.body for result in pipeline.process(batch, state, models) if result.kind == "hct"]
    return Run(seconds, answers, [], course)


def simulated(seed=100, lines=120):
    """One treatment on each line, with faults, and with no reference: the lines get no offset."""
    models, seen, counts = calibrated_site().engine.models.models, defaultdict(list), Counter()
    for line in range(int(lines)):
        each = follow(Session(Scenario(START, int(seed), faults=True), line, 0), models)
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


def disturbed(first_seed=2000, crashes=1000):
    models, clean = calibrated_site().engine.models.models, {}
    seeds = range(int(first_seed), int(first_seed) + int(crashes))
    trials = [trial(seed, models, clean) for seed in seeds]
    for name in trials[0]:
        delays = np.array([each[name] for each in trials])
        late = {seed: delay for seed, delay in zip(seeds, delays.tolist(), strict=True) if delay > 60}
        print(
            f"{name}: {len(delays) - len(late)} of {len(delays)} within 60 s; largest {delays.max():.0f} s; {late}"
        )


def show(name, predicted, truth):
    value, low, high, familiar = predicted.to_numpy(float).T
    print(
        f"  {name}, {len(truth)} rows: RMSE {np.sqrt(np.mean((value - truth) ** 2)):.3f}, "
        f"covered {np.mean((low <= truth) & (truth <= high)):.1%}, "
        f"mean width {np.mean(high - low):.2f}, familiar {familiar.mean():.1%}"
    )


def real_with_samples():
    train, test = real_spectra(Path(os.environ["HEMOGATE_TEST_DATA"]))
    return train.copy().assign(sample=train.groupby(["hb_g_dl", "glucose", "cholesterol"]).ngroup()), test


def real():
    train, test = real_with_samples()
    truth = test["hb_g_dl"].to_numpy()
    parts = {"test": truth > 0, "below the training range": truth < train["hb_g_dl"].min()}
    for kind, cut in (("rows", pd.qcut), ("range", pd.cut)):
        thirds = cut(truth, 3)
        parts |= {f"third of the {kind} {each}": np.asarray(thirds == each) for each in thirds.categories}
    for group in ("sample", None):
        fitted = study(StudyRequest(train, target="hb_g_dl", group=group, test=test))
        print(f"--group {group}:", {name: round(row["rmse"], 3) for name, row in fitted.candidates.items()})
        print(pd.DataFrame(fitted.details["blocks"]).round(2).to_string(index=False))
        for name, rows in parts.items():
            show(name, fitted.predictions[rows], truth[rows])


def transfer():
    """`val` holds other scans of `cal`'s samples, so half of the samples are kept for each side."""
    table = real_with_samples()[0]
    channels = table.columns[4:-1]
    for source, other in (("cal", "val"), ("val", "cal")):
        predicted, truth = [], []
        for half in (table["sample"] % 2 == 0, table["sample"] % 2 == 1):
            train, test = table[half & (table.split == source)], table[~half & (table.split == other)]
            model = SpectralRegressor().fit(train[channels], train["hb_g_dl"], train["sample"])
            asks = model.predict, model.predict_interval, model.is_familiar
            predicted += np.column_stack([ask(test[channels]) for ask in asks]).tolist()
            truth += test["hb_g_dl"].tolist()
        show(f"{source} to {other}", pd.DataFrame(predicted), np.array(truth))


def drift(seeds=10):
    """Eight lines drift for 12 shifts after the calibration, with three references a treatment and no refit."""
    folder = Path(mkdtemp()) / "data"
    calibrated_site(folder).db.close()
    print(
        "Covered in shifts 1-4, 5-8 and 9-12, by the calibration's interval and by the published one; mean width"
    )
    for name, (step, scatter) in {
        "none": (0, 0),
        "each line": (0.004, 0),
        "each chamber": (0, 0.004),
    }.items():
        rows = []
        for seed in range(int(seeds)):
            site = Site(shutil.copytree(folder, folder.with_name(f"{name}-{seed}")))
            site.engine.models.reload()
            calibration, random = site.engine.models.models.active["hct"].model, np.random.default_rng(seed)
            paths = 1 + random.normal(0, 4 * step, (12, 8)).cumsum(axis=0)
            paths += random.normal(0, scatter, (12, 8)) * np.arange(1, 13)[:, None]
            for (shift, number), path in np.ndenumerate(paths):
                line = Line(site, f"bed-{number}", f"T{shift}-{number}", path)
                line.random = random
                for draw, hct in enumerate(random.normal(28, 2.5) * np.array([1, 1.05, 1.1])):
                    second, reference = (
                        15_000 * shift + 1200 * number + 300 * draw,
                        hct + random.normal(0, 0.3),
                    )
                    answer = line.read(second, hct)
                    line.reference(second, round(float(reference), 1))
                    if answer["interval"]:
                        error, own = (
                            abs(answer["hct"] - reference),
                            calibration.estimate(line.absorbance(hct)).margin,
                        )
                        width = np.ptp(answer["interval"])
                        rows.append((shift // 4, error <= own, error <= width / 2, width, error**2))
            site.db.close()
        means = pd.DataFrame(rows, columns=["period", "calibration", "published", "width", "mse"]).groupby(
            "period"
        )
        print(name, means.mean().round(3).to_dict("list"), flush=True)
    shutil.rmtree(folder.parent)


def small(sites=20):
    """Calibrations from few references, on other lines and patients, and on venous blood up to a high Hct."""
    others, truth, _ = references(999, 200, lines=200, sd=0)
    for step, treatments in ((1, 8), (1, 21), (16, 21)):
        rows = []
        for seed in range(100, 100 + int(sites)):
            spectra, hct, lines = references(seed, treatments)
            calibration = calibrate(GRID_NM[::step], spectra[:, ::step], hct, lines, lines=lines).calibration
            for blood, tried, true in (("usual", others, truth), ("venous", venous(), VENOUS_HCT)):
                for spectrum, value in zip(tried[:, ::step].copy(), true, strict=True):
                    read = calibration.hct_of(spectrum)
                    found = (abs(read.hct - value), read.margin) if read.quality == "ok" else (np.nan, np.nan)
                    rows.append((blood, seed, *found))
        for blood, each in pd.DataFrame(rows, columns=["blood", "site", "error", "margin"]).groupby("blood"):
            shares, given = each.error.notna().groupby(each.site).mean(), each.dropna()
            print(
                f"{len(hct)} references, {len(GRID_NM[::step])} channels, {blood}: a number for {shares.mean():.0%} "
                f"(least {shares.min():.0%}), RMSE {np.sqrt(np.mean(given.error**2)):.2f}, "
                f"largest {given.error.max():.1f}, covered {np.mean(given.error <= given.margin):.1%}, "
                f"median width {2 * given.margin.median():.1f}"
            )


if __name__ == "__main__":
    {each.__name__: each for each in (simulated, disturbed, real, transfer, drift, small)}[sys.argv[1]](
        *sys.argv[2:]
    )
