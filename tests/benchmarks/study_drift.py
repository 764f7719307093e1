"""False stops, and patients affected before a stop, beside Bull's XB at the same false-alarm rate.

    HEMOGATE_TEST_DATA=... python -m tests.benchmarks.study_drift [--tuning]

The method was tuned on MIMIC's and Vienna's even patient ids and on NHANES 2005-06, which `--tuning` shows.
Without it the figures are for the odd ids, NHANES 2015-16 and Tongji.
"""

import os
import sys
from pathlib import Path

import numba
import numpy as np
import pandas as pd

from hemogate.pipelines.drift.case_mix import AGE, Wards
from hemogate.pipelines.drift.evidence import Evidence, new_patient, update_sums
from hemogate.pipelines.drift.settings import DriftSettings
from hemogate.pipelines.drift.watch import RECENT, YOUNGEST_YEARS, DriftWatch
from hemogate.pipelines.messages import Input
from hemogate.pipelines.quality.analyzer_record import Ending, Moment
from hemogate.pipelines.quality.analyzers import clear_shift, patients_shifted
from hemogate.pipelines.quality.announcements import changing
from hemogate.pipelines.state import State
from tests.support.drifting import HGB_UP, MCV_UP
from tests.support.schedules import WEEK, Stream, hospital_weeks, rows_of

DEFAULTS = DriftSettings()
BIASES = {"HGB +5%": HGB_UP, "MCV +3%": MCV_UP}
# A stream is ten weeks after a baseline. A bias begins in the fifth week, and is followed for so many results.
LENGTH, ONSET, HORIZON = DEFAULTS.baseline_results + 10 * WEEK, 4 * WEEK, 600
SENT = {"all": (), "no wards": ("wards",), "counts only": ("wards", "ids", "ages")}


@numba.njit
def _stops(rows, patients, wards, at, onset, settings, memory, levels, site, recent_counts, signals, sums):
    """`DriftWatch` without its messages, a hundred times as fast. A test holds the two to the same stops."""
    baseline_results, adult_years, threshold = settings
    stops = [0][:0]  # An empty list whose type numba can tell.
    gathered = trusted_at = seen = 0
    last, stranger = np.full(len(memory), -RECENT - 1), memory[-1].copy()
    for i in range(len(rows)):
        if rows[i, AGE] < YOUNGEST_YEARS:
            continue
        seen += 1
        named, adult = patients[i] >= 0, not rows[i, AGE] < adult_years
        repeat = named and seen - last[patients[i]] <= RECENT
        if named and not repeat:
            last[patients[i]] = seen
        patient = memory[patients[i]] if named else stranger.copy()
        stopped, _ = update_sums(
            rows[i], adult, repeat, i, at[i], trusted_at, gathered < baseline_results, threshold, patient,
            wards[i], levels, site, recent_counts, signals, sums,
        )  # fmt: skip
        gathered += adult and not repeat
        if stopped:
            stops.append(i)
            if i >= onset:
                break
            sums[:], trusted_at = 0, i + 1
    return stops


def stops(stream, onset=sys.maxsize):
    """The stops' positions up to the first from `onset` on, each cleared at once, and the evidence at the end."""
    evidence, memory = Evidence.none(), np.tile(new_patient(), (stream.patients.max() + 2, 1))
    settings = DEFAULTS.baseline_results, float(DEFAULTS.min_age_years), DEFAULTS.stop_threshold
    found = _stops(
        stream.rows, stream.patients, stream.wards, stream.at, onset, settings, memory,
        Wards.none().levels.repeat(stream.wards.max() + 1, axis=0), evidence.site, evidence.recent_counts,
        evidence.signals, evidence.sums,
    )  # fmt: skip
    return found, evidence


def shifts(stream):
    """Each position at which `DriftWatch` stops or asks, with its `Shift`. Each is answered within 50 results."""
    watch, state, found = DriftWatch(DEFAULTS), State(), []
    items = [Input(str(i), "xn", cbc.time.timestamp(), 0, cbc) for i, cbc in enumerate(stream.messages())]
    for start in range(0, len(items), 50):
        batch = items[start : start + 50]
        watched = watch.watch(batch, {item.id: item.message.values for item in batch}, {}, state)
        for id, shift in watched.shifts.items():
            found.append((int(id), shift))
            with changing(state, "xn", None, []) as analyzer:
                patients_shifted(analyzer, Moment(0), shift)
                clear_shift(analyzer, Ending(0, "answered"))
    return found


def bull(streams, targets):
    """The textbook XB for many streams at once: |XB / target - 1| by stream, batch and index."""
    batches = streams[:, : streams.shape[1] // 20 * 20, :3].reshape(len(streams), -1, 20, 3)
    level, found = targets, []
    for batch in batches.swapaxes(0, 1):
        offsets = np.nan_to_num(batch - level[:, None])
        roots = np.mean(np.sign(offsets) * np.sqrt(np.abs(offsets)), axis=1)
        level = level + np.sign(roots) * roots**2
        found.append(np.abs(level / targets - 1))
    return np.stack(found, axis=1)


def bull_after_baseline(streams):
    """Known children are left out of it too."""
    rows = np.array([stream.rows for stream in streams])
    rows[rows[:, :, AGE] < DEFAULTS.min_age_years] = np.nan
    first = DEFAULTS.baseline_results
    return bull(rows[:, first:], np.nanmedian(rows[:, :first, :3], axis=1))


def compare(streams, onsets_each=4):
    """One row of the table. Bull's limits, one per index, are set afterwards to alarm in as many streams."""
    false = [len(stops(stream)[0]) for stream in streams]
    watched = sum(len(stream) - DEFAULTS.baseline_results for stream in streams)
    row = {"false stops": sum(false), "per 50,000": 50_000 * sum(false) / watched}
    quiet = bull_after_baseline(streams)
    scale = np.sqrt((quiet**2).mean(axis=(0, 1)))
    limits = (
        scale * np.sort((quiet / scale).max(axis=(1, 2)))[-1 - min(np.count_nonzero(false), len(false) - 1)]
    )
    onsets = ONSET + np.random.default_rng(0).integers(WEEK, size=onsets_each * len(streams))
    reached = []
    for name, factors in BIASES.items():
        cases = zip(streams * onsets_each, onsets, strict=True)
        biased = [stream[: ONSET + WEEK + HORIZON].biased(factors, onset) for stream, onset in cases]
        ours, theirs = [], []
        for stream, onset, xb in zip(biased, onsets, bull_after_baseline(biased), strict=True):
            found, evidence = stops(stream, onset)
            ours.append(found[-1] + 1 - onset if found and found[-1] >= onset else np.inf)
            if np.isfinite(ours[-1]):
                reached.append(evidence.detection(found[-1]).since <= onset)
            ends = DEFAULTS.baseline_results + 20 * (np.flatnonzero((xb > limits).any(axis=1)) + 1) - onset
            theirs.append(min(ends[ends > 0], default=np.inf))
        row |= {name: np.median(ours), f"{name}, Bull": np.median(theirs)}
    return row | {"listed from the onset, %": 100 * np.mean(reached)}


def requests(streams):
    """Requests for controls in a sound week, and the median patients until one when PLT reads 15% high."""
    sound = sum(not shift.stops for stream in streams[:4] for _, shift in shifts(stream)) / 40
    waits = []
    for number, stream in enumerate(streams[:15]):
        onset = WEEK + 80 * number
        found = shifts(stream[: onset + 2000].biased({"plt": 1.15}, onset))
        waits.append(
            min((at + 1 - onset for at, s in found if at >= onset and "PLT +" in s.message), default=np.inf)
        )
    return {"a week": sound, "PLT +15%": np.median(waits)}


def in_file_order(table):
    count = np.arange(len(table))
    return Stream(rows_of(table), count, 0 * count, 300.0 * count)


def main():
    folder, held_out = Path(os.environ["HEMOGATE_TEST_DATA"]), "--tuning" not in sys.argv
    rows, asks = {}, {}
    for name, schedule in hospital_weeks(folder, held_out=held_out).items():
        random = np.random.default_rng(1)
        streams = [schedule(random, LENGTH) for _ in range(50)]
        for sent, hidden in SENT.items():
            rows[name, sent] = compare([stream.without(*hidden) for stream in streams])
            if "weekends" in name and "ids" not in hidden:
                asks[name, sent] = requests([stream.without(*hidden) for stream in streams])
    print(f"Each row has {50 * 10 * WEEK:,} sound results\n{pd.DataFrame(rows).T.round(1).to_string()}")
    print(f"\nRequests for controls\n{pd.DataFrame(asks).T.round(2).to_string()}")
    if held_out:
        print("\nIn file order, with no resampling")
        survey = pd.read_csv(folder / "cbc/nhanes_cbc.csv.gz").query("cycle >= '2011'")
        vienna = pd.read_csv(folder / "cbc/vienna_bacteremia.csv.gz").query("id % 2 == 1")
        for name, table in (*survey.groupby("cycle"), ("Vienna", vienna)):
            print(name, len(table), "results, stops at", stops(in_file_order(table))[0])


if __name__ == "__main__":
    main()
