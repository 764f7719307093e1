"""Whole commands, start-up included. The fits need the public data."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.processes import Gateway, hemogate

FITS = [
    ("risk", "cbc/nhanes_cbc.csv.gz"),
    ("cutoffs", "cbc/vienna_bacteremia.csv.gz", "--target", "bacteremia"),
    ("boosted", "cbc/vienna_bacteremia.csv.gz", "--target", "bacteremia"),
    ("hct", "spectra/idrc2010_reflectance.csv.gz", "--target", "hb_g_dl", "--group", "hb_g_dl"),
    ("jaundice", "jaundice/neojaundice_colour_features.csv"),
    ("thyroid", "chemistry/nhanes_liver_thyroid.csv.gz"),
]


def seconds(*arguments):
    started = time.perf_counter()
    hemogate(*arguments)
    return time.perf_counter() - started


def seconds_until_ready(data_dir):
    started = time.perf_counter()
    with Gateway("none", data_dir):
        return time.perf_counter() - started


def measure():
    yield "`hemogate --help`", f"{sorted(seconds('--help') for _ in range(9))[4]:.2f} s", "", ""
    with TemporaryDirectory() as scratch:
        # The first start makes the store, and may compile.
        starts = [seconds_until_ready(Path(scratch, "data")) for _ in range(4)][1:]
    yield "`hemogate run` until it is ready", f"{sorted(starts)[1]:.1f} s", "", ""
    if folder := os.environ.get("HEMOGATE_TEST_DATA"):
        for method, file, *options in FITS:
            yield (
                f"`fit {method}` on {Path(file).name}",
                f"{seconds('fit', method, Path(folder, file), *options):.1f} s",
                "",
                "",
            )
