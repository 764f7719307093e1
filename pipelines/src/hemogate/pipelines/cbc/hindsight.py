"""What a validation or a fit knows in advance about stored counts. The pipeline uses it to skip work."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

from hemogate.pipelines.flags import Flag


@dataclass
class Hindsight:
    """Counts are named by their ids. Risk scores and training examples are skipped, since no decision needs them."""

    # The counts after which no input reads their tube, and those after which none reads their patient's history.
    last_of_tube: Container[str] = ()
    last_of_patient: Container[str] = ()
    # The flags that its analyzer's state gave each count. With these, controls and drift are not judged again.
    stops: Mapping[str, list[Flag]] | None = None
    # With `stops`: the counts that came while their analyzer's results had shifted.
    suspect: frozenset[str] = frozenset()
    # Whether an answer needs its marks.
    marks: bool = False
