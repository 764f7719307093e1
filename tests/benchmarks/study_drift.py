"""Patients affected before a bias is detected, beside plain Bull's XB at the same false-alarm rate.

    HEMOGATE_TEST_DATA=... python -m tests.benchmarks.study_drift

The defaults were chosen on NHANES 2001-2010 and Vienna's even ids. This reports on NHANES 2011-2023 and
Vienna's odd ids. Streams are drawn with replacement from one survey cycle, since cycles really differ.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from hemogate.pipelines.drift.baseline import fit_baseline
from hemogate.pipelines.drift.detectors import Detectors
from hemogate.pipelines.drift.settings import ANALYTES, DriftSettings

# An analyzer calculates HCT, MCH and MCHC, so a bias carries over to them.
BIASES = {
    "MCV +3%": {"mcv": 1.03, "hct": 1.03, "mchc": 1 / 1.03},
    "HGB +5%": {"hgb": 1.05, "mch": 1.05, "mchc": 1.05},
    "PLT +15%": {"plt": 1.15},
}
BASELINE, QUIET, RUN_IN, HORIZON = 1000, 10_000, 400, 2000


def adults(table):
    """Rows as the detectors take them."""
    table = table[(table.age >= 18) & table.hgb.notna()]
    return table.assign(male=table.sex == "M")[[*ANALYTES, "age", "male"]].to_numpy(float)


def nhanes(folder):
    return {
        cycle: adults(rows) for cycle, rows in pd.read_csv(folder / "cbc/nhanes_cbc.csv.gz").groupby("cycle")
    }


def biased(rows, factors, start):
    rows = rows.copy()
    for name, factor in factors.items():
        rows[start:, ANALYTES.index(name)] *= factor
    return rows


def first_trip(baseline, rows, settings):
    return Detectors.starting_at(0).update(rows, np.arange(len(rows)), baseline, settings)


def bull(streams, targets):
    """The textbook XB for many streams at once: |XB / target - 1| by stream, batch and index."""
    batches = streams[:, : streams.shape[1] // 20 * 20, :3].reshape(len(streams), -1, 20, 3)
    level, shifts = targets, []
    for batch in batches.swapaxes(0, 1):
        offsets = batch - level[:, None]
        roots = np.nanmean(np.sign(offsets) * np.sqrt(np.abs(offsets)), axis=1)
        level = level + np.sign(roots) * roots**2
        shifts.append(np.abs(level / targets - 1))
    return np.stack(shifts, axis=1)


def bull_alarms(statistic, limit):
    """The number of results up to each stream's first alarm; infinite for none."""
    beyond = statistic > limit
    return np.where(beyond.any(axis=1), 20 * (beyond.argmax(axis=1) + 1), np.inf)


def results_per_false_alarm(alarms):
    return np.minimum(alarms, QUIET).sum() / max(np.isfinite(alarms).sum(), 1)


def median_affected(alarms, onsets):
    """Streams with a false alarm before the onset are left out."""
    return float(np.median((alarms - onsets)[alarms > onsets]))


def compare(pools, settings, trials, seed=0):
    """Each method's results per false alarm, and its median number of patients affected by each bias."""
    random = np.random.default_rng(seed)
    drawn = [pool[random.integers(len(pool), size=BASELINE + QUIET)] for pool in pools for _ in range(trials)]
    baselines = [fit_baseline(rows[:BASELINE]) for rows in drawn]
    targets = np.array([np.nanmedian(rows[:BASELINE, :3], axis=0) for rows in drawn])
    onsets = RUN_IN + random.integers(20, size=len(drawn))

    def run(streams):
        trips = [first_trip(*pair, settings) for pair in zip(baselines, streams, strict=True)]
        alarms = np.array([trip.row + 1 if trip else np.inf for trip in trips])
        return trips, alarms, bull(np.array(streams), targets)

    _, alarms, quiet = run([rows[BASELINE:] for rows in drawn])
    rate = results_per_false_alarm(alarms)
    table = {"hemogate": {"results per false alarm": rate}}
    rivals = {"Bull, one limit": np.ones(3), "Bull, a limit per index": np.sqrt((quiet**2).mean(axis=(0, 1)))}
    limits = {}
    for name, scale in rivals.items():
        statistic = (quiet / scale).max(axis=2)
        # The widest limit at which Bull's XB has as many false alarms.
        limit = np.sort(statistic.max(axis=1))[-1 - max(np.isfinite(alarms).sum(), 1)]
        table[name] = {"results per false alarm": results_per_false_alarm(bull_alarms(statistic, limit))}
        limits[name] = limit * scale
    limits["Bull at 3%"] = np.full(3, 0.03)
    table["Bull at 3%"] = {
        "results per false alarm": results_per_false_alarm(bull_alarms(quiet.max(axis=2), 0.03))
    }

    listed = []
    for bias, factors in BIASES.items():
        streams = [
            biased(rows[BASELINE : BASELINE + RUN_IN + HORIZON], factors, onset)
            for rows, onset in zip(drawn, onsets, strict=True)
        ]
        trips, alarms, shifts = run(streams)
        table["hemogate"][bias] = median_affected(alarms, onsets)
        listed += [
            trip.since <= onset
            for trip, onset in zip(trips, onsets, strict=True)
            if trip and trip.row >= onset
        ]
        for name, limit in limits.items():
            table[name][bias] = median_affected(bull_alarms((shifts / limit).max(axis=2), 1), onsets)
    return table, {name: (100 * limit).round(1).tolist() for name, limit in limits.items()}, np.mean(listed)


def imprecision(pools, settings, trials):
    """The median number of patients affected when HGB gains a random error of 4%."""
    random, alarms = np.random.default_rng(0), []
    for pool in pools * trials:
        rows = pool[random.integers(len(pool), size=BASELINE + RUN_IN + HORIZON)]
        noise = dict.fromkeys(("hgb", "mch", "mchc"), random.lognormal(0, 0.04, HORIZON))
        trip = first_trip(fit_baseline(rows[:BASELINE]), biased(rows[BASELINE:], noise, RUN_IN), settings)
        alarms.append(trip.row + 1 if trip else np.inf)
    return median_affected(np.array(alarms), RUN_IN)


def main():
    folder, settings = Path(os.environ["HEMOGATE_TEST_DATA"]), DriftSettings()
    cycles = nhanes(folder)
    vienna = pd.read_csv(folder / "cbc/vienna_bacteremia.csv.gz")
    held_out = {cycle: rows for cycle, rows in cycles.items() if cycle >= "2011"}
    hospital = adults(vienna[vienna.id % 2 == 1])
    for title, pools, trials in (("NHANES 2011-2023", held_out.values(), 200), ("Vienna", [hospital], 500)):
        table, limits, listed = compare(list(pools), settings, trials)
        print(f"\n{title}\n{pd.DataFrame(table).T.round(1)}\nBull's limits in %: {limits}")
        print(f"Alarms whose list reaches back to the onset: {listed:.1%}")
        print("Patients affected by HGB imprecision of 4%:", imprecision(list(pools), settings, trials // 4))

    print("\nIn file order, with the first 1,000 as the baseline")
    for name, rows in (held_out | {"Vienna": hospital}).items():
        print(name, len(rows), first_trip(fit_baseline(rows[:BASELINE]), rows[BASELINE:], settings))
    before, after = cycles["2011-2012"], cycles["2013-2014"]
    trip = first_trip(fit_baseline(before[:BASELINE]), np.vstack([before[BASELINE:], after]), settings)
    print(
        f"\nThe change of 2013 is found at its adult {trip.row + 1 - len(before[BASELINE:])}:", *trip.findings
    )


if __name__ == "__main__":
    main()
