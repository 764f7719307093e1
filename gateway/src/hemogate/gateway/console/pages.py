"""What every page needs: its frame and templates, the store, and the author of a form."""

import sqlite3
import time
from collections.abc import Callable, Iterable
from datetime import tzinfo
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urlencode

import jinja2
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from hemogate.gateway.console import assets, criticals, formats, lines
from hemogate.gateway.console.forms import text
from hemogate.gateway.console.timeline import ENTRY_NAMES
from hemogate.gateway.monitoring.links import LinkState
from hemogate.gateway.store import quality, worklist
from hemogate.gateway.store.database import is_simulated
from hemogate.gateway.web.access import Access, Caller, cookie_name, session_of
from hemogate.gateway.web.roles import Right, who_may
from hemogate.gateway.web.specimen_actions import right_for
from hemogate.gateway.web.store_client import StoreClient
from hemogate.gateway.web.viewings import Shown, ViewingLog
from hemogate.pipelines.report import format_cell

Context = dict[str, Any]


def link(path: str, **query: Any) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{path}?{given}" if given else path


class PageTools:
    def __init__(
        self,
        store: StoreClient,
        access: Access,
        viewings: ViewingLog,
        *,
        site: str,
        zone: tzinfo | None,
        silence_seconds: float,
        why_not_ready: Callable[[], str | None],
        links: Callable[[], list[LinkState]],
        damaged_models: Callable[[], list[tuple[str, int]]],
    ) -> None:
        self.store, self.access, self.sessions, self.zone = store, access, access.sessions, zone
        self.site = site
        self.viewings = viewings
        self._silence_seconds = silence_seconds
        self._why_not_ready, self._links, self._damaged_models = why_not_ready, links, damaged_models
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("hemogate.gateway.console"), autoescape=True, auto_reload=False,
            undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True,
        )  # fmt: skip
        self._templates.filters.update(
            moment=partial(formats.moment, zone=self.zone),
            clock=partial(formats.moment, zone=self.zone, layout="%H:%M"), span=formats.span, number=formats.number,
            duration=formats.duration, signed=formats.signed, cell=format_cell, grouped="{:,}".format,
        )  # fmt: skip
        self._templates.globals.update(link=link, static=assets.PREFIX, site=site, entry_names=ENTRY_NAMES)

    async def page(
        self,
        request: Request,
        template: str,
        gather: Callable[[sqlite3.Connection], Context],
        status: int = 200,
    ) -> Response:
        """Render a template with what `gather` reads, inside the frame that all pages share.

        Under `viewed`, `gather` says which patients' records the page shows: see `web.viewings`.
        """
        person = self.person(request)
        frame: Context = {
            "user": person.user,
            "roles": person.roles,
            "locked": False,
            "idle_seconds": self.sessions.idle_seconds,
            "may": {right.name: person.may(right) for right in Right},
            "who_may": lambda name: who_may(Right[name]),
            "may_work_on": lambda tube: person.may(right_for(tube)),
            "remembered": self.name_at(request),
            "not_ready": self._why_not_ready(),
            "links": self._links(),
            "damaged": self._damaged_models(),
            "done": request.query_params.get("done"),
            "problem": None,
            "form": FormData(),
        }

        def render(db: sqlite3.Connection) -> str:
            now = time.time()
            treated = lines.in_treatment(db, now, self._silence_seconds)
            stored = {
                "now": now,
                "simulated": is_simulated(db),
                "stops": quality.open_stops(db),
                "criticals": criticals.newest(db),
                "lines": treated,
                "alarmed_lines": sum(line.alarmed for line in treated),
            }
            context: Context = frame | stored | gather(db)
            if "waiting" not in context:
                context["waiting"] = worklist.counts(db)
            self.note_viewed(request, context.get("viewed", ()))
            return self.render(template, context)

        return HTMLResponse(await self.store.read(render), status)

    def render(self, template: str, context: Context) -> str:
        return self._templates.get_template(template).render(context)

    def person(self, request: Request) -> Caller:
        """The caller whom `RequireLogin` admitted."""
        person: Caller = request.state.person
        return person

    def name_at(self, request: Request) -> str:
        """Who is signed in or, with no login, the name last typed in this browser."""
        return self.person(request).user or unquote(request.cookies.get(cookie_name(request, "name"), ""))

    def note_viewed(self, request: Request, shown: Iterable[Shown]) -> None:
        self.viewings.note(request, self.person(request), shown)

    def author(self, request: Request, form: FormData, right: Right) -> str:
        """The signed-in user, who must be the one that the form's page showed. With no login, the typed name."""
        person = self.person(request)
        self.sessions.note_activity(session_of(request))
        return person.author(text(form, "signer" if person.user else "author"), right)

    def onward(self, request: Request, author: str, target: str) -> Response:
        """The redirect after a form. With no login, the browser keeps the name for the next form."""
        response = RedirectResponse(target, 303)
        if not self.sessions.required:
            self.set_cookie(request, response, "name", quote(author))
        return response

    def set_cookie(
        self, request: Request, response: Response, purpose: str, value: str, seconds: int = 0
    ) -> None:
        response.set_cookie(
            cookie_name(request, purpose), value, seconds or self.sessions.lifetime_seconds, httponly=True,
            samesite="lax", secure=request.headers["origin"].startswith("https:"),
        )  # fmt: skip
