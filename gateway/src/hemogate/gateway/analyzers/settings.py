"""The `[analyzers]` settings, and the URLs that name each analyzer's connection."""

import re
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path
from typing import Literal, cast
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import Field, IPvAnyNetwork, field_validator

from hemogate.pipelines.interface import Section
from hemogate.pipelines.messages import UnusableInput

_FORMS = (
    "hl7://HOST:PORT/DEVICE, astm://HOST:PORT/DEVICE, either with +connect after the protocol, "
    "or astm+serial:///dev/PORT?device=DEVICE"
)
_SCHEMES = ("hl7", "astm", "hl7+connect", "astm+connect", "astm+serial")
_LOCAL_NETWORKS = (
    "127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "::1", "fc00::/7", "fe80::/10",
)  # fmt: skip


@dataclass(frozen=True)
class Endpoint:
    """One analyzer's address. For a serial port, `host` is its path and `port` its baud rate."""

    protocol: Literal["astm", "hl7"]
    mode: Literal["listen", "connect", "serial"]
    host: str
    port: int
    device: str
    profile: str | None
    # Data bits, parity and stop bits.
    format: str = "8N1"

    @classmethod
    def parse(cls, url: str, device: str = "") -> "Endpoint":
        """`device` is the name to use where the URL gives none."""
        try:
            parts = urlsplit(url.strip())
            options = dict(parse_qsl(parts.query, strict_parsing=True)) if parts.query else {}
            protocol, _, mode = parts.scheme.partition("+")
            if mode == "serial":
                host, port = unquote(parts.netloc + parts.path), int(options.pop("baud", "9600"))
                device, format = options.pop("device", Path(host).name), options.pop("format", "8N1").upper()
            else:
                host, port = parts.hostname or "", parts.port or 0
                device, format = unquote(parts.path).strip("/") or device, "8N1"
            if parts.scheme not in _SCHEMES or not host or port <= 0 or not device or parts.fragment:
                raise ValueError
        except ValueError:
            raise UnusableInput(f"{url!r} is none of {_FORMS}") from None
        profile = options.pop("profile", None)
        if options:
            raise UnusableInput(f"{url!r} has the unknown option {min(options)!r}")
        if not re.fullmatch(r"[\w.-]{1,100}", device):
            raise UnusableInput(
                f"{url!r}: a device name is 1 to 100 letters, digits, dots, hyphens or underscores"
            )
        if not re.fullmatch("[78][NEO][12]", format):
            raise UnusableInput(f"{url!r}: the format is data bits, parity and stop bits, such as 8N1 or 7E2")
        return cls(
            cast(Literal["astm", "hl7"], protocol),
            cast(Literal["listen", "connect", "serial"], mode or "listen"),
            host, port, device, profile, format,
        )  # fmt: skip

    def __str__(self) -> str:
        return self.host if self.mode == "serial" else f"{self.host}:{self.port}"


class AnalyzerSettings(Section):
    listen: list[str] = []
    # The peers that a listening port accepts.
    allow: list[IPvAnyNetwork] = [ip_network(network) for network in _LOCAL_NETWORKS]
    # For each listening port.
    max_connections: int = Field(256, ge=1)
    # The site's own profiles.
    profile_dir: Path | None = None

    @field_validator("listen")
    @classmethod
    def _are_endpoints(cls, urls: list[str]) -> list[str]:
        for url in urls:
            Endpoint.parse(url)
        return urls

    @property
    def endpoints(self) -> list[Endpoint]:
        return [Endpoint.parse(url) for url in self.listen]
