"""The `[lis]` settings."""

from urllib.parse import urlsplit

from pydantic import Field, field_validator

from hemogate.pipelines.interface import Section


class LisSettings(Section):
    # hl7://HOST:PORT. Without it, nothing is sent.
    url: str | None = None
    # MSH-5 and MSH-6.
    application: str = Field("LIS", max_length=100)
    facility: str = Field("", max_length=100)
    ack_timeout_seconds: float = Field(30, gt=0)
    # For trying out an interface. Simulated results go with MSH-11 T (training).
    send_simulated: bool = False

    @field_validator("url")
    @classmethod
    def _is_mllp_url(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            if parts.scheme != "hl7" or not parts.hostname or not parts.port:
                raise ValueError("give hl7://HOST:PORT")
        return url

    @property
    def host_and_port(self) -> tuple[str, int]:
        parts = urlsplit(self.url or "")
        return parts.hostname or "", parts.port or 0
