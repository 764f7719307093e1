"""Stability selection beside glmnet and adelie: 9,594 Vienna counts, 22 variables, 100 cutoffs each, 100
half-samples, and 20 penalties down to a twentieth of the largest. Times are CPU seconds on one thread.

Each peer solves two of the half-samples, in the quicker of its dense and sparse forms, and is scaled up to 100.
glmnet is the system's (Debian: r-cran-glmnet). adelie needs numpy 1, so this installs it from PyPI into .peers/.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from hemogate.pipelines.smear import stability
from hemogate.pipelines.smear.grid import Steps, cutoffs_at, grid_levels
from hemogate.pipelines.smear.lasso import CutoffLasso
from hemogate.pipelines.smear.solver import largest_penalty, lasso_path
from tests.support import cutoffs

HALVES, PEER_HALVES = 100, 2
DRIVERS = Path(__file__).parent / "lasso_peers"
ADELIE = Path(__file__).parents[2] / ".peers/adelie"


def peer_commands():
    commands = {}
    if (
        shutil.which("Rscript")
        and not subprocess.run(["Rscript", "-e", "library(glmnet)"], capture_output=True).returncode
    ):
        commands["glmnet"] = ["Rscript", DRIVERS / "glmnet_path.R"]
    else:
        print("glmnet is left out: install R and glmnet (Debian: r-cran-glmnet).", file=sys.stderr)
    if not list(ADELIE.glob("lib/*/site-packages/adelie")):
        print("Installing adelie into .peers/adelie", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", ADELIE], check=True)
        subprocess.run([ADELIE / "bin/pip", "install", "--quiet", "adelie"], check=True)
    return commands | {"adelie": [ADELIE / "bin/python", DRIVERS / "adelie_path.py"]}


def problem(table, times=1):
    """Ties are broken by a tiny jitter, so that every variable really has 100 cutoffs."""
    random = np.random.default_rng(0)
    matrix = np.tile(table[cutoffs.VARIABLES].to_numpy(float), (times, 1))
    matrix += random.normal(0, 1e-4, matrix.shape)
    y = np.tile(table.bacteremia.to_numpy(float), times)
    levels = grid_levels(len(y), 100, 20, fine_tails=False)
    steps = Steps.of(matrix, [cutoffs_at(column, levels, 20) for column in matrix.T])
    factors = np.ones(len(steps.cutoffs))
    largest = largest_penalty(steps.codes, steps.starts, y, stability.balanced_weights(y), factors)
    halves = list(stability.half_samples(y, np.arange(len(y)), HALVES, np.random.RandomState(0)))
    return steps, y, halves, factors, largest * np.geomspace(1, 0.05, 20)


def seconds(function, *arguments):
    start = time.process_time()
    with threadpool_limits(1):
        function(*arguments)
    return time.process_time() - start


def objectives(path, columns, y, w, penalties):
    eta = path[:, :1] + path[:, 1:] @ columns.T
    return (np.logaddexp(0, eta) - y * eta) @ w + penalties * np.abs(path[:, 1:]).sum(axis=1)


def run_peer(command, forms, steps, y, rows, factors, penalties):
    """Its seconds in each form, and how far our objective is above its own at worst, as a share of it."""
    slots, y, w = np.flatnonzero(np.isfinite(steps.cutoffs)), y[rows], stability.balanced_weights(y[rows])
    columns = (steps.codes[rows][:, steps.variables[slots]] >= slots).astype(float)
    path = lasso_path(steps.codes[rows], steps.starts, y, w, factors, penalties, stability.TOLERANCE)
    ours = objectives(path[:, [0, *slots]], columns, y, w, penalties)
    # The same problem with each step turned to its smaller side, which is the kinder form for the peers.
    columns = np.abs(columns - (columns.mean(axis=0) > 0.5))
    spent, gaps = {}, []
    with tempfile.TemporaryDirectory() as folder:
        for name, array in {"x": columns.T, "y": y, "w": w, "penalties": penalties}.items():
            np.ascontiguousarray(array).tofile(Path(folder, name))
        for form in forms:
            one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            spent[form] = float(subprocess.check_output([*command, folder, form], env=one_thread))
            theirs = np.fromfile(Path(folder, "path")).reshape(len(penalties), -1)
            gaps.append(np.max(ours / objectives(theirs, columns, y, w, penalties) - 1))
    return spent, max(gaps)


def measure():
    if not (folder := os.environ.get("HEMOGATE_TEST_DATA")):
        print("The cutoffs benchmark needs HEMOGATE_TEST_DATA.", file=sys.stderr)
        return
    table = cutoffs.complete_rows(Path(folder))
    steps, y, halves, factors, penalties = problem(table)
    assert np.isfinite(steps.cutoffs).sum() == 22 * 100
    stability.select(steps, y, halves[:1], factors, penalties)
    ours = seconds(stability.select, steps, y, halves, factors, penalties)
    for name, command in peer_commands().items():
        trial, gap = run_peer(command, ("dense", "sparse"), steps, y, halves[0], factors, penalties)
        form = min(trial, key=trial.get)
        runs = [(trial, gap)]
        runs += [
            run_peer(command, [form], steps, y, rows, factors, penalties) for rows in halves[1:PEER_HALVES]
        ]
        theirs = HALVES * np.mean([spent[form] for spent, _ in runs])
        yield (
            f"Stability selection (our objective at most {max(gap for _, gap in runs):.0e} above)",
            f"{ours:.1f} s",
            f"{name}, {form}: {theirs:.0f} s",
            f"{theirs / ours:.0f}x",
        )
    larger = seconds(stability.select, *problem(table, 10))
    yield (
        "The same on ten times the rows",
        f"{larger:.1f} s",
        f"{ours:.1f} s on 9,594",
        f"{larger / ours:.1f}x as long",
    )
    whole = seconds(CutoffLasso().fit, table[cutoffs.VARIABLES], table.bacteremia)
    yield "`CutoffLasso.fit` on those 9,594 counts", f"{whole:.1f} s", "", ""
