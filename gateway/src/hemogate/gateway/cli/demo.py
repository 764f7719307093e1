"""`hemogate demo`."""

from typing import Annotated

import typer

from hemogate.gateway.cli.options import Http


def demo(
    duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Stop after this long.")
    ] = None,
    http: Http = None,
) -> None:
    """Run a broker, the gateway and simulated devices in a temporary folder."""
    import asyncio
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from hemogate.gateway.cli.demo_site import run_demo

    with TemporaryDirectory(prefix="hemogate-demo-") as folder:
        asyncio.run(run_demo(Path(folder), http or "127.0.0.1:0", duration))
