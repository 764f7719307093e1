"""What every page needs: reading and rendering away from the event loop, and storing a person's input."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, unquote, urlencode

import jinja2
from msgspec import json
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from hemogate.gateway.console import assets, formats, lines
from hemogate.gateway.console.forms import text
from hemogate.gateway.console.sessions import Sessions
from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.store import worklist
from hemogate.gateway.store.database import is_simulated, open_reader
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.report import format_cell

if TYPE_CHECKING:
    from hemogate.gateway.service import Service

T = TypeVar("T")
Context = dict[str, Any]

DEVICE = "console"
STORE_SECONDS = 20


def link(path: str, **query: Any) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{path}?{given}" if given else path


def cookie_name(request: Request, purpose: str) -> str:
    # Browsers share cookies between the ports of a host, and each gateway needs its own.
    return f"hemogate-{purpose}-{request.url.port or 0}"


class Desk:
    def __init__(self, service: "Service") -> None:
        self.service = service
        self.zone = service.settings.site.timezone
        self.sessions = Sessions(service.settings.http)
        self._db = open_reader(service.settings.store.data_dir)
        self._reader = ThreadPoolExecutor(1, "console")
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("hemogate.gateway.console"), autoescape=True, auto_reload=False,
            undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True,
        )  # fmt: skip
        self._templates.filters.update(
            moment=partial(formats.moment, zone=self.zone),
            clock=partial(formats.moment, zone=self.zone, layout="%H:%M"), span=formats.span, number=formats.number,
            cell=format_cell, grouped="{:,}".format,
        )  # fmt: skip
        self._templates.globals.update(link=link, static=assets.PREFIX, site=service.settings.site.name)

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)
        self._db.close()

    async def read(self, function: Callable[[sqlite3.Connection], T]) -> T:
        """Run a function on one snapshot of the store, on the console's own thread."""

        def in_snapshot() -> T:
            self._db.execute("BEGIN")
            with self._db:
                return function(self._db)

        return await asyncio.get_running_loop().run_in_executor(self._reader, in_snapshot)

    def user(self, request: Request) -> str | None:
        return self.sessions.user(request.cookies.get(cookie_name(request, "session"), ""))

    async def page(
        self,
        request: Request,
        template: str,
        gather: Callable[[sqlite3.Connection], Context],
        status: int = 200,
    ) -> Response:
        """Render a template with what `gather` reads, inside the frame that all pages share."""
        user = self.user(request)
        frame: Context = {
            "user": user,
            "may_approve": self.sessions.may_approve(user or ""),
            "remembered": unquote(request.cookies.get(cookie_name(request, "name"), "")),
            "not_ready": self.service.health.why_not_ready(),
            "damaged": self.service.intake.engine.models.damaged,
            "done": request.query_params.get("done"),
            "problem": None,
            "form": FormData(),
        }

        def render(db: sqlite3.Connection) -> str:
            now = time.time()
            treated = lines.in_treatment(db, now, self.service.settings.hct.silence_seconds)
            stored = {
                "now": now,
                "simulated": is_simulated(db),
                "waiting": worklist.counts(db),
                "lines": treated,
                "alarmed_lines": sum(line.alarmed for line in treated),
            }
            return self.render(template, frame | stored | gather(db))

        return HTMLResponse(await self.read(render), status)

    def render(self, template: str, context: Context) -> str:
        return self._templates.get_template(template).render(context)

    def author(self, request: Request, form: FormData, *, approver: bool = False) -> str:
        """Who is signed in or, with no login, the name on the form."""
        name = self.user(request) if self.sessions.required else text(form, "author")
        if not name or len(name) > 100:
            raise UnusableInput("give your name, in at most 100 characters")
        if approver and not self.sessions.may_approve(name):
            raise UnusableInput("only an approver may do this")
        return name

    async def store(self, kind: str, message: Context, device: str = DEVICE) -> None:
        """Return once the message is on disk and applied, or raise `UnusableInput` with the refusal."""
        payload = json.encode({"simulated": bool(await self.read(is_simulated))} | message)
        delivery = Delivery(kind, device, payload, time.time(), from_operator=True)
        try:
            entry = await asyncio.wait_for(self.service.intake.store(delivery), STORE_SECONDS)
        except TimeoutError:
            raise UnusableInput("the store has not confirmed this; check before you enter it again") from None
        # A repeated input has the fate of its original.
        query = "SELECT payload FROM results WHERE input = ? AND kind = 'rejected'"
        if rejection := await self.read(lambda db: db.execute(query, (entry.seq,)).fetchone()):
            raise UnusableInput(json.decode(rejection[0])["reason"])

    def onward(self, request: Request, author: str, target: str) -> Response:
        """The redirect after a form. With no login, the browser keeps the name for the next form."""
        response = RedirectResponse(target, 303)
        if not self.sessions.required:
            self.set_cookie(request, response, "name", quote(author))
        return response

    def set_cookie(self, request: Request, response: Response, purpose: str, value: str) -> None:
        response.set_cookie(
            cookie_name(request, purpose), value, self.sessions.lifetime_seconds, httponly=True, samesite="lax",
            secure=request.headers["origin"].startswith("https:"),
        )  # fmt: skip
