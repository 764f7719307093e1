"""From a whole ASTM or HL7 message to the deliveries that the intake takes."""

import logging
from typing import NamedTuple

from hemogate.gateway.analyzers.orders import excerpt, orders_in
from hemogate.gateway.analyzers.profile import Profile, Profiles
from hemogate.gateway.analyzers.received import Received
from hemogate.gateway.analyzers.records import Unreadable, WireMessage
from hemogate.gateway.analyzers.samples import Sample
from hemogate.gateway.intake.entries import Delivery

log = logging.getLogger(__name__)

KIND = "cbc"
HL7_RESULTS = ("ORU", "OUL")
HL7_QUERIES = ("ORM", "QRY", "QBP")


class Translation(NamedTuple):
    """`message` and `profile` are None where not even the header could be read."""

    deliveries: list[Delivery]
    message: WireMessage | None = None
    profile: Profile | None = None


class Translator:
    """Reads one device's messages, by the named profile or by the one that each header calls for."""

    def __init__(self, profiles: Profiles, profile: str | None, device: str) -> None:
        self.device = device
        self._profiles = profiles
        self._profile = None if profile is None else profiles.named(profile)

    def translate(self, received: Received, now: float) -> Translation:
        """Never raises: what cannot be read becomes a delivery with a `problem`."""
        message = profile = None
        try:
            message = WireMessage(received.data)
            profile = self._profile or self._profiles.matching(message)
            if message.encoding != profile.encoding and not received.data.isascii():
                message = WireMessage(received.data, profile.encoding)
            if received.problem is None:
                return Translation(self._deliveries(received.data, message, profile, now), message, profile)
            problem = received.problem
        except Unreadable as error:
            problem = received.problem or str(error)
        except Exception as error:
            # The exception's text is left out, since it may quote a patient's data.
            problem = f"hemogate could not read this message ({type(error).__name__})"
            log.error("%s: %s", self.device, problem)
        return Translation([self._rejected(received.data, problem, now)], message, profile)

    def _deliveries(self, data: bytes, message: WireMessage, profile: Profile, now: float) -> list[Delivery]:
        if message.protocol == "hl7":
            if (kind := message.kind) in (*HL7_QUERIES, "ACK"):
                return []
            if kind not in HL7_RESULTS:
                raise Unreadable(f"the message type {kind!r} is not read; results come as ORU or OUL")
        elif message.records[-1][0] != "L":
            raise Unreadable("the message was cut off before its L record")
        elif message.first.keys().isdisjoint("OR"):
            return []
        samples: list[Sample] = []
        for order in orders_in(message):
            sample = Sample(order, profile)
            if not (samples and samples[-1].absorb(sample)):
                samples.append(sample)
        if not (samples := [sample for sample in samples if sample.has_results]):
            raise Unreadable("the message holds no results")
        deliveries = []
        for sample in samples:
            raw = data if len(samples) == 1 else excerpt(sample.orders)
            if not sample.is_blood:
                deliveries.append(self._rejected(raw, "the specimen is not blood", now))
            elif sample.values:
                deliveries.append(Delivery(KIND, self.device, sample.payload(), now, raw))
            else:
                tests = ", ".join(sample.unknown[:10])[:200] or "none has a number"
                problem = f"the profile {profile.name!r} knows none of the tests ({tests})"
                deliveries.append(self._rejected(raw, problem, now))
        return deliveries

    def _rejected(self, data: bytes, problem: str, now: float) -> Delivery:
        return Delivery(KIND, self.device, data, now, data, problem)
