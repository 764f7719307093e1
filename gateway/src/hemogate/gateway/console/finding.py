"""What a scanned or typed id opens. It opens a tube only where no other can be meant."""

import re
import sqlite3
from typing import Literal, NamedTuple

from hemogate.gateway.store import search
from hemogate.gateway.store.spellings import stored_spellings
from hemogate.pipelines.specimens.record import Specimen

MAX_ID_LENGTH = 200
# A finished tube of the same id may still be in the laboratory for this long.
IN_THE_RACK_SECONDS = 24 * 3600

# Scanners can put the kind of barcode in front, as `]C0` for Code 128. A quick typist's `/` runs into the id.
_PREFIX = re.compile(r"\][A-Za-z]\w|/")


class Found(NamedTuple):
    """The tubes with this sample id, those that wait first, and then the tubes of a patient with this id."""

    of_sample: list[Specimen]
    of_patient: list[Specimen]

    @property
    def tubes(self) -> list[Specimen]:
        return self.of_sample + self.of_patient

    def is_too_old(self, tube: Specimen, now: float) -> bool:
        """Whether the id found a tube so old that the one in the hand may be another, which has not been run."""
        return tube in self.of_sample and tube.at < now - IN_THE_RACK_SECONDS

    @property
    def meant(self) -> Specimen | None:
        """A patient's id never opens a tube: the tube in the hand may not have been run yet."""
        tubes = [tube for tube in self.of_sample if tube.runs or tube.order] or self.of_sample
        waiting = [tube for tube in tubes if tube.queue]
        if len(tubes) == 1:
            return tubes[0]
        if len(waiting) != 1:
            return None
        (tube,) = waiting
        others = (
            other for other in tubes if other is not tube and (other.reported or other.kind == tube.kind)
        )
        return None if any(other.at > tube.at - IN_THE_RACK_SECONDS for other in others) else tube


def find(db: sqlite3.Connection, typed: str, most: int) -> Found:
    of_sample = with_id(db, "sample_id", typed, most)
    ids = {tube.id for tube in of_sample}
    of_patient = [tube for tube in with_id(db, "patient_id", typed, most) if tube.id not in ids]
    return Found(sorted(of_sample, key=lambda tube: not tube.queue), of_patient)


def with_id(
    db: sqlite3.Connection, column: Literal["sample_id", "patient_id"], typed: str, most: int
) -> list[Specimen]:
    """Newest first."""
    if not typed or len(typed) > MAX_ID_LENGTH:
        return []
    by_sample = column == "sample_id"
    tubes = [
        tube
        for id in stored_spellings(db, column, typed)
        for tube in search.tubes(
            db, search.Search(sample_id=id) if by_sample else search.Search(patient_id=id), most
        )
    ]
    if not tubes and (prefix := _PREFIX.match(typed)):
        return with_id(db, column, typed[prefix.end() :], most)
    return sorted(tubes, key=lambda tube: (tube.at, tube.id), reverse=True)[:most]
