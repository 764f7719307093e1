"""The console's parts, put together."""

from collections.abc import Collection

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Scope

from hemogate.gateway.console import assets
from hemogate.gateway.console.analyzers import AnalyzerPages
from hemogate.gateway.console.counter import CounterPages
from hemogate.gateway.console.dialysis import DialysisPages
from hemogate.gateway.console.drift import DriftPages
from hemogate.gateway.console.login import LoginPages, RequireLogin
from hemogate.gateway.console.lookback import LookBackPages
from hemogate.gateway.console.messages import MessagePages
from hemogate.gateway.console.models import ModelPages
from hemogate.gateway.console.overview import OverviewPages
from hemogate.gateway.console.pages import PageTools
from hemogate.gateway.console.previews import Previews
from hemogate.gateway.console.quality_report import QualityReportPages
from hemogate.gateway.console.rates import Rates
from hemogate.gateway.console.references import ReferencePages
from hemogate.gateway.console.search import SearchPages
from hemogate.gateway.console.settings_history import SettingsPages
from hemogate.gateway.console.treatment_records import RecordPages
from hemogate.gateway.console.viewings import ViewingPages
from hemogate.gateway.console.worklist import WorklistPages
from hemogate.gateway.reporting.cache import ReportCache
from hemogate.gateway.settings import Settings
from hemogate.gateway.web.access import Forbidden
from hemogate.gateway.web.guard import Guard


class _Assets(StaticFiles):
    """Their address changes with their content, so a browser may keep them."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["cache-control"] = "max-age=31536000, immutable"
        return response


def console_app(
    tools: PageTools,
    rates: Rates,
    reports: ReportCache,
    previews: Previews,
    settings: Settings,
    hosts: Collection[str],
) -> ASGIApp:
    pages = (
        OverviewPages(tools, rates, automatic_release=settings.site.automatic_release),
        WorklistPages(tools, previews, settings.specimens),
        CounterPages(tools, previews, settings.specimens),
        MessagePages(tools, previews),
        AnalyzerPages(tools, settings),
        DriftPages(tools, settings.drift),
        LookBackPages(tools),
        DialysisPages(tools, settings.hct),
        RecordPages(tools),
        ReferencePages(tools),
        ModelPages(tools),
        SettingsPages(tools),
        QualityReportPages(tools, reports),
        SearchPages(tools),
        ViewingPages(tools),
    )
    private = [route for each in pages for route in each.routes]
    login = LoginPages(tools)
    routes = [
        Mount(assets.PREFIX, _Assets(directory=assets.FOLDER)),
        *login.routes,
        Mount("", routes=private, middleware=[Middleware(RequireLogin, tools.access)]),
    ]
    return Guard(
        Starlette(routes=routes, exception_handlers={Forbidden: login.forbidden}), hosts, PlainTextResponse
    )
