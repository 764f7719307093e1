"""`hemogate analyzers`."""

from typing import Annotated

import typer

from hemogate.gateway.cli.options import By, Config, DataDir
from hemogate.gateway.cli.stores import act, open_before_change, open_to_read, settings_for

app = typer.Typer(no_args_is_help=True, help="See analyzers' states, and suspend or resume release.")

Name = Annotated[str | None, typer.Argument(metavar="[DEVICE]", help="The analyzer.", show_default=False)]
Every = Annotated[bool, typer.Option("--all", help="Every analyzer, in place of DEVICE.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the record.")]


@app.command("list")
def list_analyzers(config: Config = None, data_dir: DataDir = None) -> None:
    """Each analyzer's state, and what stops it."""
    from hemogate.gateway.cli.display import print_table
    from hemogate.gateway.store import quality
    from hemogate.pipelines.quality.analyzer_record import ALL, standing_among

    with open_to_read(settings_for(config, data_dir)) as db:
        known = quality.analyzers(db)
    rows = [
        {
            "analyzer": name,
            "state": standing_among(each, known).replace("_", " "),
            "causes": ". ".join(cause.message for cause in (*each.causes, each.asked) if cause),
        }
        for name, each in sorted(known.items())
        if name != ALL or each.stop
    ]
    if rows:
        print_table(rows)
    else:
        typer.echo("No analyzer has sent a blood count.", err=True)


def _suspend_or_resume(
    context: typer.Context,
    reason: Reason,
    device: Name = None,
    every: Every = False,
    by: By = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    from hemogate.gateway.store import quality
    from hemogate.gateway.terminal import printable
    from hemogate.pipelines.messages import UnusableInput
    from hemogate.pipelines.quality.analyzer_record import ALL
    from hemogate.pipelines.quality.analyzers import what_ends

    if every == bool(device):
        raise UnusableInput("name one analyzer, or give --all")
    settings, name = settings_for(config, data_dir), device or ALL
    with open_before_change(settings) as db:
        quality.check_known(db, name)
    act(settings, context.info_name or "", by, analyzer=name, reason=reason, may_clear_drift=True)
    with open_to_read(settings) as db:
        known = quality.analyzers(db)
    stopped = {other: each for other, each in known.items() if each.stop and (every or other in (name, ALL))}
    for other, each in stopped.items():
        needs = " ".join(map(what_ends, each.causes))
        typer.echo(
            printable(f"Counts from {'all analyzers' if other == ALL else other} are held. {needs}"), err=True
        )
    if not stopped:
        typer.echo(
            "Release goes on. Counts that were held are on the stop's list, on the quality page.", err=True
        )


app.command("suspend", help="Hold an analyzer's counts, from the next one on.")(_suspend_or_resume)
app.command("resume", help="End a suspension or, with none, a stop for drift.")(_suspend_or_resume)
