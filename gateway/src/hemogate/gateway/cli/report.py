"""`hemogate report`."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from hemogate.gateway.cli.options import AsJson, Config, DataDir
from hemogate.gateway.cli.stores import open_to_read, settings_for

_Month = Annotated[str | None, typer.Option(metavar="YYYY-MM", help="The month. [default: last month]")]
_First = Annotated[
    str | None, typer.Option("--from", metavar="DAY", help="The first day, in place of a month.")
]
_Last = Annotated[str | None, typer.Option("--to", metavar="DAY", help="The last day. [default: today]")]
_Page = Annotated[
    Path | None, typer.Option("--report", metavar="OUT.html", help="Write a page to print and sign.")
]


def report(
    month: _Month = None,
    first: _First = None,
    last: _Last = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    page: _Page = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """A period's quality figures, for the laboratory and for dialysis. It works beside a running gateway."""
    import os

    # Before the imports, which are much of a small report's work.
    os.nice(5)

    from hemogate.gateway.cli.display import print_table, progress_bar
    from hemogate.gateway.reporting import formats
    from hemogate.gateway.reporting.gaps import counted
    from hemogate.gateway.reporting.periods import Period
    from hemogate.gateway.reporting.report import make
    from hemogate.gateway.reporting.wording import TIMES, summary
    from hemogate.gateway.store.period import noted_site
    from hemogate.pipelines.messages import UnusableInput

    if as_json and as_csv:
        raise UnusableInput("give --json or --csv, and not both")
    if page and (page.is_dir() or not page.parent.is_dir()):
        raise UnusableInput(f"cannot write {page}; name a file in a folder that exists")
    settings, now = settings_for(config, data_dir), time.time()
    # An older store takes a while to open, so a mistake in the period is refused first.
    Period.read(month, first, last, settings.site.timezone, now)
    with open_to_read(settings) as db, progress_bar() as bar:
        site = settings.for_report().over(noted_site(db), settings.site.model_fields_set)
        task = bar.add_task("Reading tubes", total=None)
        period = Period.read(month, first, last, site.timezone, now)
        made = make(db, period, site, now, lambda done, total: bar.update(task, completed=done, total=total))
    if page:
        from hemogate.gateway.reporting.page import as_html

        # The page holds sample ids.
        page.touch(0o600)
        page.write_text(as_html(made), encoding="utf-8")
    if as_json or as_csv:
        sys.stdout.buffer.write((formats.as_json if as_json else formats.as_csv)(made.report).encode())
    elif rows := list(summary(made)):
        print_table(rows, f"{period}, {made.report.timezone}" + " (simulated data)" * made.report.simulated)
        print(TIMES)
    else:
        print(f"The store has no tube, control or treatment of {period}.", file=sys.stderr)
    for caution in made.report.cautions:
        print(caution, file=sys.stderr)
    if uncalled := len(made.report.lists.never_called):
        print(f"Never called: {counted(uncalled, 'tube')} with a critical value.", file=sys.stderr)
