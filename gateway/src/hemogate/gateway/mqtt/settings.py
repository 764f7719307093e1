"""The `[broker]` settings."""

from typing import Literal

from pydantic import Field, field_validator

from hemogate.pipelines.interface import Section
from hemogate.pipelines.topics import BrokerAddress


class BrokerSettings(Section):
    url: str = "mqtt://127.0.0.1:1883"
    # A broker that refuses MQTT 5 is tried again with 3.1.1.
    protocol: Literal["5", "3.1.1"] = "5"
    keepalive_seconds: int = Field(30, ge=5, le=3600)

    @field_validator("url")
    @classmethod
    def _is_broker_url(cls, url: str) -> str:
        BrokerAddress.parse(url)
        return url
