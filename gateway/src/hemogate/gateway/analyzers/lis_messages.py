"""From the LIS's ORM, OML and ADT messages to `order` and `patient` payloads."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import json

from hemogate.gateway.analyzers.identity import PatientId, patient_id, patient_ids_in, sample_ids
from hemogate.gateway.analyzers.profile import Profile, holds
from hemogate.gateway.analyzers.records import Record, Unreadable, WireMessage, position_of
from hemogate.gateway.analyzers.samples import SIMULATOR
from hemogate.gateway.analyzers.segments import TEXT_LENGTH, Writer
from hemogate.gateway.analyzers.times import read_time
from hemogate.pipelines.messages import read_patient_id
from hemogate.pipelines.specimens.order_messages import OrderMessage, PatientMessage

HL7_FROM_LIS = ("ORM", "OML", "ADT")
MAX_PARTS = 100

# HL7 table 0119.
_ACTIONS = {
    **dict.fromkeys(("", "NW", "PA", "CH", "RO", "SN", "RL"), "new"),
    **dict.fromkeys(("SC", "OK", "NA"), "status"),
    **dict.fromkeys(("XO", "XX", "XR"), "change"),
    **dict.fromkeys(("CA", "OC", "CR", "DC", "OD", "DR", "RP", "RU"), "cancel"),
}
# Stat, as soon as possible, before an operation and timing critical; and the words that some senders use.
_URGENT = {"S", "A", "P", "T", "STAT", "ASAP", "U", "URGENT", "E", "CITO"}
_CORRECTIONS = ("A08", "A31")
_MERGES = ("A18", "A30", "A34", "A36", "A39", "A40", "A46", "A47")
# These link, part or move people's records in ways that a person has to apply by hand.
_NOT_FOLLOWED = ("A24", "A37", "A43", "A44", "A45")
# In these events, PV1 names a ward that the patient has left or has not reached yet.
_WITHOUT_WARD = ("A03", "A05", "A11", "A14", "A23", "A27", "A38")

Context = dict[str, Record]


def is_from_lis(message: WireMessage) -> bool:
    """Analyzers ask for an order with an ORM too: its ORC-1 is RF, or it names no work."""
    if message.protocol != "hl7" or message.kind not in HL7_FROM_LIS:
        return False
    if message.kind != "ORM":
        return True
    if "ORC" not in message.first:
        return "OBR" in message.first and "OBX" not in message.first
    control = message.text("ORC-1").upper()
    # With RE, results follow.
    return control != "RF" and not (control == "RE" and "OBX" in message.first)


def kind_of(message: WireMessage) -> str:
    return PatientMessage.kind if message.kind == "ADT" else OrderMessage.kind


def read_from_lis(message: WireMessage, profile: Profile) -> list[bytes]:
    """A payload for each tube or patient. Raises `Unreadable`, whose text is published and so quotes no patient."""
    if message.text("MSH-11.1").upper() in ("T", "D") and message.text("MSH-3.1") != SIMULATOR:
        raise Unreadable("MSH-11 marks this message as training or debugging, so it is not applied")
    needed = ("PID",) if message.kind == "ADT" else ("ORC", "OBR")
    if message.first.keys().isdisjoint(needed):
        raise Unreadable(f"the message has no {' or '.join(needed)} segment")
    parsed = _LisMessage(_as_utf_8_if_valid(message), profile)
    found = list(parsed.patients()) if message.kind == "ADT" else parsed.orders()
    if len(found) > MAX_PARTS:
        raise Unreadable(f"the message is about over {MAX_PARTS} tubes or patients, which is the limit")
    given = (
        {name: value for name, value in fields.items() if value not in (None, "", [])} for fields in found
    )
    return list(map(json.encode, given))


def as_kept(data: bytes, message: WireMessage, profile: Profile) -> bytes:
    """The transmission, without any PID that has no id, since no erasure could find its name."""
    kept = [
        line
        for line, record in zip(message.lines, message.records, strict=True)
        if record[0] != "PID" or _has_patient_id(patient_id(profile.hl7, {"PID": record}, message.delimiters))
    ]
    return data if len(kept) == len(message.lines) else b"\r".join([*kept, b""])


def _has_patient_id(patient: PatientId | None) -> bool:
    return patient is not None and read_patient_id(patient.id) is not None


def _as_utf_8_if_valid(message: WireMessage) -> WireMessage:
    """A LIS often sends UTF-8 without saying so. Accented Latin-1 is hardly ever valid as UTF-8."""
    data = b"\r".join(message.lines)
    is_utf_8 = not data.isascii() and data.decode(errors="ignore").encode() == data
    return WireMessage(data, "utf-8") if is_utf_8 and message.encoding == "latin-1" else message


class _LisMessage:
    def __init__(self, message: WireMessage, profile: Profile) -> None:
        self._message, self._marks, self._layout = message, message.delimiters, profile.hl7
        self._header, self._words = {"MSH": message.header}, profile.words
        self._sent_at = read_time(message.text("MSH-7.1"), profile.timezone)
        # An offset in the header holds for each time that has none.
        self._zone = self._sent_at.tzinfo if self._sent_at else profile.timezone

    def _first(self, context: Context, *positions: str) -> str:
        places = map(position_of, positions)
        return next(filter(None, (self._marks.text(context.get(at.record, []), at) for at in places)), "")

    def _components(self, context: Context, count: int, *fields: str) -> list[str]:
        """Of the first of the fields that is filled."""
        for field in fields:
            parts = [self._first(context, f"{field}.{n}.1")[:200] for n in range(1, count + 1)]
            while parts and not parts[-1]:
                parts.pop()
            if parts:
                return parts
        return []

    def _time(self, context: Context, *positions: str) -> datetime | None:
        return next(filter(None, (read_time(self._first(context, at), self._zone) for at in positions)), None)

    def _common(self, context: Context) -> dict[str, Any]:
        patient, born = patient_id(self._layout, context, self._marks), self._time(context, "PID-7.1")
        return {
            "patient_id": patient and patient.id,
            "patient_authority": patient and patient.issuer,
            "patient_id_form": patient and list(patient.form),
            "patient_name": self._components(context, 5, "PID-5") if _has_patient_id(patient) else None,
            # 1 January 1900 is a placeholder.
            "birth_date": born.date() if born and born.year > 1900 else None,
            "sex": self._first(context, "PID-8.1")[:20],
            "ward": self._first(context, "PV1-3.1", "ORC-13.1")[:200],
            "sent_at": self._sent_at,
            "message_id": self._message.text("MSH-10")[:200],
            "simulated": self._message.text("MSH-3.1") == SIMULATOR or None,
        }

    def patients(self) -> Iterator[dict[str, Any]]:
        event = (self._message.event or self._message.text("EVN-1")).upper()
        if event in _NOT_FOLLOWED:
            raise Unreadable(f"the event {event} is not applied; assign the tubes that it concerns")
        groups: list[Context] = []
        for record in self._message.records:
            if record[0] == "PID":
                groups.append({})
            if groups:
                groups[-1].setdefault(record[0], record)
        for context in groups:
            fields = self._common(context)
            fields["corrects"] = event in _CORRECTIONS or None
            # PV1-45 is the time of discharge, so the update is about a visit that has ended.
            if event in _WITHOUT_WARD or self._first(context, "PV1-45.1"):
                fields |= {"ward": None, "discharged": event in ("A03", "A11") or None}
            if event in _MERGES:
                fields["former"] = self._former(context, fields["patient_authority"])
            yield fields

    def _former(self, context: Context, issuer: str | None) -> dict[str, str]:
        """Of several ids, the one that the survivor's authority issued."""
        found = [each for n in (1, 4) for each in patient_ids_in(context.get("MRG", []), n, self._marks)]
        if not (found := [each for each in found if each.id]):
            raise Unreadable("the merge has no id in MRG-1")
        best = min(found, key=lambda each: (each.issuer != issuer, each.rank))
        authority = best.issuer or issuer
        return {"patient_id": best.id} | ({"patient_authority": authority} if authority else {})

    def orders(self) -> list[dict[str, Any]]:
        found: dict[tuple[object, ...], dict[str, Any]] = {}
        for context in self._requests():
            # As a patient's tube it would be overdue for ever, and an analyzer that asks would run it as one.
            if holds(self._layout.control + self._layout.blank, context | self._header, self._marks):
                continue
            if self._is_other_fluid(context):
                continue
            control = self._first(context, "ORC-1").upper()
            if (action := _ACTIONS.get(control)) is None:
                raise Unreadable(f"the order control {control[:2]!r} is not applied")
            if self._first(context, "ORC-5").upper() in ("CA", "DC") or self._first(context, "OBR-25") == "X":
                action = "cancel"
            elif action == "status" and self._first(context, "ORC-5").upper() == "CM":
                continue
            request = {
                "placer": self._components(context, 4, "ORC-2", "OBR-2"),
                "filler": self._components(context, 4, "ORC-3", "OBR-3"),
                "code": self._components(context, 6, "OBR-4"),
            }
            if any(Writer().lines(part)[1:] for part in (*request["placer"], *request["filler"])):
                raise Unreadable(f"an order's number has over {TEXT_LENGTH} characters, which is HL7's limit")
            number = "".join(request["placer"][:1])
            ids = [*sample_ids(self._layout, context, self._marks), *request["filler"][:1]]
            if not (sample_id := self._barcode(context, ids, number) or number):
                raise Unreadable("an order has neither a sample id nor a placer number")
            fields = self._common(context)
            fields = found.setdefault((sample_id, action, fields["patient_id"]), fields | {"requests": []})
            fields["requests"].append({name: value for name, value in request.items() if value})
            priority = self._first(context, "TQ1-9.1", "ORC-7.6", "OBR-27.6", "OBR-5").upper()
            fields |= {
                "action": action,
                "sample_id": sample_id,
                "by_number": not self._barcode(context, ids, number) or None,
                "urgent": fields.get("urgent") or (priority in _URGENT if priority else fields.get("urgent")),
                "collected_at": fields.get("collected_at") or self._time(context, "SPM-17.1.1", "OBR-7.1"),
                "start_at": self._time(context, "TQ1-7.1", "ORC-7.4.1", "OBR-27.4.1", "OBR-6.1"),
            }
        return list(found.values())

    def _is_other_fluid(self, context: Context) -> bool:
        places = self._layout.specimen_type
        kind = " ".join(self._marks.text(context.get(at.record, []), at) for at in places)
        return self._words.other_fluid.search(kind) is not None

    def _barcode(self, context: Context, ids: list[str], number: str) -> str:
        """The placer number is the barcode only where a specimen's own segment says so, or nothing else is given."""
        if number and number == self._first(context, "SPM-2.1.1", "SAC-3.1"):
            return number
        return next((id for id in ids if id and id != number), "")

    def _requests(self) -> Iterator[Context]:
        """Each ORC or OBR with its patient and a specimen. Specimens follow their order, or lead several."""
        kinds = [record[0] for record in self._message.records if record[0] in ("ORC", "OBR", "SPM", "SAC")]
        specimens_lead = kinds[:1] in (["SPM"], ["SAC"])
        patient: Context = {}
        specimen: Context = {}
        requests: list[tuple[Context, list[Context]]] = []
        for record in self._message.records:
            kind = record[0]
            request, tubes = requests[-1] if requests else ({}, [])
            if kind == "PID":
                patient = {kind: record}
            elif kind == "PV1":
                patient = patient | {kind: record}
            elif kind in ("SPM", "SAC") and specimens_lead:
                specimen = {kind: record} if kind == "SPM" else specimen | {kind: record}
            elif kind in ("SPM", "SAC"):
                if kind == "SPM" or not tubes or "SAC" in tubes[-1]:
                    tubes.append({})
                tubes[-1][kind] = record
            elif kind == "ORC" or (kind == "OBR" and (not requests or "OBR" in request)):
                # A further OBR under one ORC has its control and timing.
                shared = {name: request[name] for name in ("ORC", "TQ1") if name in request and kind == "OBR"}
                requests.append((patient | specimen | shared | {kind: record}, []))
            elif kind in ("OBR", "TQ1") and requests:
                request.setdefault(kind, record)
            if len(requests) > 50 * MAX_PARTS:
                raise Unreadable(f"the message has over {50 * MAX_PARTS:,} orders, which is the limit")
        # PR marks an earlier result that is sent for comparison.
        requests = [each for each in requests if self._first(each[0], "ORC-1").upper() != "PR"]
        # Some senders name their one specimen after the last of its orders.
        named = [tube for _, tubes in requests for tube in tubes]
        for request, tubes in requests:
            for tube in tubes or (named if len(named) == 1 else [{}]):
                yield request | tube
