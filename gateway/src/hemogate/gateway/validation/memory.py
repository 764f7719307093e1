"""A re-evaluation's state and tubes. It answers the same reads as the store, and has no journal or outbox."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Collection, Container, Iterator
from io import SEEK_END
from operator import itemgetter
from tempfile import SpooledTemporaryFile
from typing import Any

from msgspec import msgpack

from hemogate.pipelines.cbc.history import HISTORY
from hemogate.pipelines.drift import monitor
from hemogate.pipelines.messages import Input
from hemogate.pipelines.specimens.patients import PATIENTS
from hemogate.pipelines.specimens.record import Specimen
from hemogate.pipelines.state import Earlier, M, Moment, State, encode_row

# Records beyond this size go to a private temporary file.
_IN_MEMORY_BYTES = 32 * 1024 * 1024
# Only a later input about the same patient reads these.
_OF_PATIENT = {HISTORY.name, PATIENTS.name, monitor.PATIENTS.name}

_encode, _decode_tube = msgpack.Encoder().encode, msgpack.Decoder(Specimen).decode
_by_time = itemgetter(0)


class Memory:
    """Everything is kept encoded, so a batch that fails leaves nothing behind."""

    def __init__(self) -> None:
        self.rows: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        self.tubes = Tubes()

    def read(self, table: str, keys: list[str]) -> list[tuple[str, bytes]]:
        rows = self.rows[table]
        return [(key, rows[key]) for key in keys if key in rows]

    def scan(self, table: str, prefix: str = "") -> list[tuple[str, bytes]]:
        return [row for row in self.rows[table].items() if row[0].startswith(prefix)]

    def recall(self, kind: type[M], ref: str, start: float, end: float) -> list[Earlier[M]]:
        found = self.tubes.messages(kind, ref)
        return [Earlier(item, {}) for item in found if start <= item.at <= end]

    def moments(self, kind: str, ref: str, at: float, within: float, limit: int) -> list[Moment]:
        """Only dialysis references look for these, and a re-evaluation has none."""
        return []

    def first_of(self, kind: type[M], ref: str, moment: Moment) -> None:
        return None

    def write(self, state: State, gone: Container[str | None]) -> None:
        """`gone` are the patients whom no later input names."""
        for (table, key), change in state.changes.items():
            if change.value is None or (change.subject in gone and table in _OF_PATIENT):
                self.rows[table].pop(key, None)
            else:
                self.rows[table][key] = encode_row(change.value)
        self.tubes.write(state)


class Tubes:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._size = 0
        # Each record's sample id, time and patient, and its place in the file.
        self._records: dict[str, tuple[str, float, str | None, int]] = {}
        self._by_sample: dict[str, list[tuple[float, str]]] = {}
        self._by_patient: dict[str | None, list[str]] = {}
        self._messages: dict[str, tuple[int, ...]] = {}
        self.labelled: set[str] = set()

    def close(self) -> None:
        self._file.close()

    def in_use(self, sample_ids: Collection[str]) -> set[str]:
        return self._by_sample.keys() & sample_ids

    def near(self, sample_id: str, at: float, seconds: float, most: int) -> list[str]:
        named = self._by_sample.get(sample_id, [])
        middle = bisect_right(named, at, key=_by_time)
        return [id for time, id in named[max(0, middle - most) : middle + most] if abs(time - at) <= seconds]

    def of_patient(self, patient_id: str) -> list[str]:
        return list(self._by_patient.get(patient_id, ()))

    def queued(self) -> list[str]:
        return [tube.id for tube in self.each(self._records) if tube.queue]

    def read(self, ids: Collection[str]) -> list[Specimen]:
        return list(self.each(ids))

    def each(self, ids: Collection[str]) -> Iterator[Specimen]:
        return (_decode_tube(self._at(self._records[id][-1])) for id in ids if id in self._records)

    def messages(self, kind: type[M], ref: str) -> Iterator[Input[M]]:
        typed: Any = Input
        for place in self._messages.get(ref, ()):
            name, _, data = self._at(place).partition(b" ")
            if name.decode() == kind.kind:
                yield msgpack.decode(data, type=typed[kind])

    def write(self, state: State) -> None:
        """The tubes that changed, and the messages of their new runs."""
        added = bytearray()

        def add(data: bytes) -> int:
            place = self._size + len(added)
            added.extend(len(data).to_bytes(4) + data)
            return place

        for id, tube in state.rack.changed.items():
            if id in self._records:
                self._unlist(id)
            if tube is not None:
                self._records[id] = tube.sample_id, tube.at, tube.patient_id, add(_encode(tube))
                insort(self._by_sample.setdefault(tube.sample_id, []), (tube.at, id))
                if tube.patient_id:
                    self._by_patient.setdefault(tube.patient_id, []).append(id)
                if len(tube.events) and tube.labelled:
                    self.labelled.add(id)
        for id in state.rack.links:
            if (item := state.inputs.get(id)) and (message := item.message).role == "measurement":
                place = add(message.kind.encode() + b" " + _encode(item))
                self._messages[message.ref] = (*self._messages.get(message.ref, ()), place)
        self._file.seek(0, SEEK_END)
        self._size += self._file.write(added)

    def _unlist(self, id: str) -> None:
        sample_id, at, patient_id, _ = self._records.pop(id)
        named = self._by_sample[sample_id]
        del named[bisect_left(named, (at, id))]
        if patient_id:
            self._by_patient[patient_id].remove(id)

    def _at(self, place: int) -> bytes:
        self._file.seek(place)
        return self._file.read(int.from_bytes(self._file.read(4)))
