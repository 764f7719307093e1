"""Which stored inputs can bear on each other: those that a sample id, a tube, a patient or an order's number links.

Such inputs make a linked group. Apart from the analyzers' stops and the start of the audit, a group's outcomes
follow from its own inputs, so each can be judged by itself.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec import MsgspecError, Struct, json

from hemogate.gateway.store.past_inputs import Mention
from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.payloads import with_plain_ids
from hemogate.pipelines.smear.messages import Smear
from hemogate.pipelines.specimens import actions
from hemogate.pipelines.specimens.order_messages import OrderMessage, PatientMessage, Request

# A tube's id ends in this much of its first input's.
_OF_FIRST_INPUT = 16
ACTIONS = {kind.kind for kind in actions.ACTIONS}


class _Ordered(Struct):
    requests: list[Request] = []


_read_order = json.Decoder(_Ordered).decode


def key_of(input_id: str) -> str:
    """The part of an input's id that is in the id of the tube that it opens."""
    return input_id[:_OF_FIRST_INPUT]


def key_of_tube(specimen_id: str) -> str:
    return specimen_id[-_OF_FIRST_INPUT:]


class LinkedGroups:
    """The lists have an item for each input, in their order of arrival."""

    def __init__(self, mentions: Iterable[Mention]) -> None:
        self.seqs: list[int] = []
        self.place: dict[str, int] = {}
        self.first_smear: int | None = None
        links = _Links()
        for place, (seq, id, kind, ref, subject, specimen, payload) in enumerate(mentions):
            self.seqs.append(seq)
            self.place[key_of(id)] = place
            if kind in ACTIONS:
                # Format 1's actions named a result.
                opener = self.place.get(key_of_tube(ref), self.place.get(key_of_tube(specimen or ""), place))
                links.add(ref, subject, links.tubes[opener] if opener < place else None)
            else:
                links.add(ref.strip(), subject)
            if kind == Smear.kind and self.first_smear is None:
                self.first_smear = place
            elif kind != Cbc.kind and payload:
                # What cannot be read here is not judged either.
                with suppress(MsgspecError):
                    links.follow(kind, payload)
        tubes, groups = np.array(links.tubes, int), links.groups()
        own = groups[tubes]
        self.of: list[int] = own.tolist()
        self.sizes: list[int] = np.bincount(own).tolist()
        # Whether no later input reads its tube, and whether none reads anything of its group.
        self.is_last_of_tube: list[bool] = (_is_last(tubes) & ~np.isin(own, groups[links.far])).tolist()
        self.is_last: list[bool] = _is_last(own).tolist()


def _is_last(names: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    is_last = np.zeros(len(names), bool)
    is_last[len(names) - 1 - np.unique(names[::-1], return_index=True)[1]] = True
    return is_last


class _Links:
    """Sample ids, patients and orders' numbers, each known by a number, and the links between them."""

    def __init__(self) -> None:
        # Each input's sample id, and those of the inputs that reach tubes which they do not name.
        self.tubes: list[int] = []
        self.far: list[int] = []
        self._names: dict[str, int] = {}
        self._from: list[int] = []
        self._to: list[int] = []

    def add(self, sample_id: str, patient: str | None, known: int | None = None) -> None:
        names = self._names
        self.tubes.append(names.setdefault(f"s{sample_id}", len(names)) if known is None else known)
        if patient:
            self._link(f"p{patient}")

    def follow(self, kind: str, payload: bytes) -> None:
        """What the latest input names besides its sample id and its patient."""
        is_far = False
        if kind == OrderMessage.kind:
            for number in {"".join(each.placer[:1]) for each in _read_order(payload).requests} - {""}:
                is_far |= f"n{number}" in self._names
                self._link(f"n{number}")
        elif kind == PatientMessage.kind:
            sent = with_plain_ids(json.decode(payload))
            if former := sent.get("former"):
                self._link(f"p{former.get('patient_id')}")
            is_far = bool(former or sent.get("corrects"))
        elif kind == actions.Assign.kind:
            if sample_id := with_plain_ids(json.decode(payload)).get("sample_id"):
                self._link(f"s{sample_id.strip()}")
            is_far = True
        if is_far:
            self.far.append(self.tubes[-1])

    def _link(self, name: str) -> None:
        self._from.append(self.tubes[-1])
        self._to.append(self._names.setdefault(name, len(self._names)))

    def groups(self) -> np.ndarray[Any, Any]:
        """The number of each name's group."""
        # Imported here, so that validating a file does not wait for scipy.
        from scipy.sparse import coo_array, csgraph

        size = len(self._names) + 1
        links = coo_array((np.ones(len(self._to), bool), (self._from, self._to)), shape=(size, size))
        found: np.ndarray[Any, Any] = csgraph.connected_components(links, directed=False)[1]
        return found
