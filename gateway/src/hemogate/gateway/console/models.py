"""The models page: versions and their reports, promotion and rollback."""

import sqlite3
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from hemogate.gateway.console.desk import Context, Desk, link
from hemogate.gateway.console.forms import read_form, text, whole_number
from hemogate.gateway.store import registry
from hemogate.pipelines.messages import UnusableInput

OTHER_VERSIONS = 3
CHANGES = 20
# A report is shown as a foreign document: it runs nothing and loads nothing.
_REPORT_POLICY = (
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"
)


def _summaries(db: sqlite3.Connection) -> list[Context]:
    """Each model with its proposal, its active version and a few of the newest others."""
    refits = {row[0]: row[1:] for row in db.execute("SELECT name, attempted_at, outcome, detail FROM refits")}
    versions = {name: list(own)[::-1] for name, own in groupby(registry.versions(db), attrgetter("name"))}
    summaries = []
    for name in sorted(versions.keys() | refits.keys()):
        own = versions.get(name, [])
        proposed, active = (
            [each for each in own if each.status == status] for status in ("proposed", "active")
        )
        others = [each for each in own if each.status not in ("proposed", "active")][:OTHER_VERSIONS]
        summaries.append(
            {
                "name": name,
                "versions": proposed + active + others,
                "proposed": bool(proposed),
                "refit": refits.get(name),
            }
        )
    return sorted(summaries, key=lambda summary: not summary["proposed"])


class ModelPages:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.routes = [
            Route("/models", self.show_all),
            Route("/model", self.show),
            Route("/model", self.act, methods=["POST"]),
            Route("/model/report", self.report),
        ]

    async def show_all(self, request: Request) -> Response:
        def gather(db: sqlite3.Connection) -> Context:
            changes = db.execute(
                """SELECT at, author, action, target FROM audit WHERE action IN ('promote', 'rollback')
                   ORDER BY seq DESC LIMIT ?""",
                (CHANGES,),
            )
            return {"models": _summaries(db), "changes": changes.fetchall()}

        return await self._desk.page(request, "models.html", gather)

    async def show(self, request: Request, refused: Context | None = None) -> Response:
        name, number = request.query_params.get("name", ""), whole_number(request.query_params, "version")

        def gather(db: sqlite3.Connection) -> Context:
            versions = {each.version: each for each in registry.versions(db, name)}
            if number not in versions:
                raise HTTPException(404, "There is no such model version.")
            query = "SELECT replaced, report_html IS NOT NULL FROM models WHERE name = ? AND version = ?"
            replaced, has_report = db.execute(query, (name, number)).fetchone()
            active = next((each for each in versions.values() if each.status == "active"), None)
            before = versions.get(replaced)
            return {
                "model": versions[number],
                "active": active,
                "restores": replaced if before and before.status == "retired" else None,
                "has_report": has_report,
            } | (refused or {})

        return await self._desk.page(request, "model.html", gather, 422 if refused else 200)

    async def report(self, request: Request) -> Response:
        name, number = request.query_params.get("name", ""), whole_number(request.query_params, "version")
        try:
            page = await self._desk.read(lambda db: registry.report_html(db, name, number))
        except UnusableInput:
            page = None
        if page is None:
            raise HTTPException(404, "There is no such report.")
        return HTMLResponse(page, headers={"content-security-policy": _REPORT_POLICY})

    async def act(self, request: Request) -> Response:
        form = await read_form(request)
        query, action = request.query_params, text(form, "do")
        try:
            author = self._desk.author(request, form, approver=True)
            if action not in ("promote", "rollback"):
                raise UnusableInput("that cannot be done with a model")
            target = {"model": query.get("name", ""), "version": whole_number(query, "version")}
            await self._desk.store(action, target | {"author": author, "decided_at": datetime.now(UTC)})
        except UnusableInput as error:
            return await self.show(request, {"problem": str(error), "form": form})
        return self._desk.onward(request, author, link("/models", done=action))
