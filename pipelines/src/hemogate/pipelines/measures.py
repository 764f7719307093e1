"""What a pipeline wants monitored, as plain data. The gateway exports it without knowing what it means."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from hemogate.pipelines.messages import Result
from hemogate.pipelines.state import State


@dataclass(frozen=True, eq=False)
class Measure:
    """One metric, in base units. No label may name a patient, a sample or a treatment.

    The gateway bounds the label `device`, which comes first; the meter must bound all others. A counter
    starts at zero for each of `series` (the values of the other labels) as soon as its device is known.
    """

    name: str
    kind: Literal["counter", "gauge"]
    help: str
    labels: tuple[str, ...] = ()
    series: tuple[tuple[str, ...], ...] = ((),)


Labels = tuple[str, ...]
Reading = tuple[Measure, Labels, float]


class Meter:
    """Counters follow from results. Gauges are read from the state, so a restart does not lose them."""

    measures: ClassVar[Sequence[Measure]]
    # The kind of input that its devices send.
    device_kind: ClassVar[str]

    def tally(self, results: Mapping[str, Sequence[Result]]) -> Iterable[Reading]:
        """What one commit adds to the counters. `results` is keyed by their kind."""
        return ()

    def read(self, state: State, now: float) -> Iterable[Reading]:
        """The gauges' present values. One that is left out, or NaN, is not exported."""
        return ()
