"""Reading a delivery: its identity, and its validated message or the reason why it has none."""

from collections.abc import Iterable
from datetime import tzinfo
from hashlib import sha256

from msgspec import DecodeError, ValidationError, json

from hemogate.gateway.intake.entries import Delivery, Entry
from hemogate.pipelines.messages import Input, Message
from hemogate.pipelines.payloads import parse

MAX_DEVICE_LENGTH = 100
# Distinct device names since the start.
MAX_DEVICES = 10_000
# Of a payload that is refused for its size, this much is kept.
MAX_KEPT_BYTES = 1024 * 1024

_canonical = json.Encoder(order="sorted").encode


def _identity(kind: str, device: str, content: bytes) -> str:
    return sha256(f"{kind}\0{device}\0".encode() + content).hexdigest()[:32]


class Reader:
    def __init__(self, kinds: Iterable[type[Message]], timezone: tzinfo | None) -> None:
        self.kinds = {kind.kind: kind for kind in kinds}
        self._timezone = timezone
        self._devices: set[str] = set()

    def is_bulky(self, delivery: Delivery) -> bool:
        kind = self.kinds.get(delivery.kind)
        return kind is not None and kind.bulky

    def read(self, delivery: Delivery) -> Entry:
        """Never raises: whatever a device sends gets an entry."""
        failed = delivery.failed
        try:
            return self._read(delivery)
        except ValidationError as error:
            reason = f"invalid {delivery.kind}: {error}"
        except (DecodeError, UnicodeError) as error:
            reason = f"not JSON: {error}"
        except RecursionError:
            reason = "the JSON is nested too deeply"
        except (ValueError, OverflowError) as error:
            reason = str(error)
        except Exception as error:
            reason, failed = f"hemogate could not read this message ({type(error).__name__})", True
        id = _identity(delivery.kind, delivery.device, delivery.payload)
        kept = b"" if self.is_bulky(delivery) else delivery.payload[:MAX_KEPT_BYTES]
        kind, device = delivery.kind[:MAX_DEVICE_LENGTH], delivery.device[:MAX_DEVICE_LENGTH] or "unknown"
        return Entry(
            id, kind, device, kept, delivery.received_at, delivery.raw,
            reason=reason[:500], from_operator=delivery.from_operator, failed=failed,
        )  # fmt: skip

    def _read(self, delivery: Delivery) -> Entry:
        payload, device = delivery.payload, delivery.device
        if delivery.problem is not None:
            raise ValueError(delivery.problem)
        kind = self.kinds.get(delivery.kind)
        if (
            kind is None
            or (kind.operator_only and not delivery.from_operator)
            or (kind.link_only and delivery.raw is None)
        ):
            known = ", ".join(
                name for name, kind in self.kinds.items() if not (kind.operator_only or kind.link_only)
            )
            raise ValueError(f"unknown kind {delivery.kind[:50]!r}; the kinds are {known}")
        if not 0 < len(device) <= MAX_DEVICE_LENGTH:
            raise ValueError(f"the topic must end in a device name of 1 to {MAX_DEVICE_LENGTH} characters")
        if len(payload) > kind.max_bytes:
            raise ValueError(f"the payload has {len(payload):,} bytes, and the limit is {kind.max_bytes:,}")
        payload = payload.removeprefix(b"\xef\xbb\xbf")
        document = json.decode(payload)
        allowed = document
        if kind.operator_fields and not delivery.from_operator and isinstance(document, dict):
            allowed = {name: value for name, value in document.items() if name not in kind.operator_fields}
        message = parse(allowed, kind)
        if device not in self._devices:
            if len(self._devices) >= MAX_DEVICES:
                raise ValueError(f"this gateway already serves its limit of {MAX_DEVICES:,} devices")
            self._devices.add(device)
        # Hashing a canonical form makes spacing and key order irrelevant.
        content = _canonical(document)
        if delivery.from_operator:
            # A person may enter A, then B, then A again. The second A must not count as a duplicate.
            content += f"\0{delivery.received_at}".encode()
        id = _identity(delivery.kind, device, content)
        if kind.bulky:
            message = message.condense()
            payload = json.encode(message)
        at = 0.0
        if (time := message.time) is not None:
            at = (time if time.tzinfo else time.replace(tzinfo=self._timezone)).timestamp()
        item = Input(id, device, at, delivery.received_at, message)
        return Entry(
            id, delivery.kind, device, payload, delivery.received_at, delivery.raw,
            item, None, message.ref, at, message.subject, from_operator=delivery.from_operator,
        )  # fmt: skip
