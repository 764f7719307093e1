"""`hemogate simulate`."""

from typing import Annotated

import typer

from hemogate.gateway.cli.options import Broker, Config, Site


def simulate(
    kind: Annotated[str, typer.Argument(help="cbc, spectrum, skin or chemistry.")],
    broker: Broker = None,
    site: Site = None,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many messages.")] = None,
    rate: Annotated[float | None, typer.Option(min=0, help="Messages a second; 0 for no limit.")] = None,
    speed: Annotated[float, typer.Option(min=0.001, help="Times real time, unless --rate is given.")] = 1,
    devices: Annotated[int, typer.Option(min=1, help="How many analyzers or lines.")] = 1,
    faults: Annotated[bool, typer.Option("--faults", help="Add the faults that real devices have.")] = False,
    history: Annotated[
        bool, typer.Option("--history", help="Send a labelled past first, to learn from.")
    ] = False,
    seed: int = 0,
    config: Config = None,
) -> None:
    """Publish synthetic traffic, marked as simulated."""
    from datetime import UTC, datetime
    from itertools import islice

    from hemogate.gateway.cli.sending import send
    from hemogate.gateway.settings import load_settings
    from hemogate.simulators.catalogue import find_simulator
    from hemogate.simulators.events import Scenario, at_rate, at_speed

    settings = load_settings(config, broker={"url": broker}, site={"name": site})
    scenario = Scenario(datetime.now(UTC).replace(microsecond=0), seed, devices, faults)
    simulator = find_simulator(kind)
    if history:
        past = list(simulator.history(scenario))
        send(at_rate(past, 500), settings, len(past))
    events = islice(simulator.traffic(scenario), count)
    send(at_speed(events, speed) if rate is None else at_rate(events, rate), settings, count)
