"""The `hemogate` command."""

import atexit
import gc
import os
import sqlite3
import sys
from typing import Annotated

import typer

from hemogate.gateway.cli import (
    analyzers,
    data,
    demo,
    fit,
    models,
    password,
    rejected,
    replay,
    report,
    run,
    score,
    settings,
    simulate,
    token,
    validate,
)

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    demo.demo,
    run.run,
    score.score,
    validate.validate,
    fit.fit,
    report.report,
    simulate.simulate,
    replay.replay,
    run.check_config,
    password.password,
    token.token,
):
    app.command()(command)
app.add_typer(analyzers.app, name="analyzers")
app.add_typer(models.app, name="models")
app.add_typer(settings.app, name="settings")
app.add_typer(data.app, name="data")
app.add_typer(rejected.app, name="rejected")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"hemogate {version('hemogate')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Middleware for hematology analyzers and dialysis lines."""


def main() -> None:
    """Run a command. A user's mistake ends in one message and status 1."""
    # The matrices are small, and numpy's and scipy's BLAS threads only fight over the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The libraries' objects last as long as the process. Searching them for cycles, during the imports
    # and again at the exit, would take a quarter of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        sys.exit(f"hemogate: {error.filename}: {error.strerror}" if error.filename else f"hemogate: {error}")
    except sqlite3.Error as error:
        sys.exit(f"hemogate: the store cannot be used: {error}")
    except ValueError as error:
        from hemogate.pipelines.messages import UnusableInput

        if not isinstance(error, UnusableInput):
            raise
        sys.exit(f"hemogate: {error}")
