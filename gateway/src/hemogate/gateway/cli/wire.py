"""Sending simulated blood counts as an analyzer would, with a progress bar."""

import sys
from collections.abc import Iterable

from hemogate.gateway.analyzers.settings import Endpoint
from hemogate.gateway.cli.display import progress_bar
from hemogate.pipelines.messages import UnusableInput
from hemogate.simulators import wire
from hemogate.simulators.events import Event


def send_as_analyzer(events: Iterable[Event], url: str, total: int | None) -> None:
    """`events` are blood counts, and `url` is a listener's."""
    endpoint = Endpoint.parse(url, device="analyzer")
    if endpoint.mode != "listen":
        raise UnusableInput("--to takes astm://HOST:PORT or hl7://HOST:PORT")
    with progress_bar() as bar:
        task = bar.add_task("Sending", total=total)
        count = wire.send(
            events, endpoint.protocol, (endpoint.host, endpoint.port), lambda: bar.advance(task)
        )
    print(f"Sent {count:,} results.", file=sys.stderr)
