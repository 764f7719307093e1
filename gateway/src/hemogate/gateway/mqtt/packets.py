"""The two MQTT packets that carry every message, PUBLISH and PUBACK, in versions 3.1.1 and 5."""

from functools import lru_cache

PUBLISH, PUBACK, PINGRESP = 3, 4, 13
PINGREQ = b"\xc0\x00"
# Reason codes of a PUBACK. From 128 up, a code is a refusal.
NO_SUBSCRIBERS, NOT_AUTHORIZED = 0x10, 0x87
# A reason code of a CONNACK.
UNSUPPORTED_VERSION = 0x84


def _read_length(data: bytes | bytearray, position: int) -> tuple[int, int]:
    """A variable byte integer and the position after it. Raises IndexError if it is cut short."""
    length = shift = 0
    while True:
        byte = data[position]
        position += 1
        length |= (byte & 127) << shift
        if byte < 128:
            return length, position
        shift += 7
        if shift > 21:
            raise ValueError("a length has more than four bytes")


def _length(length: int) -> bytes:
    return bytes((length,)) if length < 128 else bytes((length & 127 | 128,)) + _length(length >> 7)


def take_packets(buffer: bytearray) -> list[tuple[bytes, int]]:
    """Remove the whole packets from the buffer. Each comes with the position at which its body starts."""
    packets, start = [], 0
    with memoryview(buffer) as view:
        while True:
            try:
                length, body = _read_length(buffer, start + 1)
            except IndexError:
                break
            if (end := body + length) > len(buffer):
                break
            packets.append((bytes(view[start:end]), body - start))
            start = end
    del buffer[:start]
    return packets


def read_publish(packet: bytes, body: int, version_5: bool) -> tuple[str, bytes, int]:
    """Topic, payload and packet id, which is 0 under QoS 0. Properties are skipped."""
    position = body + 2 + (packet[body] << 8 | packet[body + 1])
    topic, packet_id = packet[body + 2 : position].decode(errors="replace"), 0
    if packet[0] & 0b110:
        packet_id = packet[position] << 8 | packet[position + 1]
        position += 2
    if version_5:
        length, position = _read_length(packet, position)
        position += length
    return topic, packet[position:], packet_id


def read_puback(packet: bytes, body: int) -> tuple[int, int]:
    """Packet id and reason code."""
    return packet[body] << 8 | packet[body + 1], packet[body + 2] if len(packet) > body + 2 else 0


@lru_cache(maxsize=16_384)
def _text(text: str) -> bytes:
    return len(data := text.encode()).to_bytes(2) + data


def publish(topic: str, payload: bytes, packet_id: int, retain: bool, version_5: bool) -> bytes:
    """With QoS 1 and no properties."""
    header = _text(topic) + packet_id.to_bytes(2) + b"\0" * version_5
    return (b"\x33" if retain else b"\x32") + _length(len(header) + len(payload)) + header + payload


def puback(packet_id: int) -> bytes:
    return b"\x40\x02" + packet_id.to_bytes(2)
