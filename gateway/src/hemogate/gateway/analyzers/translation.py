"""From a whole ASTM or HL7 message to the deliveries that the intake takes."""

import logging
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

from hemogate.gateway.analyzers.lis_messages import as_kept, is_from_lis, kind_of, read_from_lis
from hemogate.gateway.analyzers.orders import excerpt, orders_in
from hemogate.gateway.analyzers.profile import Profile, Profiles
from hemogate.gateway.analyzers.queries import QueriedWork
from hemogate.gateway.analyzers.received import Received
from hemogate.gateway.analyzers.records import Unreadable, WireMessage
from hemogate.gateway.analyzers.resumption import (
    FIRST_PART_MISSING,
    JOINED_IN_DOUBT,
    Resumptions,
    is_first_sample,
    starts_late,
)
from hemogate.gateway.analyzers.samples import Sample
from hemogate.gateway.intake.entries import Delivery

log = logging.getLogger(__name__)

KIND = "cbc"
HL7_RESULTS = ("ORU", "OUL")
HL7_QUERIES = ("ORM", "QRY", "QBP")
HL7_CONNECTION_TEST = "NMD"
# An analyzer acknowledges an order with an ORL.
HL7_ANSWERS = ("ACK", "ORL")

_IN_EVERY_COUNT = {"wbc", "rbc", "hgb", "hct", "plt"}


class Translation(NamedTuple):
    """`message` and `profile` are None where not even the header could be read."""

    deliveries: list[Delivery]
    message: WireMessage | None = None
    profile: Profile | None = None
    # Of a query, once the store has been asked.
    found: QueriedWork = ()


class Translator:
    """Reads one device's messages, by the named profile or by the one that each header calls for."""

    def __init__(self, profiles: Profiles, profile: str | None, device: str) -> None:
        self.device = device
        self._profiles = profiles
        self._profile = None if profile is None else profiles.named(profile)
        self.resumptions = Resumptions()
        # For each open connection, what gives the records of its message under way.
        self.under_way: set[Callable[[], Sequence[bytes]]] = set()

    def translate(self, received: Received, now: float) -> Translation:
        """Never raises: what cannot be read becomes a delivery with a `problem`."""
        message, profile, failed = None, None, False
        try:
            message, profile = self._parse(received.data)
            if received.problem is None:
                return Translation(self._deliveries(received.data, message, profile, now), message, profile)
            problem = received.problem
        except Unreadable as error:
            problem = received.problem or str(error)
        except Exception as error:
            # The exception's text is left out, since it may quote a patient's data.
            problem, failed = f"hemogate could not read this message ({type(error).__name__})", True
            log.error("%s: %s", self.device, problem)
        rejected = self._rejected(received.data, problem, now)
        rejected.failed = failed
        if message is not None and is_from_lis(message):
            rejected.kind = kind_of(message)
        return Translation([rejected], message, profile)

    def keep_part(self, data: bytes, now: float, only: str | None = None) -> list[str]:
        """Keep the samples of an ASTM message that was cut off, or `only` that with this id. Gives their ids."""
        lines = data.splitlines()
        # Text with no line end may have been cut in the middle of a number.
        whole = lines if data.endswith(b"\r") else lines[:-1]
        try:
            message, profile = self._parse(b"\r".join(whole))
            samples = [each for each in _samples(message, profile) if only in (None, each.id)]
            for sample in samples if message.protocol == "astm" else ():
                self.resumptions.keep(sample, now)
        except Exception:
            # It is listed as cut off all the same, and must not keep the gateway from starting.
            return []
        return [sample.id for sample in samples]

    def _parse(self, data: bytes) -> tuple[WireMessage, Profile]:
        message = WireMessage(data)
        profile = self._profile or self._profiles.matching(message)
        if message.encoding != profile.encoding and not data.isascii():
            message = WireMessage(data, profile.encoding)
        return message, profile

    def _deliveries(self, data: bytes, message: WireMessage, profile: Profile, now: float) -> list[Delivery]:
        if is_from_lis(message) and not _holds_a_count(message, profile):
            payloads, raw = read_from_lis(message, profile), as_kept(data, message, profile)
            return [Delivery(kind_of(message), self.device, payload, now, raw) for payload in payloads]
        if message.protocol == "astm" and not message.is_whole:
            self.keep_part(data, now)
            raise Unreadable("the message was cut off before its L record")
        if _holds_no_results(message):
            return []
        samples = _samples(message, profile)
        if message.protocol == "astm":
            samples = [whole for sample in samples for whole in self._resumed(sample, profile, now)]
        if not (
            samples := [each for each in samples if each.rows.has_results or (each.is_cancelled and each.id)]
        ):
            raise Unreadable("the message holds no results")
        first, source = samples[0].rows, samples[0].orders[0].message
        if message.protocol == "astm" and (doubt := self._lacks_rows(source, first.values.keys())):
            first.alarms.insert(0, doubt)
        as_sent = len(samples) == 1 and source is message
        return [
            self._delivery(sample, data if as_sent else excerpt(sample.orders), profile, now)
            for sample in samples
        ]

    def _resumed(self, sample: Sample, profile: Profile, now: float) -> list[Sample]:
        """The sample with its earlier parts."""
        encoding = sample.orders[0].message.encoding
        # A sender may have given up on a connection that still looks open, and go on in another.
        for records in list(self.under_way):
            if (part := b"\r".join([*records(), b""])) and sample.id.encode(encoding, "replace") in part:
                self.keep_part(part, now, sample.id)
        whole, doubt = self.resumptions.join(sample, now)
        samples = _samples(WireMessage(whole, encoding), profile) if whole else [sample]
        if doubt := doubt or (JOINED_IN_DOUBT if len(samples) > 1 else None):
            for each in samples:
                each.rows.alarms.insert(0, doubt)
        return samples

    def _lacks_rows(self, message: WireMessage, analytes: Set[str]) -> str | None:
        # Some senders number their results through all of a message's samples.
        if starts_late(message) and (is_first_sample(message) or not analytes >= _IN_EVERY_COUNT):
            return FIRST_PART_MISSING
        return None

    def _delivery(self, sample: Sample, raw: bytes, profile: Profile, now: float) -> Delivery:
        rows = sample.rows
        if not sample.is_blood:
            return self._rejected(raw, "the specimen is not blood", now)
        if rows.values or not rows.has_results:
            return Delivery(KIND, self.device, sample.payload(), now, raw)
        tests = ", ".join(list(rows.unknown())[:10])[:200] or "none is part of a blood count"
        return self._rejected(raw, f"the profile {profile.name!r} knows none of the tests ({tests})", now)

    def _rejected(self, data: bytes, problem: str, now: float) -> Delivery:
        return Delivery(KIND, self.device, data, now, data, problem)


def _samples(message: WireMessage, profile: Profile) -> list[Sample]:
    samples: list[Sample] = []
    for order in orders_in(message):
        sample = Sample(order, profile)
        if not (samples and samples[-1].merge(sample)):
            samples.append(sample)
    return samples


def _holds_a_count(message: WireMessage, profile: Profile) -> bool:
    """Only an OML has a place for earlier counts. One in an ORM or an ADT would go unseen."""
    if message.kind == "OML" or "OBX" not in message.first:
        return False
    return any(
        len(Sample(order, profile).rows.values.keys() & _IN_EVERY_COUNT) > 2 for order in orders_in(message)
    )


def _holds_no_results(message: WireMessage) -> bool:
    """Whether it is a query, a connection test or an answer. Any other message is read for its results, or refused."""
    if message.protocol == "astm":
        kinds = message.first.keys()
        return kinds <= {"H", "L"} or ("Q" in kinds and kinds.isdisjoint(("R", "OBX")))
    if message.kind in (*HL7_QUERIES, HL7_CONNECTION_TEST, *HL7_ANSWERS) and "OBX" not in message.first:
        return True
    if message.kind not in HL7_RESULTS:
        raise Unreadable(f"the message type {message.kind!r} is not read; results come as ORU or OUL")
    return False
