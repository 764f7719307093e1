"""`hemogate models`: the registry. Promotion and rollback are the same actions as in the console."""

import sqlite3
import sys
from dataclasses import asdict
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hemogate.gateway.cli.options import AsJson, By, Config, DataDir
from hemogate.gateway.cli.stores import act, open_before_change, open_to_read, settings_for

if TYPE_CHECKING:
    from hemogate.gateway.store.registry import Version

app = typer.Typer(
    no_args_is_help=True,
    help="List, inspect, promote and roll back models, and decide on disputed labels.",
    rich_markup_mode=None,
)

Name = Annotated[str, typer.Argument(help="The model, as `models list` names it.")]
Number = Annotated[int | None, typer.Argument(help="The version. [default: the newest]")]
_REOPENED = "The decision on its disputed labels is taken back. They wait for `hemogate models decide`."


def _find(db: sqlite3.Connection, name: str, number: int | None) -> "Version":
    from hemogate.gateway.store import registry
    from hemogate.pipelines.messages import UnusableInput

    found = [version for version in registry.versions(db, name) if number in (None, version.version)]
    if not found:
        raise UnusableInput(
            f"there is no model {name} {number or ''}".strip() + "; see `hemogate models list`"
        )
    return found[-1]


def _moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")


def _describe(version: "Version") -> dict[str, Any]:
    return asdict(version) | {"created_at": _moment(version.created_at)}


@app.command("list")
def list_models(data_dir: DataDir = None, config: Config = None, as_json: AsJson = False) -> None:
    """Every version with why it won or lost, and how each model's latest refit ended."""
    import json

    from hemogate.gateway.cli.display import print_table
    from hemogate.gateway.store import disputes, refits, registry
    from hemogate.gateway.terminal import printable

    with open_to_read(settings_for(config, data_dir)) as db:
        rows = [_describe(version) for version in registry.versions(db)]
        attempts = refits.attempts(db).items()
        notes = [
            f"Latest refit of {name} {each.summary}" for name, each in attempts if each.outcome != "disputed"
        ]
        notes += [
            f"The labels of {name} disagree since {_moment(each.since)}: {each.finding} "
            "They wait for `hemogate models decide`."
            for name, _, each in disputes.still_open(db)
        ]
    if as_json:
        print(json.dumps(rows))
    elif rows:
        print_table([{key: value for key, value in row.items() if key != "scores"} for row in rows])
    else:
        print("There are no models yet.", file=sys.stderr)
    for note in notes:
        print(printable(note), file=sys.stderr)


@app.command()
def show(
    name: Name,
    version: Number = None,
    report: Annotated[Path | None, typer.Option(metavar="OUT.html", help="Save its report.")] = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """One version's scores and parameters, as JSON."""
    import json

    from hemogate.gateway.model_reports import signable_report
    from hemogate.gateway.store import registry
    from hemogate.pipelines.messages import UnusableInput

    with open_to_read(settings := settings_for(config, data_dir)) as db:
        found = _find(db, name, version)
        print(
            json.dumps(_describe(found) | {"meta": registry.artifact(db, name, found.version).meta}, indent=2)
        )
        if report is not None:
            site = settings.site
            signable = signable_report(db, name, found.version, site.name, site.timezone, with_ids=True)
            if signable is None:
                raise UnusableInput(f"{name} {found.version} has no report")
            report.write_text(signable.page, encoding="utf-8")


@app.command()
def promote(
    name: Name, version: Number = None, by: By = None, data_dir: DataDir = None, config: Config = None
) -> None:
    """Make a version the active one."""
    from hemogate.gateway.store import calibrations, disputes

    with open_before_change(settings := settings_for(config, data_dir)) as db:
        number = _find(db, name, version).version
        loss = calibrations.loss_by_promotion(db, name, number)
        undone = disputes.undone_by(db, name, number)
    act(settings, "promote", by, model=name, version=number)
    print(f"{name} {number} is active.", file=sys.stderr)
    if loss:
        print(loss, file=sys.stderr)
    if undone:
        print(_REOPENED, file=sys.stderr)


@app.command()
def rollback(name: Name, by: By = None, data_dir: DataDir = None, config: Config = None) -> None:
    """Undo the latest promotion."""
    from hemogate.gateway.store import calibrations, disputes, registry
    from hemogate.pipelines.messages import UnusableInput

    with open_before_change(settings := settings_for(config, data_dir)) as db:
        if (active := registry.active_version(db, name)) is None:
            raise UnusableInput(f"the model {name!r} has no active version")
        loss = calibrations.loss_by_rollback(db, name)
        undone = disputes.undone_by(db, name, registry.restored_by_rollback(db, name, active))
        act(settings, "rollback", by, model=name, version=active)
        restored = registry.active_version(db, name)
    print(
        f"{name} {restored} is active." if restored else f"{name} has no active version now.", file=sys.stderr
    )
    if loss:
        print(loss, file=sys.stderr)
    if undone:
        print(_REOPENED, file=sys.stderr)


class Labels(StrEnum):
    wrong = "wrong"
    right = "right"


@app.command()
def decide(
    name: Name,
    labels: Annotated[Labels, typer.Argument(help="What the disputed labels are.")],
    reason: Annotated[str, typer.Option(help="What you found.")] = "",
    by: By = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Decide on labels that disagree with a model.

    Wrong ones are left out. Right ones are used for training, in place of the earlier labels.
    """
    from hemogate.gateway.store import disputed_labels, disputes
    from hemogate.gateway.terminal import printable
    from hemogate.pipelines.messages import UnusableInput

    with open_before_change(settings := settings_for(config, data_dir)) as db:
        found = next((each for each in disputes.still_open(db) if each.model == name), None)
        if found is None:
            raise UnusableInput(f"no labels of the model {name!r} wait for a decision")
        count = disputed_labels.count(db, name, found.dispute)
    act(settings, f"labels-{labels}", by, model=name, dispute=found.number, reason=reason)
    effect = "They are left out" if labels is Labels.wrong else "They are used from the next refit on"
    print(printable(f"{found.dispute.finding} {effect}: {count:,} by now."), file=sys.stderr)


@app.command()
def reopen(
    name: Name,
    dispute: Annotated[int | None, typer.Argument(help="Its number. [default: the latest decided]")] = None,
    reason: Annotated[str, typer.Option(help="What you found.")] = "",
    by: By = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Take back a decision on disputed labels, so that it can be made again."""
    from hemogate.gateway.store import disputes
    from hemogate.pipelines.messages import UnusableInput

    with open_before_change(settings := settings_for(config, data_dir)) as db:
        listed = disputes.listed(db)
    decided = [
        number for model, number, each in listed if model == name and each.decision and not each.reopened_as
    ]
    if not decided:
        raise UnusableInput(f"the model {name!r} has no decision to take back")
    act(
        settings,
        "labels-reopen",
        by,
        model=name,
        dispute=decided[-1] if dispute is None else dispute,
        reason=reason,
    )
    print(_REOPENED, file=sys.stderr)
