"""`hemogate score`."""

import sys
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Annotated

import typer

from hemogate.gateway.cli.options import Config, DataDir
from hemogate.gateway.cli.reading import BadRows, File, reads_files
from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.terminal import printable

Format = StrEnum("Format", ["json", "csv", "table"])


@reads_files
def score(
    file: File,
    data_dir: DataDir = None,
    format: Annotated[
        Format | None, typer.Option(help="The output. [default: table on a terminal, else json]")
    ] = None,
    config: Config = None,
    *,
    reading: ReadOptions,
) -> None:
    """Run the pipelines on a file, with no broker."""
    from hemogate.gateway import scoring
    from hemogate.gateway.files import output
    from hemogate.gateway.files.reader import read_deliveries
    from hemogate.gateway.settings import load_settings

    settings, bad = load_settings(config), BadRows(file)
    deliveries = read_deliveries(file, reading, settings.analyzers.profile_dir)
    answers = scoring.score(deliveries, settings, data_dir, reading.note, bad.report)
    if format == "csv":
        count = output.write_csv(answers, sys.stdout.buffer)
    elif format == "table" or (format is None and sys.stdout.isatty()):
        count = output.write_table(_summaries(answers), sys.stdout.buffer)
    else:
        count = output.write_lines(answers, sys.stdout.buffer)
    sys.stdout.flush()
    if not count:
        reading.note(f"{file.name} holds no measurement to score")
    bad.conclude(count - bad.count)


def _summaries(answers: Iterable[bytes]) -> Iterator[dict[str, str]]:
    from msgspec import json

    from hemogate.gateway.cli.summaries import summary
    from hemogate.gateway.scoring import is_rejection
    from hemogate.pipelines.report import format_cell

    for answer in map(json.decode, answers):
        row = {name: printable(format_cell(value)) for name, value in summary(answer).items()}
        if is_rejection(answer):
            row["decision"] = "rejected"
        elif answer.get("patient_id"):
            row = {"patient_id": printable(answer["patient_id"])} | row
        remarks = "; ".join(
            filter(None, [row.pop(name, "") for name in ("reason", "flags", "marks", "alarms")])
        )
        yield row | {"remarks": remarks}
