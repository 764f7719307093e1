"""Prints the benchmark table: `python -m tests.benchmarks [NAME ...]`.

Each `bench_NAME.py` has a generator `measure`, which yields (what, ours, peer, ratio) as text.
"""

import sys
from importlib import import_module
from pathlib import Path

names = sys.argv[1:] or sorted(
    file.stem.removeprefix("bench_") for file in Path(__file__).parent.glob("bench_*.py")
)
print("| Measure | hemogate | Peer, in the same run | Ratio |\n|---|---|---|---|")
for name in names:
    for row in import_module(f"tests.benchmarks.bench_{name}").measure():
        print("|", " | ".join(row), "|", flush=True)
