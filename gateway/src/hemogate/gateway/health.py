"""Whether the gateway is alive, and whether it is ready for inputs."""

import asyncio
import time

from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.mqtt.link import Link

STUCK_SECONDS = 30


class Health:
    def __init__(self, intake: Intake, link: Link) -> None:
        self._intake = intake
        self._link = link
        self._answered_at = time.monotonic()

    async def run(self) -> None:
        """Keep asking the engine's thread for a sign of life."""
        while True:
            self._answered_at = await self._intake.call(time.monotonic)
            await asyncio.sleep(1)

    def why_unhealthy(self) -> str | None:
        silent = time.monotonic() - self._answered_at
        return f"the worker has been stuck for {silent:.0f} s" if silent > STUCK_SECONDS else None

    def why_not_ready(self) -> str | None:
        if self._intake.store_error:
            return f"the store cannot be written: {self._intake.store_error}"
        if not self._link.subscribed.is_set():
            return "not subscribed at the broker"
        return self.why_unhealthy()
