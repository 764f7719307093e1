"""`hemogate score`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hemogate.gateway.cli.options import Config, DataDir


def score(
    file: Annotated[Path, typer.Argument(help="Blood counts or messages.")],
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Run the pipelines on a file, with no broker."""
    from msgspec import json

    from hemogate.gateway import scoring
    from hemogate.gateway.files.reader import read_deliveries
    from hemogate.gateway.settings import load_settings

    answers = scoring.score(read_deliveries(file), load_settings(config), data_dir)
    if sys.stdout.isatty():
        from hemogate.gateway.cli.display import print_table
        from hemogate.gateway.cli.summaries import summary

        print_table([summary(json.decode(answer)) for answer in answers])
    else:
        sys.stdout.buffer.writelines(answer + b"\n" for answer in answers)
