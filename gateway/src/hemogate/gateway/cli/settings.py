"""`hemogate settings`: the versions that a gateway ran with, and whether they were validated."""

import sys
from datetime import datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hemogate.gateway.cli.options import AsJson, By, Config, DataDir
from hemogate.gateway.cli.stores import act, open_before_change, open_to_read, settings_for

if TYPE_CHECKING:
    from hemogate.gateway.store.settings_history import Entry, Period

app = typer.Typer(
    no_args_is_help=True, help="The history of the settings, and their validation.", rich_markup_mode=None
)

Version = Annotated[
    int, typer.Argument(help="As a result's `models.limits` and a validation's report give it.")
]


def _moment(at: float | None, zone: tzinfo | None) -> str | None:
    return (
        None
        if at is None
        else datetime.fromtimestamp(at, zone).astimezone(zone).isoformat(timespec="seconds")
    )


def _validation(entries: "list[Entry]", zone: tzinfo | None) -> dict[str, Any]:
    listed = [
        {"by": each.author, "at": _moment(each.at, zone), "note": each.note, "withdrawn": not each.validated}
        for each in entries
    ]
    return {"validated": listed[-1] if entries and entries[-1].validated else None, "entries": listed}


def _describe(period: "Period", zone: tzinfo | None) -> dict[str, Any]:
    return {
        "version": period.version,
        "from": _moment(period.began_at, zone),
        "until": _moment(period.ended_at, zone),
        **_validation(period.entries, zone),
        "differences": [
            {"setting": name, "before": was, "after": now} for name, was, now in period.differences
        ],
    }


@app.command("list")
def list_periods(data_dir: DataDir = None, config: Config = None, as_json: AsJson = False) -> None:
    """Each period with its dates and differences, the newest first; then any version that was validated ahead."""
    import json

    from hemogate.gateway.cli.display import print_table
    from hemogate.gateway.store import settings_history
    from hemogate.pipelines.setting_lists import written

    with open_to_read(settings := settings_for(config, data_dir)) as db:
        rows = [_describe(each, settings.site.timezone) for each in settings_history.periods(db)]
        for version in settings_history.not_yet_run(db):
            entries = _validation(settings_history.entries(db, version), settings.site.timezone)
            rows.append({"version": version, "from": None, "until": None, **entries, "differences": []})
    if as_json:
        print(json.dumps(rows))
    elif rows:
        for row in rows:
            steps = (f"{'withdrawn ' * each['withdrawn']}by {each['by']}" for each in row.pop("entries"))
            row["from"], row["validated"] = row["from"] or "not run yet", ", ".join(steps) or "no"
            row["differences"] = "; ".join(
                f"{each['setting']}: {written(each['before'])} → {written(each['after'])}"
                for each in row["differences"]
            )
        print_table(rows)
    else:
        print("No gateway has recorded its settings in this folder yet.", file=sys.stderr)


@app.command()
def show(version: Version, data_dir: DataDir = None, config: Config = None) -> None:
    """Every setting of a version's latest period, as JSON."""
    import json
    from math import inf

    from hemogate.gateway.store import settings_history
    from hemogate.pipelines.messages import UnusableInput

    with open_to_read(settings := settings_for(config, data_dir)) as db:
        if (period := settings_history.period_of(db, version, inf)) is None:
            raise UnusableInput(f"no gateway ran with version {version} here; see `hemogate settings list`")
        in_force = settings_history.settings_of(db, period.number)
    print(json.dumps(_describe(period, settings.site.timezone) | {"settings": in_force}, indent=2))


@app.command()
def validated(
    version: Version,
    note: Annotated[
        str, typer.Option(metavar="TEXT", help="Where the signed report is kept, or why it is withdrawn.")
    ],
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Take the entry back. The history keeps both.")
    ] = False,
    by: By = None,
    data_dir: DataDir = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The settings, if no gateway has run with them yet.")
    ] = None,
) -> None:
    """Record that a version was validated."""
    from hemogate.gateway.store import settings_history
    from hemogate.pipelines.cbc.version import limits_version
    from hemogate.pipelines.messages import UnusableInput

    with open_before_change(settings := settings_for(config, data_dir)) as db:
        known = {limits_version(settings), *(each.version for each in settings_history.periods(db))}
    if version not in known and not withdraw:
        named = config.name if config else "the default"
        raise UnusableInput(
            f"no gateway ran with version {version} here, and {named} is version {limits_version(settings)}; "
            "give the --config that was validated, unchanged"
        )
    act(settings, "settings-validated", by, version=version, note=note, withdrawn=withdraw)
    print(f"Version {version} is {'no longer ' * withdraw}recorded as validated.", file=sys.stderr)
