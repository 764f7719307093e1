"""One batch's view of the tubes. Changes collect here until the caller commits them."""

from collections.abc import Collection, Iterable, Iterator
from datetime import tzinfo
from typing import Protocol

from hemogate.pipelines.specimens.record import Report, Specimen

# The matcher sees this many of the records under a sample id: the nearest in time.
MAX_UNDER_ONE_ID = 200
_PER_READ = 500


class SpecimenStorage(Protocol):
    def in_use(self, sample_ids: Collection[str]) -> set[str]:
        """Those of the sample ids that some record has."""

    def near(self, sample_id: str, at: float, seconds: float, most: int) -> list[str]:
        """The ids of the records under a sample id, the nearest `most` on each side of the time."""

    def of_patient(self, patient_id: str) -> list[str]: ...

    def queued(self) -> list[str]: ...

    def read(self, ids: Collection[str]) -> Iterable[Specimen]: ...


class Rack:
    """With no storage it starts empty. `zone` is the site's, and `isolated` marks the tubes that it opens."""

    def __init__(
        self, storage: SpecimenStorage | None = None, zone: tzinfo | None = None, isolated: bool = False
    ) -> None:
        self.zone, self.isolated = zone, isolated
        # None is a record to delete.
        self.changed: dict[str, Specimen | None] = {}
        self.reports: list[Report] = []
        # The tube of each input of the batch, and the tubes whose stored inputs, or one of them, have gone to another.
        self.links: dict[str, str] = {}
        self.moves: list[tuple[str, str, str | None]] = []
        self._storage = storage
        self._loaded: dict[str, Specimen] = {}
        self._stored: dict[str, bool] = {}
        self._by_sample: dict[str, list[str]] = {}

    def expect(self, sample_ids: Collection[str]) -> None:
        """Find out in one read which sample ids are new, as most are."""
        sample_ids = [id for id in sample_ids if id not in self._stored] if self._stored else sample_ids
        known = self._storage.in_use(sample_ids) if self._storage else ()
        self._stored |= {sample_id: sample_id in known for sample_id in sample_ids}

    def get(self, id: str) -> Specimen | None:
        self._load([id])
        return self.changed.get(id, self._loaded.get(id))

    def is_unused(self, sample_id: str) -> bool:
        """Whether `expect` found no record under it, and the batch has made none since."""
        return not self._stored.get(sample_id, True) and sample_id not in self._by_sample

    def under_sample_id(self, sample_id: str, times: Iterable[float], seconds: float) -> list[Specimen]:
        """The records under a sample id within `seconds` of any of the times, in the order of their ids."""
        storage = self._storage if self._stored.get(sample_id, True) else None
        if storage is None and sample_id not in self._by_sample:
            return []
        if storage is None and len(own := self._by_sample[sample_id]) == 1:
            # As where a run follows its order in one batch.
            only = self.changed[own[0]]
            if only and only.sample_id == sample_id and any(abs(only.at - at) <= seconds for at in times):
                return [only]
            return []
        found: dict[str, Specimen] = {}
        for at in set(times):
            ids = storage.near(sample_id, at, seconds, MAX_UNDER_ONE_ID) if storage else []
            self._load(ids)
            near = [
                record
                for id in {*ids, *self._by_sample.get(sample_id, ())}
                if (record := self.changed.get(id, self._loaded.get(id))) is not None
                if record.sample_id == sample_id and abs(record.at - at) <= seconds
            ]
            near.sort(key=lambda record: (abs(record.at - at), record.id))
            found |= {record.id: record for record in near[:MAX_UNDER_ONE_ID]}
        return [found[id] for id in sorted(found)]

    def of_patient(self, patient_id: str) -> list[Specimen]:
        """Under any authority, oldest first."""
        self._load(ids := self._storage.of_patient(patient_id) if self._storage else [])
        stored = (self._loaded.get(id) for id in ids if id not in self.changed)
        found = filter(None, (*stored, *self.changed.values()))
        own = (tube for tube in found if tube.patient_id == patient_id and tube.status != "waiting")
        return sorted(own, key=lambda tube: (tube.at, tube.id))

    def queued(self) -> Iterator[Specimen]:
        """The stored tubes that are on the worklist. They may be many, so the rack keeps none that is not `put`."""
        if self._storage is None:
            return
        ids = self._storage.queued()
        for start in range(0, len(ids), _PER_READ):
            yield from self._storage.read(ids[start : start + _PER_READ])

    def put(self, specimen: Specimen) -> None:
        self.changed[specimen.id] = specimen
        self._by_sample.setdefault(specimen.sample_id, []).append(specimen.id)

    def move_inputs(self, source: Specimen, target: Specimen, only: str | None = None) -> None:
        self.moves.append((source.id, target.id, only))
        moved = [id for id, tube in self.links.items() if tube == source.id and only in (None, id)]
        self.links |= dict.fromkeys(moved, target.id)

    def remove(self, specimen: Specimen) -> None:
        self.changed[specimen.id] = None

    def _load(self, ids: Iterable[str]) -> None:
        wanted = [id for id in ids if id not in self._loaded and id not in self.changed]
        if wanted and self._storage:
            self._loaded |= {record.id: record for record in self._storage.read(wanted)}
