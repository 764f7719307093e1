"""`hemogate data`: backup, restore, export and erasure. All but restore work beside a running gateway."""

import sys
import time
from contextlib import closing
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hemogate.gateway.cli.options import By, Config, DataDir
from hemogate.gateway.cli.stores import author, open_to_read, settings_for

if TYPE_CHECKING:
    from hemogate.gateway.settings import Settings

app = typer.Typer(no_args_is_help=True, help="Back up, restore, export and erase.", rich_markup_mode=None)


class Records(StrEnum):
    results = "results"
    reports = "reports"
    labels = "labels"
    references = "references"
    treatments = "treatments"
    audit = "audit"
    viewings = "viewings"


def _seconds(text: str, settings: "Settings") -> float:
    from datetime import datetime

    from hemogate.pipelines.messages import UnusableInput

    try:
        moment = datetime.fromisoformat(text.strip())
        return (moment if moment.tzinfo else moment.replace(tzinfo=settings.site.timezone)).timestamp()
    except (ValueError, OverflowError):
        raise UnusableInput(f"{text!r} is not a time such as 2027-01-31 or 2027-01-31T08:00") from None


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, or a folder in which to name one by the time.")],
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Copy the store, as it is at one moment, to a file, and verify the copy."""
    from hemogate.gateway.store.backup import back_up

    if file.is_dir():
        file /= time.strftime("hemogate-%Y%m%dT%H%M%SZ.db", time.gmtime())
    count = back_up(settings_for(config, data_dir).store.data_dir, file)
    print(f"Backed up {count:,} inputs to {file}.", file=sys.stderr)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="What `hemogate data backup` wrote.")],
    by: By = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Verify a backup, and make a data folder from it. It never overwrites a store."""
    from hemogate.gateway.store import backup, registry
    from hemogate.gateway.store.database import open_store

    settings = settings_for(config, data_dir)
    count = backup.restore(file, folder := settings.store.data_dir)
    with closing(open_store(folder, settings.for_upgrade(), exclusive=True, briefly=True)) as db:
        registry.record(db, time.time(), author(by), "restore", f"{count} inputs")
    print(f"Restored {count:,} inputs to {folder}.", file=sys.stderr)


@app.command()
def export(
    records: Annotated[Records, typer.Argument()],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV in place of JSON lines.")] = False,
    kind: Annotated[
        str | None, typer.Option(help="Only this kind, such as flags, corrected, smear or promote.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Stored at or after this time.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Stored before this time.")] = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Print the results, reports, labels, dialysis records, audit trail or log of viewings, oldest first."""
    from hemogate.gateway.store import export
    from hemogate.gateway.store.snapshots import snapshot

    settings = settings_for(config, data_dir)
    times = {name: _seconds(text, settings) for name, text in (("since", since), ("until", until)) if text}
    selection = export.Selection(kind=kind, **times)
    if records is Records.treatments:
        from hemogate.gateway.api.treatment_views import exported

        # A spreadsheet's cell cannot hold a long curve.
        read: Any = partial(exported, now=time.time(), curves=not as_csv)
    else:
        read = getattr(export, records)
    write = export.write_csv if as_csv else export.write_json_lines
    with (
        open_to_read(settings) as db,
        open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as out,
        snapshot(db),
    ):
        count = write(lambda: read(db, selection), out)
    print(f"Exported {count:,} records.", file=sys.stderr)


@app.command()
def erase(
    patient_id: Annotated[str, typer.Argument(help="As the results spell it.")],
    yes: Annotated[bool, typer.Option("--yes", help="Erase. Without it, only count what would go.")] = False,
    authority: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who issued the id, where several patients have it.")
    ] = None,
    by: By = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Remove a patient's tubes, treatments, results and examples for good. The stream pauses meanwhile."""
    import json

    from hemogate.gateway.analyzers import unfinished
    from hemogate.gateway.commands.changes import Erase
    from hemogate.gateway.commands.dispatch import carry_out
    from hemogate.gateway.store import mentions, traces
    from hemogate.pipelines.catalogue import build_pipelines
    from hemogate.pipelines.messages import Sample, UnusableInput

    if not (patient := patient_id.strip()):
        raise UnusableInput("the patient's id is empty")
    settings = settings_for(config, data_dir)
    if yes:
        found = carry_out(Erase(patient, authority, author(by)), settings)
    else:
        messages = [kind for each in build_pipelines(settings) for kind in each.messages]
        with open_to_read(settings) as db:
            kinds = [kind.kind for kind in messages if issubclass(kind, Sample)]
            known = traces.find(db, patient, kinds, authority)
        found, mention = known.summary(), mentions.mention_of(patient, [patient, *known.refs])
        under_way = unfinished.spooled(settings.store.data_dir / unfinished.FOLDER).values()
        found["inputs"] += sum(bool(mention.search(data)) for data in under_way)
    print(json.dumps(found))
    if not any(found.values()):
        raise UnusableInput("the store holds nothing of this patient; the id must match exactly")
    if not yes:
        raise UnusableInput("nothing was erased; add --yes to erase all of this")
    print("Erased. Backups, the broker's queues and the LIS have copies of their own.", file=sys.stderr)
