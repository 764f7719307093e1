"""The quality report's page. It answers at once, and shows the main figures once another process has made them."""

import asyncio
import time
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hemogate.gateway.console.forms import text
from hemogate.gateway.console.pages import Context, PageTools
from hemogate.gateway.console.sheets import sheet
from hemogate.gateway.reporting.cache import CachedReport, ReportCache
from hemogate.gateway.reporting.job import Failed, Files
from hemogate.gateway.reporting.periods import Period
from hemogate.gateway.store import period as reads
from hemogate.pipelines.messages import UnusableInput

MONTHS_OFFERED = 25
_MEDIA_TYPES = {"html": "text/html", "csv": "text/csv", "json": "application/json"}


class QualityReportPages:
    def __init__(self, tools: PageTools, reports: ReportCache) -> None:
        self._tools, self._reports = tools, reports
        self.routes = [Route("/report", self.show), Route("/report/file", self.file)]

    async def show(self, request: Request) -> Response:
        given = {name: text(request.query_params, name) for name in ("from", "to")}
        context: Context = {"period": None, "kept": None, "files": None, "fault": None, "given": given}
        try:
            period = context["period"] = self._period(request)
            if kept := await self._kept(request, period):
                context |= {"kept": kept, "files": kept.outcome if isinstance(kept.outcome, Files) else None}
        except UnusableInput as error:
            context["fault"] = str(error)
        context["months"] = Period.latest_months(MONTHS_OFFERED, self._tools.zone, time.time())
        return await self._tools.page(
            request, "quality_report.html", lambda _: context, 422 if context["fault"] else 200
        )

    async def file(self, request: Request) -> Response:
        """The whole report, which names samples. The answer waits if it is not made yet."""
        if (kind := request.query_params.get("format", "html")) not in _MEDIA_TYPES:
            raise HTTPException(404, "A report's format is html, csv or json.")
        try:
            period = self._period(request)
            kept = await self._kept(request, period) or await self._ask(period)
        except UnusableInput as error:
            raise HTTPException(422, f"No report: {error}.") from None
        if isinstance(files := await asyncio.shield(kept.task), Failed):
            raise HTTPException(503, f"No report: {files.reason}.")
        await asyncio.to_thread(self._tools.note_viewed, request, files.shown)
        if kind == "html":
            response, disposition = sheet(self._tools, request, files.by_format[kind]), "inline"
        else:
            response, disposition = (
                Response(files.by_format[kind], media_type=_MEDIA_TYPES[kind]),
                "attachment",
            )
        name = f"quality-{period.first}-{period.last}.{kind}"
        response.headers["content-disposition"] = f'{disposition}; filename="{name}"'
        return response

    def _period(self, request: Request) -> Period:
        month, first, last = (text(request.query_params, name) for name in ("month", "from", "to"))
        return Period.read(month, first, last, self._tools.zone, time.time())

    async def _kept(self, request: Request, period: Period) -> CachedReport | None:
        """A page that refreshes itself says `kept`, so that it starts no work."""
        if kept := self._reports.get(period):
            erased = await self._tools.store.read(partial(reads.erasures, after_seq=kept.audit_seq))
            if erased:
                self._reports.discard(period)
        if "kept" in request.query_params:
            return self._reports.get(period)
        return await self._ask(period)

    async def _ask(self, period: Period) -> CachedReport:
        audit_seq = await self._tools.store.read(reads.last_audit_seq)
        return self._reports.ask(period, audit_seq)
