"""The `[http]` settings."""

from pydantic import field_validator

from hemogate.pipelines.interface import Section


class HttpSettings(Section):
    # Port 0 takes any free port.
    address: str = "127.0.0.1:9464"

    @field_validator("address")
    @classmethod
    def _is_host_and_port(cls, address: str) -> str:
        host, _, port = address.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise ValueError("give HOST:PORT")
        return address

    @property
    def host_and_port(self) -> tuple[str, int]:
        host, _, port = self.address.rpartition(":")
        return host.strip("[]"), int(port)
