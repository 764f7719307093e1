"""A bare MQTT 3.1.1 client. It shares no code with the gateway, and costs a benchmark almost no CPU."""

import json
import socket
import threading
import time
import uuid
from contextlib import suppress

from tests.support.processes import wait_until


def _packet(first, body):
    length, rest = bytearray(), len(body)
    while True:
        rest, digit = divmod(rest, 128)
        length.append(digit | (128 if rest else 0))
        if not rest:
            return bytes([first]) + length + body


def _text(text):
    return len(data := text.encode()).to_bytes(2) + data


class Client:
    """Publishes with QoS 1, and collects `(topic, payload, time)` in `received`.

    With a `name` its session persists.
    """

    def __init__(self, port, subscribe="hemogate/+/out/#", name=None):
        self.received = []
        self.sent = self.confirmed = 0
        self._subscribed = threading.Event()
        self._writing = threading.Lock()
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        flags = b"\x04\x00\x00\x00" if name else b"\x04\x02\x00\x00"
        self._write(_packet(0x10, _text("MQTT") + flags + _text(name or uuid.uuid4().hex[:20])))
        threading.Thread(target=self._read, daemon=True).start()
        if subscribe:
            self._write(_packet(0x82, b"\x00\x01" + _text(subscribe) + b"\x01"))
            assert self._subscribed.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def send(self, kind, payload, device="dev", site="main", retain=False):
        """The payload is bytes, or something to send as JSON."""
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self._write(self._publication(kind, device, data, site, retain))

    def send_events(self, events, site="main"):
        """Publish a simulator's events as fast as the broker confirms them."""
        events = list(events)
        for start in range(0, len(events), 200):
            self._write(
                b"".join(self._publication(*event[:3], site) for event in events[start : start + 200])
            )
            while self.sent - self.confirmed > 800:
                time.sleep(0.002)
        wait_until(lambda: self.confirmed == self.sent, what="the broker's confirmations")

    def results(self, kind=None):
        return [
            json.loads(payload) for topic, payload, _ in self.received[:] if not kind or f"/{kind}/" in topic
        ]

    def wait_for(self, count, kind=None, timeout=120):
        def enough():
            return sum(not kind or f"/{kind}/" in topic for topic, _, _ in self.received[:]) >= count

        wait_until(enough, timeout, f"{count} results")
        return self.results(kind)

    def _publication(self, kind, device, data, site, retain=False):
        self.sent += 1
        packet_id = (self.sent % 65535 + 1).to_bytes(2)
        return _packet(0x32 | retain, _text(f"hemogate/{site}/in/{kind}/{device}") + packet_id + data)

    def _write(self, data):
        with self._writing:
            self._socket.sendall(data)

    def _read(self):
        data = b""
        with suppress(OSError):
            while chunk := self._socket.recv(1 << 20):
                data = self._take_packets(data + chunk)

    def _take_packets(self, data):
        """Handle the whole packets, and return the rest."""
        start, acks, now = 0, [], time.perf_counter()
        while start + 2 <= len(data):
            body, length, shift = start + 1, 0, 0
            while body < len(data) and data[body] & 128:
                length, shift, body = length | (data[body] & 127) << shift, shift + 7, body + 1
            if body == len(data) or (end := body + 1 + (length | data[body] << shift)) > len(data):
                break
            first, body = data[start], body + 1
            if first >> 4 == 3:
                topic_end = payload = body + 2 + int.from_bytes(data[body : body + 2])
                if first & 6:
                    payload += 2
                    acks.append(b"\x40\x02" + data[topic_end:payload])
                self.received.append((data[body + 2 : topic_end].decode(), data[payload:end], now))
            elif first == 0x40:
                self.confirmed += 1
            elif first == 0x90:
                self._subscribed.set()
            start = end
        if acks:
            self._write(b"".join(acks))
        return data[start:]
