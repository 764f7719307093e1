"""A pipeline's memory: typed tables of keyed rows, and the inputs that came before.

Reads go through a `Storage`. Writes collect in `State.changes` until the caller commits them, so a batch
that fails leaves nothing behind.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from msgspec import Struct, json, msgpack

from hemogate.pipelines.messages import Input, M_co, Message, Result
from hemogate.pipelines.specimens.rack import Rack
from hemogate.pipelines.specimens.record import Run

T = TypeVar("T")
M = TypeVar("M", bound=Message)


def _pack_array(array: np.ndarray[Any, Any]) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _unpack_array(_: type, packed: tuple[str, list[int], bytes]) -> np.ndarray[Any, Any]:
    dtype, shape, data = packed
    return np.ndarray(shape, dtype, bytearray(data))


encode_row = msgpack.Encoder(enc_hook=_pack_array).encode


class Table(Generic[T]):
    """A named table whose rows are of one msgspec-compatible type, which may hold numpy arrays.

    `site_wide` marks what a site has learned about its population; `score --data-dir` starts from those.
    """

    def __init__(self, name: str, row_type: type[T], *, site_wide: bool = False) -> None:
        self.name = name
        self.site_wide = site_wide
        self.decode = msgpack.Decoder(row_type, dec_hook=_unpack_array).decode


class Change(Struct, gc=False):
    """A row to write, or to delete if `value` is None."""

    value: Any
    subject: str | None
    touched_at: float | None


class Earlier(Struct, Generic[M_co]):
    """An accepted input, with the body of its answer."""

    input: Input[M_co]
    answer: dict[str, Any]


class Moment(NamedTuple):
    """The inputs that a device sent under one time: how many, and when they arrived."""

    device: str
    at: float
    inputs: int
    first_arrival: float
    last_arrival: float


class Storage(Protocol):
    def read(self, table: str, keys: list[str]) -> Iterable[tuple[str, bytes]]: ...

    def scan(self, table: str, prefix: str = "") -> Iterable[tuple[str, bytes]]: ...

    def recall(self, kind: type[M], ref: str, start: float, end: float) -> list[Earlier[M]]: ...

    def moments(self, kind: str, ref: str, at: float, within: float, limit: int) -> list[Moment]: ...

    def first_of(self, kind: type[M], ref: str, moment: Moment) -> Earlier[M] | None: ...


# How many training examples each model has been offered, by model name. Refits are scheduled on it.
EXAMPLES = Table("examples", int)
# By model, the count of examples at which a refit is due however few are new.
REFIT_AT = Table("refit_at", int)


class State:
    """One batch's view of the memory. With no storage it starts empty."""

    def __init__(self, storage: Storage | None = None, rack: Rack | None = None) -> None:
        self.rack = rack or Rack()
        self._storage = storage
        self._rows: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._answers: dict[str, list[Result]] = {}
        # The caller of `Pipeline.process` adds each result as it is yielded, so that `moments` can see it.
        self.yielded: list[Result] = []
        self.changes: dict[tuple[str, str], Change] = {}
        # The batch's inputs by id, which the caller adds too.
        self.inputs: dict[str, Input[Message]] = {}
        # In a tick, the kind and device of each input that waits behind it. Such a device only seems silent.
        self.queued: Collection[tuple[str, str]] = ()

    def load(self, table: Table[T], keys: Iterable[str]) -> dict[str, T | None]:
        """Fetch many rows in one read. The mapping holds at least these keys, and follows later `put`s."""
        rows = self._rows[table.name]
        if wanted := [key for key in keys if key not in rows]:
            rows.update(dict.fromkeys(wanted))
            if self._storage is not None:
                for key, data in self._storage.read(table.name, wanted):
                    rows[key] = table.decode(data)
        return rows

    def get(self, table: Table[T], key: str) -> T | None:
        rows: dict[str, T | None] = self._rows[table.name]
        return (rows if key in rows else self.load(table, (key,)))[key]

    def put(
        self,
        table: Table[T],
        key: str,
        value: T | None,
        *,
        subject: str | None = None,
        touched_at: float | None = None,
    ) -> None:
        """Write a row, or delete it with None.

        Erasing the patient `subject` removes the row. Retention counts from `touched_at` (by the gateway's
        clock, so an input's `received_at`), and keeps a row that has none.
        """
        self._rows[table.name][key] = value
        self.changes[table.name, key] = Change(value, subject, touched_at)

    def scan(self, table: Table[T], prefix: str = "") -> Iterator[tuple[str, T]]:
        """Every row whose key begins with `prefix`, in key order."""
        rows = self._rows[table.name]
        if self._storage is not None:
            for key, data in self._storage.scan(table.name, prefix):
                if key not in rows:
                    rows[key] = table.decode(data)
        keys = sorted(key for key in rows if key.startswith(prefix))
        return ((key, rows[key]) for key in keys if rows[key] is not None)

    def count_examples(self, model: str, count: int = 1) -> None:
        if count:
            self.put(EXAMPLES, model, (self.get(EXAMPLES, model) or 0) + count)

    def refit_soon(self, model: str) -> None:
        """Count a change to the examples that must not wait for more of them."""
        self.count_examples(model)
        self.put(REFIT_AT, model, self.get(EXAMPLES, model))

    def message_of(self, kind: type[M], run: Run) -> M | None:
        """The message of one of a tube's runs."""
        if (item := self.inputs.get(run.id)) is not None and isinstance(item.message, kind):
            return item.message
        at = run.at if run.measured_at else 0.0
        stored = [] if self._storage is None else self._storage.recall(kind, run.sample_id, at, at)
        return next((each.input.message for each in stored if each.input.id == run.id), None)

    def moments(self, kind: type[M], ref: str, at: float, within: float, limit: int) -> list[Moment]:
        """The times near `at` that have answered inputs about one sample or treatment, nearest first.

        It reads no message, so a clock that stuck for hours costs one item.
        """
        stored = [] if self._storage is None else self._storage.moments(kind.kind, ref, at, within, limit)
        found = {(each.device, each.at): each for each in stored}
        for item, _ in self._answered(kind, ref):
            if at - within <= item.at <= at + within:
                key, arrival = (item.device, item.at), item.received_at
                _, _, inputs, first, last = found.get(key) or (*key, 0, arrival, arrival)
                found[key] = Moment(*key, inputs + 1, min(first, arrival), max(last, arrival))
        return sorted(found.values(), key=lambda each: (abs(each.at - at), each.at, each.device))[:limit]

    def first_of(self, kind: type[M], ref: str, moment: Moment) -> Earlier[M] | None:
        """The first input that arrived under one of the `moments`."""
        if self._storage is not None and (stored := self._storage.first_of(kind, ref, moment)):
            return stored
        for item, answer in self._answered(kind, ref):
            if (item.device, item.at) == (moment.device, moment.at):
                return Earlier(item, json.decode(json.encode(answer)))
        return None

    def _answered(self, kind: type[M], ref: str) -> Iterator[tuple[Input[Any], dict[str, Any]]]:
        """This batch's inputs so far, with their answers."""
        for result in self.yielded:
            if result.source is not None and result.body["id"] == result.source.id:
                self._answers.setdefault(result.source.message.ref, []).append(result)
        self.yielded.clear()
        for result in self._answers.get(ref, ()):
            if result.source is not None and isinstance(result.source.message, kind):
                yield result.source, result.body
