"""The registration of every simulator. Each is the module named after the kind that it sends."""

from collections.abc import Iterator
from importlib import import_module
from typing import NamedTuple, Protocol, cast

from hemogate.pipelines.messages import UnusableInput
from hemogate.simulators.events import Event, Scenario


class Simulator(Protocol):
    def traffic(self, scenario: Scenario) -> Iterator[Event]:
        """Measurements and labels from the scenario's start, without end, as they fall due."""

    def history(self, scenario: Scenario) -> Iterator[Event]:
        """Just enough labelled past, before the start, for a first model."""


class Pace(NamedTuple):
    demo_devices: int
    demo_speed: float


# The demo starts them in this order.
SIMULATORS = {
    "spectrum": Pace(demo_devices=3, demo_speed=10),
    "cbc": Pace(demo_devices=2, demo_speed=5),
    "skin": Pace(demo_devices=1, demo_speed=15),
    "chemistry": Pace(demo_devices=2, demo_speed=6),
}


def find_simulator(kind: str) -> Simulator:
    if kind not in SIMULATORS:
        raise UnusableInput(f"there is no simulator for {kind!r}; choose from {', '.join(SIMULATORS)}")
    return cast(Simulator, import_module(f"hemogate.simulators.{kind}"))
