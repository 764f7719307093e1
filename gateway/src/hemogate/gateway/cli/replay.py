"""`hemogate replay`."""

from pathlib import Path
from typing import Annotated

import typer

from hemogate.gateway.cli.options import Broker, Config, Site


def replay(
    file: Annotated[Path, typer.Argument(help="Blood counts or messages.")],
    broker: Broker = None,
    site: Site = None,
    rate: Annotated[float, typer.Option(min=0, help="Messages a second; 0 for no limit.")] = 1000,
    config: Config = None,
) -> None:
    """Publish a recorded or public data set."""
    from hemogate.gateway.cli.sending import send
    from hemogate.gateway.files.reader import read_deliveries
    from hemogate.gateway.settings import load_settings
    from hemogate.simulators.events import Event, at_rate

    settings = load_settings(config, broker={"url": broker}, site={"name": site})
    total = sum(1 for _ in read_deliveries(file))
    events = (Event(item.kind, item.device, item.payload) for item in read_deliveries(file))
    send(at_rate(events, rate), settings, total)
