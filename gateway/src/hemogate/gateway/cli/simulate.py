"""`hemogate simulate`."""

from typing import Annotated

import typer

from hemogate.gateway.cli.options import Broker, Config, Site


def simulate(
    kind: Annotated[str, typer.Argument(help="cbc, spectrum, skin or chemistry.")],
    broker: Broker = None,
    site: Site = None,
    count: Annotated[
        int | None, typer.Option(min=0, help="Stop after this many messages; 0 for only the history.")
    ] = None,
    rate: Annotated[float | None, typer.Option(min=0, help="Messages a second; 0 for no limit.")] = None,
    speed: Annotated[float, typer.Option(min=0.001, help="Times real time, unless --rate is given.")] = 1,
    devices: Annotated[int, typer.Option(min=1, help="How many analyzers or lines.")] = 1,
    faults: Annotated[bool, typer.Option("--faults", help="Add the faults that real devices have.")] = False,
    controls: Annotated[
        bool, typer.Option("--controls", help="Run controls too. With --faults, some fail.")
    ] = False,
    history: Annotated[
        bool, typer.Option("--history", help="First send labelled history, to train on.")
    ] = False,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Send as an analyzer would, to astm://HOST:PORT or hl7://HOST:PORT."
        ),
    ] = None,
    seed: int = 0,
    config: Config = None,
) -> None:
    """Publish synthetic traffic, marked as simulated."""
    from datetime import UTC, datetime
    from itertools import islice

    from hemogate.gateway.cli.sending import send
    from hemogate.gateway.cli.wire import send_as_analyzer
    from hemogate.gateway.settings import load_settings
    from hemogate.pipelines.messages import UnusableInput
    from hemogate.simulators.catalogue import find_simulator
    from hemogate.simulators.events import Scenario, at_rate, at_speed

    settings = load_settings(config, broker={"url": broker}, site={"name": site})
    scenario = Scenario(datetime.now(UTC).replace(microsecond=0), seed, devices, faults, controls)
    simulator = find_simulator(kind)
    if to and (kind != "cbc" or history):
        raise UnusableInput("--to sends blood counts only, and no --history")
    if history:
        past = list(simulator.history(scenario))
        send(at_rate(past, 500), settings, len(past))
    if count == 0:
        return
    events = islice((event for event in simulator.traffic(scenario) if not to or event.kind == kind), count)
    paced = at_speed(events, speed) if rate is None else at_rate(events, rate)
    if to:
        send_as_analyzer(paced, to, count)
    else:
        send(paced, settings, count)
