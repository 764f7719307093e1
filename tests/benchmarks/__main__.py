"""Prints the benchmark tables: `python -m tests.benchmarks [PART ...]`.

Each `bench_PART.py` has a generator `measure`, which yields (what, ours, peer, ratio) as text.
A run of every part also writes its tables into docs/benchmarks.md.
"""

import re
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/benchmarks.md"
# The parts of each table, by its heading in the page.
TABLES = {
    "Streams": (
        "gateway",
        "install",
        "scale",
        "analyzers",
        "dialysis",
        "stuck_clock",
        "photographs",
        "monitoring",
    ),
    "Fits": ("cutoffs", "risk", "streams"),
    "Commands and the console": ("commands", "files", "validate", "report", "data", "console", "tube"),
    "Upgrades": ("upgrade",),
}
HEAD = "| Part | Measure | hemogate | Beside | Ratio |\n|---|---|---|---|---|\n"


def rows_of(part):
    rows = ""
    for cells in import_module(f"tests.benchmarks.bench_{part}").measure():
        row = "| " + " | ".join(("" if rows else f"`{part}`", *cells)) + " |\n"
        print(row, end="", flush=True)
        rows += row
    return rows


def in_new_process(part):
    """So that no part inherits another's memory or caches."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(import_module("tests.benchmarks.__main__").rows_of, part).result()


def with_table(page, heading, rows):
    """The page, with the first table under the heading replaced."""
    table = re.compile(r"(?:^\|.*\n)+", re.MULTILINE).search(page, page.index(f"\n## {heading}\n"))
    return page[: table.start()] + HEAD + rows + page[table.end() :]


def main(wanted):
    parts = [part for each in TABLES.values() for part in each]
    if unknown := set(wanted) - set(parts):
        sys.exit(f"There is no part {min(unknown)!r}. The parts are {', '.join(parts)}.")
    print(HEAD, end="", flush=True)
    rows = {part: in_new_process(part) for part in wanted or parts}
    if not wanted:
        page = PAGE.read_text()
        for heading, own in TABLES.items():
            page = with_table(page, heading, "".join(rows[part] for part in own))
        PAGE.write_text(page)


if __name__ == "__main__":
    main(sys.argv[1:])
