"""Publishing events from the command line, with a progress bar."""

import asyncio
import sys
from collections.abc import Iterable

from hemogate.gateway.cli.display import progress_bar
from hemogate.gateway.settings import Settings
from hemogate.simulators.events import Event
from hemogate.simulators.publishing import publish


def send(events: Iterable[Event], settings: Settings, total: int | None) -> None:
    with progress_bar() as bar:
        task = bar.add_task("Publishing", total=total)
        address, tls = settings.broker.address(), settings.broker.tls_context()
        count = asyncio.run(publish(events, address, settings.site.name, lambda: bar.advance(task), tls))
    print(f"Published {count:,} messages.", file=sys.stderr)
