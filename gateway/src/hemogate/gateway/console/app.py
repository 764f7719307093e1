"""The console's parts, put together."""

from typing import TYPE_CHECKING

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from hemogate.gateway.console import assets
from hemogate.gateway.console.desk import Desk
from hemogate.gateway.console.dialysis import DialysisPages
from hemogate.gateway.console.guard import Guard
from hemogate.gateway.console.login import Gate, LoginPages
from hemogate.gateway.console.models import ModelPages
from hemogate.gateway.console.overview import OverviewPages
from hemogate.gateway.console.worklist import WorklistPages

if TYPE_CHECKING:
    from hemogate.gateway.service import Service


class Console:
    def __init__(self, service: "Service") -> None:
        desk = Desk(service)
        self.close = desk.close
        pages = (OverviewPages(desk), WorklistPages(desk), DialysisPages(desk), ModelPages(desk))
        private = [route for each in pages for route in each.routes]
        routes = [
            Mount(assets.PREFIX, StaticFiles(directory=assets.FOLDER)),
            *LoginPages(desk).routes,
            Mount("", routes=private, middleware=[Middleware(Gate, desk)]),
        ]
        self.app = Guard(Starlette(routes=routes), service.settings.http.hosts)
