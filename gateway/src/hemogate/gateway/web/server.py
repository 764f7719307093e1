"""The HTTP listeners: `/metrics`, `/healthz`, `/readyz` and the console."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import uvicorn
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from hemogate.gateway.console.app import Console
from hemogate.gateway.monitoring.metrics import Metrics
from hemogate.gateway.web.settings import host_and_port, is_loopback
from hemogate.pipelines.messages import UnusableInput

if TYPE_CHECKING:
    from hemogate.gateway.service import Service

log = logging.getLogger(__name__)


class _Listener(uvicorn.Server):
    """Bound as soon as it is made, so that a port in use stops the start-up."""

    def __init__(
        self, routes: list[BaseRoute], address: str, certificate: Path | None = None, key: Path | None = None
    ) -> None:
        config = uvicorn.Config(
            Starlette(routes=routes), log_config=None, access_log=False, log_level="warning", lifespan="off",
            ws="none", server_header=False, timeout_graceful_shutdown=2, ssl_certfile=certificate, ssl_keyfile=key,
        )  # fmt: skip
        try:
            config.load()
        except OSError as error:
            raise UnusableInput(f"cannot use {certificate} and its key for HTTPS: {error.strerror}") from None
        super().__init__(config)
        host, port = host_and_port(address)
        try:
            self.socket = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            raise UnusableInput(f"cannot serve HTTP on {address}: {error.strerror}") from None
        # asyncio leaves this off on a socket made like this one, and a page's body then waits 40 ms.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        scheme = "https" if certificate else "http"
        self.url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{self.socket.getsockname()[1]}"

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service handles signals itself."""
        yield


def _verdict(problem: str | None) -> Response:
    return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)


def _monitoring_routes(service: "Service") -> list[BaseRoute]:
    metrics = Metrics(service)

    async def scrape(_: Request) -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def healthz(_: Request) -> Response:
        return _verdict(service.health.why_unhealthy())

    async def readyz(_: Request) -> Response:
        return _verdict(service.health.why_not_ready())

    return [Route("/metrics", scrape), Route("/healthz", healthz), Route("/readyz", readyz)]


class WebServer:
    def __init__(self, service: "Service") -> None:
        settings = service.settings.http
        monitoring = _monitoring_routes(service)
        self._console = Console(service) if settings.console else None
        routes = [*monitoring, Mount("", self._console.app)] if self._console else monitoring
        self._listeners = [_Listener(routes, settings.address, settings.certificate, settings.private_key)]
        if settings.metrics_address:
            self._listeners.append(_Listener(monitoring, settings.metrics_address))
        self.url = self._listeners[0].url
        if self._console and not settings.certificate and not is_loopback(host_and_port(settings.address)[0]):
            log.warning(
                "Without http.certificate, the console's passwords and results cross the network openly"
            )

    async def run(self) -> None:
        try:
            await asyncio.gather(*(listener.serve([listener.socket]) for listener in self._listeners))
        finally:
            if self._console:
                self._console.close()

    def stop(self) -> None:
        for listener in self._listeners:
            listener.should_exit = True
