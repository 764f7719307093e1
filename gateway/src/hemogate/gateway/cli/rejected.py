"""`hemogate rejected`: what the gateway could not read, and what the LIS or the broker would not take."""

import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from hemogate.gateway.cli.options import AsJson, By, Config, DataDir
from hemogate.gateway.cli.stores import author, open_before_change, open_to_read, settings_for

if TYPE_CHECKING:
    from hemogate.gateway.store.refusals import Refusal
    from hemogate.gateway.store.rejections import Rejected

T = TypeVar("T", "Rejected", "Refusal")

app = typer.Typer(
    no_args_is_help=True,
    help="List and reprocess rejected messages, and resend what the LIS or the broker refused.",
    rich_markup_mode=None,
)

Id = Annotated[str, typer.Argument(help="An id from `rejected list`, or its start.")]
Ids = Annotated[
    list[str] | None, typer.Argument(help="Ids from `rejected list`, or their starts. [default: all]")
]


def _with_ids(items: list[T], ids: list[str] | None) -> list[T]:
    from hemogate.pipelines.messages import UnusableInput

    chosen: list[T] = []
    for start in ids or ():
        # A count's result and its report to the LIS can have the same id.
        found = [item for item in items if item.id.startswith(start.lower())]
        if len({item.id for item in found}) != 1:
            count = "more than one id starts" if found else "no id starts"
            raise UnusableInput(f"{count} with {start!r}; see `hemogate rejected list`")
        chosen += (item for item in found if item not in chosen)
    return chosen if ids else items


@app.command("list")
def list_rejected(data_dir: DataDir = None, config: Config = None, as_json: AsJson = False) -> None:
    """List the messages that were rejected and what the LIS or the broker did not take, oldest first."""
    from msgspec import json

    from hemogate.gateway.cli.display import print_table
    from hemogate.gateway.store import refusals
    from hemogate.gateway.store.rejections import rejected_inputs

    with open_to_read(settings_for(config, data_dir)) as db:
        inputs = [item for item in rejected_inputs(db) if not item.reprocessed]
        found: list[tuple[float, str, str, str, str | None, str, bool]]
        found = [
            (item.received_at, item.id, "gateway", item.device, None, item.reason, False) for item in inputs
        ]
        found += [
            (item.at, item.id, item.by, item.device, item.sample_id, item.reason, item.resend)
            for item in refusals.listed(db)
        ]
    rows = [
        {
            "id": id if as_json else id[:12],
            "at": datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds"),
        }
        | dict(zip(("by", "device", "sample_id", "reason", "retrying"), rest, strict=True))
        for at, id, *rest in sorted(found, key=lambda row: row[0])
    ]
    if as_json:
        print(json.encode(rows).decode())
    elif rows:
        print_table(rows)
    else:
        print("Nothing is rejected.", file=sys.stderr)


@app.command()
def show(id: Id, data_dir: DataDir = None, config: Config = None) -> None:
    """Print a rejected message. Redirected, it is the bytes as they came, which `score` reads."""
    from hemogate.gateway.cli.display import plain
    from hemogate.gateway.store.rejections import bytes_of, rejected_inputs

    with open_to_read(settings_for(config, data_dir)) as db:
        data = bytes_of(db, _with_ids(list(rejected_inputs(db)), [id])[0])
    if sys.stdout.isatty():
        print(*(plain(line.decode(errors="backslashreplace")) for line in data.splitlines()), sep="\n")
    else:
        sys.stdout.buffer.write(data)


@app.command()
def reprocess(
    ids: Ids = None,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="[default: the listener's, or the header's]")
    ] = None,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="Only this device's messages.")] = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Read rejected ASTM and HL7 messages again, with today's profiles, or retry one that stopped the gateway."""
    from hemogate.gateway.analyzers.reprocessing import Reprocessor
    from hemogate.gateway.cli.display import plain
    from hemogate.gateway.commands.changes import Resubmit, Retry
    from hemogate.gateway.commands.dispatch import carry_out
    from hemogate.gateway.intake import suspects
    from hemogate.gateway.store.rejections import rejected_inputs

    settings = settings_for(config, data_dir)
    reprocessor, queued, left = Reprocessor(settings.analyzers, profile), 0, 0
    with open_before_change(settings) as db:
        for item in _with_ids(list(rejected_inputs(db)), ids):
            if device in (None, item.device) and (ids or (item.from_analyzer and not item.reprocessed)):
                if item.reason != suspects.REASON:
                    samples, problem = reprocessor.read(db, item)
                elif carry_out(Retry(item), settings):
                    samples, problem = [], None
                elif item.from_analyzer:
                    samples, problem = reprocessor.read(db, item)
                else:
                    samples, problem = [], "a photograph is not stored; it will be tried if it is sent again"
                if samples:
                    carry_out(Resubmit(item, samples, complete=problem is None), settings)
                if problem:
                    print(plain(f"{item.id[:12]}: {problem}"), file=sys.stderr)
                queued, left = queued + (not problem), left + bool(problem)
    print(f"{queued:,} queued for the gateway, {left:,} still unreadable.", file=sys.stderr)
    raise typer.Exit(1 if left else 0)


@app.command()
def resend(ids: Ids = None, data_dir: DataDir = None, config: Config = None) -> None:
    """Offer refused results to the LIS or the broker again. The gateway may be running."""
    from hemogate.gateway.commands.changes import Resend
    from hemogate.gateway.commands.dispatch import carry_out
    from hemogate.gateway.store import refusals

    with open_before_change(settings := settings_for(config, data_dir)) as db:
        chosen = _with_ids(refusals.listed(db), ids)
    carry_out(Resend(chosen), settings)
    results = sum(item.by == "broker" for item in chosen)
    also = f", and {results:,} for the broker" if results else ""
    print(f"{len(chosen) - results:,} queued for the LIS{also}.", file=sys.stderr)


@app.command()
def dismiss(id: Id, by: By = None, data_dir: DataDir = None, config: Config = None) -> None:
    """Take a refused result off the list, as when it was entered in the LIS by hand. This is audited."""
    from hemogate.gateway.commands.changes import Dismiss
    from hemogate.gateway.commands.dispatch import carry_out
    from hemogate.gateway.store import refusals

    with open_before_change(settings := settings_for(config, data_dir)) as db:
        chosen = _with_ids(refusals.listed(db), [id])
    for item in chosen:
        carry_out(Dismiss(item, author(by)), settings)
