"""`hemogate validate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hemogate.gateway.cli.options import AsJson, DataDir
from hemogate.gateway.cli.reading import BadRows, reads_files
from hemogate.gateway.files.options import ReadOptions

if TYPE_CHECKING:
    from hemogate.gateway.settings import Settings
    from hemogate.gateway.validation.study import Request, Validation

_TITLE = "Validation of settings"


@reads_files
def validate(
    file: Annotated[
        Path | None, typer.Argument(help="Counts, in any form that `score` reads. [default: the stored ones]")
    ] = None,
    *,
    config: Annotated[Path, typer.Option(metavar="NEW.toml", help="The proposed settings.")],
    against: Annotated[
        Path | None, typer.Option(metavar="OLD.toml", help="The current settings. [default: the defaults]")
    ] = None,
    data_dir: DataDir = None,
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own counts, with a column `expected`.")
    ] = None,
    smear: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="FILE's column that says whether a smear was abnormal."),
    ] = None,
    as_json: AsJson = False,
    report: Annotated[Path | None, typer.Option(metavar="OUT.html", help="Save a page to sign.")] = None,
    reading: ReadOptions,
) -> None:
    """Compare two sets of settings on a file or on the stored counts, and test every rule and limit."""
    from hemogate.gateway.cli.display import progress_bar
    from hemogate.gateway.store.database import FILE_NAME
    from hemogate.gateway.validation import study

    if smear and file is None:
        raise typer.BadParameter("it names a column of FILE", param_hint="--smear")
    _check_target(report, [file, config, against, cases])
    current, proposed = _load(against, "current", report), _load(config, "proposed", report)
    if file is None and data_dir is None and (proposed.store.data_dir / FILE_NAME).is_file():
        data_dir = proposed.store.data_dir
    request = study.Request(current, proposed, file, data_dir, cases, reading, smear)
    bad, progress = BadRows(file or Path(FILE_NAME)), progress_bar()
    task = progress.add_task("Applying both sets of settings", total=None)

    def show(done: int, total: int | None) -> None:
        # The bar starts late, since its thread must not exist when the workers are forked.
        progress.start()
        progress.update(task, completed=done, total=total)

    try:
        found = study.validate(request, show, bad.report)
    finally:
        progress.stop()
    bad.conclude(found.comparison.results + found.comparison.controls)
    _present(request, found, _about(request, found, config, against), as_json, report)
    if failures := found.failures:
        print(f"Not validated. Cases that failed: {len(failures):,}", file=sys.stderr)
        raise typer.Exit(1)


def _check_target(report: Path | None, inputs: list[Path | None]) -> None:
    from hemogate.pipelines.messages import UnusableInput

    if report and not report.resolve().parent.is_dir():
        raise UnusableInput(f"{report}: there is no such folder")
    if report and report.is_dir():
        raise UnusableInput(f"{report}: this is a folder; name a file")
    if report and any(each and each.resolve() == report.resolve() for each in inputs):
        raise UnusableInput(f"{report}: the report would replace one of its own inputs")


def _save(report: Path, page: str) -> None:
    # The page holds sample ids.
    report.touch(0o600)
    report.write_text(page, encoding="utf-8")


def _load(file: Path | None, which: str, report: Path | None) -> "Settings":
    """Settings that a gateway would refuse get a page that says so, in place of any earlier one."""
    from hemogate.gateway.settings import load_settings
    from hemogate.pipelines.messages import UnusableInput
    from hemogate.pipelines.report import Part, render_report

    try:
        return load_settings(file)
    except UnusableInput as error:
        if report:
            text = [f"{error}.", "A gateway would not start with them. No count was checked."]
            refusal = Part(f"Not validated: the {which} settings are refused", text, level="warning")
            about = {which.capitalize(): file.name if file else "the defaults"}
            _save(report, render_report(_TITLE, [refusal], about=about))
        raise UnusableInput(f"the {which} settings are refused: {error}") from None


def _about(request: "Request", found: "Validation", config: Path, against: Path | None) -> dict[str, str]:
    import os
    from datetime import datetime
    from importlib.metadata import version

    from hemogate.gateway.settings import files_named_by
    from hemogate.pipelines.settings import PipelineSettings

    zone, compared, model = request.proposed.site.timezone, found.comparison, found.start.smear_model
    counts = request.file.name if request.file else "stored" if request.data_dir else ""
    if compared.first_at:
        first, last = (
            datetime.fromtimestamp(at, zone).date() for at in (compared.first_at, compared.last_at)
        )
        counts += f", {first} to {last}"
    sections = tuple(f"HEMOGATE_{name.upper()}__" for name in PipelineSettings.model_fields)
    old, new = (
        (against, config)
        if against and against.name == config.name
        else (against and against.name, config.name)
    )
    stops = "as they were" if found.has_real_stops else "recomputed"
    shared = files_named_by(config) & files_named_by(against) if against else ()
    about = {
        "Site": request.proposed.site.name,
        "Current": f"version {found.versions[0]} ({old if against else 'the defaults'})",
        "Proposed": f"version {found.versions[1]} ({new})",
        "Not compared": "; ".join(f"edits to {each.name}, which both read" for each in sorted(shared)),
        "Counts": counts + ", simulated" * compared.is_simulated,
        "Analyzers' stops": stops if request.data_dir and not request.file else "",
        "Made": f"{datetime.now().astimezone(zone):%Y-%m-%d %H:%M}, by hemogate {version('hemogate')}",
        "Smear model": f"version {model[0]}, under both" if model else "",
        "Variables that override both files": ", ".join(
            name for name in os.environ if name.upper().startswith(sections)
        ),
    }
    return {label: text for label, text in about.items() if text}


def _present(
    request: "Request", found: "Validation", about: dict[str, str], as_json: bool, report: Path | None
) -> None:
    from msgspec import json

    from hemogate.gateway.cli.display import print_table
    from hemogate.gateway.terminal import print_note, printable
    from hemogate.gateway.validation import presentation
    from hemogate.pipelines.report import render_report

    zone, summary = request.proposed.site.timezone, presentation.summary(found)
    if report:
        page = render_report(_TITLE, summary + presentation.details(found, zone), about=about, signature=True)
        _save(report, page)
    if as_json:
        sys.stdout.buffer.write(json.encode(presentation.as_json(found, zone)) + b"\n")
        sys.stdout.flush()
        for each in (*found.failures, *found.concerns)[: BadRows.NAMED]:
            print_note(f"{each.setting}: {each.change}. {each.why}")
        return
    for label, text in about.items():
        print(printable(f"{label}: {text}"))
    for part in summary:
        print(
            "",
            part.title.upper() if part.level == "warning" else part.title,
            *map(printable, part.paragraphs),
            sep="\n",
        )
        if part.rows:
            print_table(part.rows)
