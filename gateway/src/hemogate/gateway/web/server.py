"""`/metrics`, `/healthz` and `/readyz`."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import uvicorn
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from hemogate.gateway.web.metrics import Metrics
from hemogate.pipelines.messages import UnusableInput

if TYPE_CHECKING:
    from hemogate.gateway.service import Service


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service handles signals itself."""
        yield


def _verdict(problem: str | None) -> Response:
    return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)


class WebServer:
    def __init__(self, service: "Service") -> None:
        metrics = Metrics(service.intake, service.scheduler)

        async def scrape(_: Request) -> Response:
            return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

        async def healthz(_: Request) -> Response:
            return _verdict(service.health.why_unhealthy())

        async def readyz(_: Request) -> Response:
            return _verdict(service.health.why_not_ready())

        app = Starlette(
            routes=[Route("/metrics", scrape), Route("/healthz", healthz), Route("/readyz", readyz)]
        )
        host, port = service.settings.http.host_and_port
        try:
            self._socket = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            raise UnusableInput(f"cannot serve HTTP on {host}:{port}: {error.strerror}") from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            app, log_config=None, access_log=False, lifespan="off", ws="none", log_level="warning"
        )
        self._server = _Server(config)

    async def run(self) -> None:
        await self._server.serve([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
