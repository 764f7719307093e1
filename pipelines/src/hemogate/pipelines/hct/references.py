"""The only place where a reference changes: it is entered, paired with a frame, corrected, moved or withdrawn."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import UNSET, structs

from hemogate.pipelines.hct import pairing, saturation
from hemogate.pipelines.hct.messages import Spectrum, model_name
from hemogate.pipelines.hct.offsets import (
    OFFSETS,
    add_reference,
    consensus,
    current_offset,
    offset_key,
    remove_reference,
)
from hemogate.pipelines.hct.pairs import LATEST_PAIRS, PAIRS, RETRACTIONS, Pair, digest, frame_of, put_pair
from hemogate.pipelines.hct.reference_messages import (
    CorrectReference,
    HctReference,
    ReferenceAction,
    WithdrawReference,
)
from hemogate.pipelines.hct.reference_records import (
    AWAITED,
    REFERENCES,
    Entry,
    EntryKind,
    Owner,
    OwnerOf,
    Reference,
    keep_reference,
    reference_id,
    under,
)
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.hct.widening import MARGINS, Widening, renew_margins
from hemogate.pipelines.interface import Models
from hemogate.pipelines.learning.disputes import DISPUTES
from hemogate.pipelines.messages import Input, Message, Result, StaleRevision, UnusableInput
from hemogate.pipelines.state import State

__all__ = ["MESSAGES", "TABLES", "Owner", "References"]

MESSAGES = (HctReference, CorrectReference, WithdrawReference)
TABLES = (REFERENCES, AWAITED, PAIRS, LATEST_PAIRS, RETRACTIONS, OFFSETS, MARGINS, DISPUTES)

MAX_REFERENCES = 1000
_ENTRIES_KEPT = 50
# No nearer frame is awaited once one is this close.
_NEAR_ENOUGH_SECONDS = 0.5


class References:
    """Serves one batch."""

    def __init__(self, settings: HctSettings, state: State, models: Models, owner_of: OwnerOf) -> None:
        self._settings, self._state, self._models, self._owner_of = settings, state, models, owner_of

    def expect(self, frames: Sequence[Input[Spectrum]]) -> None:
        """Fetch in two reads what these frames will ask for."""
        self._state.load(AWAITED, {item.message.treatment_id for item in frames})
        self._state.load(
            OFFSETS, {offset_key(model_name(item.message.spectrometer), item.device) for item in frames}
        )

    def apply(self, item: Input[Any]) -> list[Result]:
        """Take one of `MESSAGES`."""
        if isinstance(item.message, HctReference):
            return self._receive(item)
        reference = self._unchanged_target(item.message)
        results = []
        if isinstance(item.message, CorrectReference):
            results = self._correct(reference, item)
        elif reference.withdrawn:
            raise UnusableInput("this reference is already withdrawn")
        else:
            self._withdraw(reference, "withdrawn", item)
        return [Result("action", item.device, item.message.published(item.id), item), *results]

    def awaits(self, frame: Input[Spectrum]) -> bool:
        return self._state.get(AWAITED, frame.message.treatment_id) is not None

    def on_frame(self, frame: Input[Spectrum], answer: dict[str, Any]) -> list[Result]:
        """Offer a frame to the references that came before it."""
        results = []
        for id, (at, paired) in (self._state.get(AWAITED, frame.message.treatment_id) or {}).items():
            near = abs(frame.at - at) <= self._settings.pairing_seconds
            if not (near or (paired and frame.at > at)):
                continue
            reference = self._state.get(REFERENCES, id)
            if (
                reference is None
                or frame.at in reference.spent
                or not self._is_its_line(reference, frame.device)
            ):
                continue
            reference.spent = [*reference.spent, frame.at]
            found = pairing.match(frame, answer, at) if near else "no_frame"
            if isinstance(found, str):
                reference.unpaired = pairing.more_specific(reference.unpaired, found)
            elif reference.distance is None or found.distance < reference.distance:
                self._pair(reference, found)
            # Frames come in order, so none after this one will be nearer.
            final = reference.distance is not None and (
                reference.distance <= max(_NEAR_ENOUGH_SECONDS, frame.at - at)
            )
            if final:
                results += self._check(reference, frame)
            self._keep(reference, awaited=not final)
        return results

    def claim(self, treatment_id: str, owner: Owner) -> None:
        """A treatment has begun, or its patient has changed. Erasure must find its references under that patient."""
        awaited = self._state.get(AWAITED, treatment_id) or {}
        for reference in under(self._state, treatment_id):
            if self._belongs_to(reference, owner):
                reference.owner = owner
                if pair := self._state.get(PAIRS, reference.pair_key):
                    self._put_pair(reference, pair)
                self._keep(reference, awaited=reference.id in awaited)

    def _belongs_to(self, reference: Reference, owner: Owner) -> bool:
        if reference.owner is None:
            return self._is_its_line(reference, owner.line)
        if reference.owner.key == owner.key:
            return True
        # One that came before its treatment was filed under the previous one with that id.
        waiting = reference.distance is None and not reference.withdrawn
        return waiting and self._owner_of(reference.treatment_id, reference.named_line, reference.at) == owner

    def _receive(self, item: Input[HctReference]) -> list[Result]:
        message = item.message
        on_line = self._owner_of(message.treatment_id, item.device, item.at)
        line = item.device if on_line else None
        same_draw = (
            each
            for each in under(self._state, message.treatment_id)
            if _is_same_draw(item, each) and (line is None or self._is_its_line(each, line))
        )
        reference = min(same_draw, key=lambda each: (each.withdrawn, each.at != item.at), default=None)
        if message.withdrawn or message.hct is None:
            if reference is None:
                raise UnusableInput("this treatment has no reference with this `drawn_at` to withdraw")
            if not (reference.withdrawn or (message.author is None and _was_brought_back(reference))):
                self._withdraw(reference, "withdrawn", item)
            return []
        if reference is not None and message.author is None and _person_overrules(reference, message):
            if reference.withdrawn and not _was_sent(reference, message):
                raise UnusableInput(
                    "a person has withdrawn this reference, and only a person can bring it back"
                )
            return []
        if reference is None or reference.moved:
            reference = self._new(message.treatment_id, item.at, message.hct, item)
        elif not reference.withdrawn and (reference.hct, reference.so2) == (message.hct, message.so2):
            return []
        reference.hct, reference.so2 = message.hct, message.so2
        reference.so2_unread = "so2" in (message.unread_fields or ())
        reference.named_line = reference.named_line or line
        return self._take_effect(reference, item)

    def _unchanged_target(self, action: ReferenceAction) -> Reference:
        if (reference := self._state.get(REFERENCES, action.reference)) is None:
            raise UnusableInput("there is no such reference")
        if reference.revision != action.revision:
            last = reference.entries[-1]
            raise StaleRevision(f"this reference was {last.kind} by {last.by} meanwhile (Hct {last.hct:g}%)")
        if reference.moved:
            raise UnusableInput("this reference was moved to another treatment; correct it there")
        return reference

    def _correct(self, reference: Reference, item: Input[CorrectReference]) -> list[Result]:
        message = item.message
        at = reference.at if message.drawn_at is None else message.drawn_at.timestamp()
        hct = reference.hct if message.hct is None else message.hct
        so2 = reference.so2 if message.so2 is UNSET else message.so2
        moved = message.treatment_id != reference.treatment_id
        other_line = message.line is not None and not self._is_its_line(reference, message.line)
        same = (at, hct, so2) == (reference.at, reference.hct, reference.so2)
        if same and not (moved or other_line or reference.withdrawn):
            raise UnusableInput("the correction changes nothing")
        if (moved or other_line) and self._owner_of(message.treatment_id, message.line, at) is None:
            where = f" on {message.line}" if message.line else ""
            raise UnusableInput(f"no treatment{where} has the id {message.treatment_id!r}")
        line = message.line or (None if moved else reference.named_line)
        # Counted twice, one draw would confirm itself.
        if any(
            each.id != reference.id and (each.at, each.withdrawn) == (at, False)
            for each in under(self._state, message.treatment_id)
            if line is None or self._is_its_line(each, line)
        ):
            raise UnusableInput(
                "that treatment already has a reference drawn at that time; withdraw one of them"
            )
        if moved or other_line:
            self._withdraw(reference, "moved", item)
            reference = self._new(message.treatment_id, at, hct, item)
        elif at != reference.at:
            self._unpair(reference)
        reference.at, reference.hct, reference.so2, reference.so2_unread = at, hct, so2, False
        reference.named_line = line
        return self._take_effect(reference, item)

    def _new(self, treatment_id: str, at: float, hct: float, source: Input[Message]) -> Reference:
        # An id may serve many treatments over the years.
        if sum(abs(each.at - at) < 86_400 for each in under(self._state, treatment_id)) >= MAX_REFERENCES:
            raise UnusableInput(f"a treatment takes at most {MAX_REFERENCES:,} references")
        return Reference(id=reference_id(treatment_id, source.id), treatment_id=treatment_id, at=at, hct=hct)

    def _take_effect(self, reference: Reference, source: Input[Any]) -> list[Result]:
        """Pair a new or corrected reference, and update its line's offset and margins."""
        reference.withdrawn, reference.estimate = False, None
        _note(reference, "corrected" if reference.entries else "entered", source)
        if old := self._state.get(PAIRS, reference.pair_key):
            # Its frame stays, also after retention has dropped the others.
            pair = structs.replace(old, hct=reference.hct, so2=reference.so2)
            pair.hct_times, pair.so2_times = reference.times("hct"), reference.times("so2")
            self._put_pair(reference, pair)
            add_reference(self._state, reference.pair_key, pair, None, self._models.active.get(pair.model))
            renew_margins(self._state, self._models, pair, reference.pair_key)
        else:
            about = reference.treatment_id, reference.named_line, reference.at
            reference.owner = self._owner_of(*about) or reference.owner
            moments = pairing.moments_near(self._state, *about, self._settings.pairing_seconds)
            reference.spent = [moment.at for moment in moments if moment.inputs > 1]
            found = pairing.nearest(self._state, reference.treatment_id, moments, reference.at)
            if isinstance(found, str):
                reference.unpaired = found
            else:
                self._pair(reference, found)
        results = self._check(reference, source)
        self._keep(reference, awaited=reference.distance is None or reference.distance > _NEAR_ENOUGH_SECONDS)
        return results

    def _withdraw(self, reference: Reference, kind: EntryKind, source: Input[Any]) -> None:
        self._unpair(reference)
        reference.withdrawn = True
        _note(reference, kind, source)
        self._keep(reference, awaited=False)

    def _pair(self, reference: Reference, match: pairing.Match) -> None:
        frame, model = match.frame, model_name(match.frame.message.spectrometer)
        if reference.offset not in (None, offset_key(model, frame.device)):
            self._unpair(reference)
        reference.owner = self._owner_of(reference.treatment_id, frame.device, frame.at) or reference.owner
        reference.distance, reference.offset = match.distance, offset_key(model, frame.device)
        treatment = digest(reference.owner.key if reference.owner else reference.treatment_id)
        first = reference.entries[0]
        sender = None if first.by_person else first.by
        pair = Pair(
            model, frame.device, treatment, frame_of(frame.message), reference.hct, reference.so2, sender,
            reference.times("hct"), reference.times("so2"),
        )  # fmt: skip
        self._put_pair(reference, pair)
        order = frame.received_at, frame.at
        add_reference(self._state, reference.pair_key, pair, order, self._models.active.get(model))
        renew_margins(self._state, self._models, pair, reference.pair_key)

    def _unpair(self, reference: Reference) -> None:
        if pair := self._state.get(PAIRS, reference.pair_key):
            remove_reference(self._state, reference.pair_key, pair, self._models.active.get(pair.model))
            self._put_pair(reference, None)
            renew_margins(self._state, self._models, pair, reference.pair_key)
        reference.distance = reference.offset = reference.estimate = None

    def _put_pair(self, reference: Reference, pair: Pair | None) -> None:
        patient_id = reference.owner.patient_id if reference.owner else None
        put_pair(self._state, reference.pair_key, pair, patient_id)

    def _check(self, reference: Reference, source: Input[Message]) -> list[Result]:
        """Publish how the line's estimate compares, once for each value of the reference."""
        key, pair = reference.pair_key, self._state.get(PAIRS, reference.pair_key)
        if (
            pair is None
            or reference.estimate is not None
            or (active := self._models.active.get(pair.model)) is None
        ):
            return []
        reading = active.model.read(pair.frame.grid, pair.frame.absorbance)
        offset = current_offset(self._state, offset_key(pair.model, pair.line), active)
        if reading.quality != "ok" or offset is None:
            return []
        estimate = reading.hct + consensus(offset.counted(without=key), active.model.typical_margin).points
        reference.estimate = round(estimate, 2)
        live = Widening(self._state, pair.model, pair.model, active).margin_without(pair.line, key)
        body = {
            "id": digest(source.id, key),
            "reference_id": reference.id,
            "treatment_id": reference.treatment_id,
            "drawn_at": datetime.fromtimestamp(reference.at, UTC),
            "reference": reference.hct,
            "hct": reference.estimate,
            "error": round(estimate - reference.hct, 2),
            "within_interval": abs(estimate - reference.hct) <= max(reading.margin, live),
            "used": key in (offset.used or ()),
            "line_offset": round(offset.points, 2),
        }
        body |= saturation.check(pair, key, self._state, self._models)
        return [Result("hct-check", pair.line, body, source)]

    def _keep(self, reference: Reference, *, awaited: bool) -> None:
        reference.spent = reference.spent if awaited else []
        keep_reference(self._state, reference)
        before = self._state.get(AWAITED, reference.treatment_id) or {}
        after = {id: each for id, each in before.items() if id != reference.id}
        if awaited:
            after[reference.id] = reference.at, reference.distance is not None
        if before or after:
            self._state.put(
                AWAITED,
                reference.treatment_id,
                after or None,
                subject=reference.owner.patient_id if reference.owner else None,
                touched_at=reference.entries[-1].at,
            )

    @staticmethod
    def _is_its_line(reference: Reference, line: str) -> bool:
        """Until it has a frame, a reference that names no line can be any line's."""
        if reference.distance is not None and reference.owner:
            return reference.owner.line == line
        return reference.named_line in (None, line)


def _note(reference: Reference, kind: EntryKind, source: Input[Any]) -> None:
    author = source.message.author
    entry = Entry(
        kind, author or source.device, author is not None, source.received_at, reference.hct, reference.so2,
        reference.at, getattr(source.message, "reason", ""),
    )  # fmt: skip
    reference.entries = [*reference.entries[:1], *reference.entries[1:][2 - _ENTRIES_KEPT :], entry]
    reference.revision += 1


def _is_same_draw(item: Input[HctReference], reference: Reference) -> bool:
    """A device identifies its reference by the time that it sent, also after a person has corrected that."""
    first = reference.entries[0]
    between_devices = item.message.author is None and not first.by_person
    return item.at == reference.at or (between_devices and item.at == first.drawn_at)


def _was_sent(reference: Reference, message: HctReference) -> bool:
    return any(
        not each.by_person and (each.hct, each.so2) == (message.hct, message.so2)
        for each in reference.entries
    )


def _was_brought_back(reference: Reference) -> bool:
    """A device's withdrawal that a person has undone may be delivered again."""
    by_devices = [each.kind for each in reference.entries if not each.by_person]
    return by_devices[-1:] == ["withdrawn"]


def _person_overrules(reference: Reference, message: HctReference) -> bool:
    """A device neither brings back what a person withdrew, nor repeats a value that a person corrected."""
    return reference.entries[-1].by_person and (reference.withdrawn or _was_sent(reference, message))
