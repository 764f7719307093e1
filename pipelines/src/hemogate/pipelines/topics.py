"""Broker addresses and topic names, as both the gateway and its clients spell them."""

from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from hemogate.pipelines.messages import UnusableInput


@lru_cache(maxsize=16_384)
def topic(site: str, direction: str, kind: str, device: str) -> str:
    """Wildcards and control characters, for which a broker would hang up, become underscores."""
    name = f"hemogate/{site}/{direction}/{kind}/{device}"
    return "".join(c if c.isprintable() and c not in "+#" else "_" for c in name)


def status_topic(site: str) -> str:
    return f"hemogate/{site}/status"


@dataclass(frozen=True)
class BrokerAddress:
    host: str
    port: int
    tls: bool
    username: str | None
    password: str | None = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "BrokerAddress":
        try:
            parts = urlsplit(url)
            tls = {"mqtt": False, "mqtts": True}[parts.scheme]
            port = parts.port or (8883 if tls else 1883)
            if not parts.hostname:
                raise ValueError
        except (KeyError, ValueError):
            raise UnusableInput("a broker is given as mqtt://HOST:PORT or mqtts://HOST:PORT") from None
        username, password = (part and unquote(part) for part in (parts.username, parts.password))
        return cls(parts.hostname, port, tls, username, password)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"
