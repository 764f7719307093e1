"""The worklist page, and its forms."""

import sqlite3
from math import ceil

from starlette.datastructures import FormData, QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from hemogate.gateway.console import finding, reasons, tubes
from hemogate.gateway.console.forms import read_form, text, whole_number
from hemogate.gateway.console.pages import Context, PageTools, link
from hemogate.gateway.console.presence import Presence
from hemogate.gateway.console.previews import Previews
from hemogate.gateway.console.tube_forms import (
    as_if_complete,
    check_run_chosen,
    in_page_words,
    may_release_with_smear,
    steps_of,
)
from hemogate.gateway.store import specimens, worklist
from hemogate.gateway.web import viewings
from hemogate.gateway.web.specimen_actions import enter, message_of, right_for, right_to
from hemogate.gateway.web.store_client import Stale
from hemogate.pipelines.messages import StaleRevision, UnusableInput
from hemogate.pipelines.specimens.actions import MAX_INTERPRETATION_LENGTH, MAX_NOTE_LENGTH
from hemogate.pipelines.specimens.calls import amendable
from hemogate.pipelines.specimens.differential import CELLS, FINDINGS
from hemogate.pipelines.specimens.panels import TESTS
from hemogate.pipelines.specimens.record import QUEUES, Specimen
from hemogate.pipelines.specimens.register import check_revision
from hemogate.pipelines.specimens.settings import SpecimenSettings
from hemogate.pipelines.specimens.work import waiting_since

PAGE_SIZE = 50
# A key for each finding, in order. The others move about the page.
FINDING_KEYS = "1234567890qwetyuip"
_READINGS_OF_A_SCAN = 4

_FOR_TEMPLATES = {
    "queues": QUEUES, "findings": FINDINGS, "finding_keys": FINDING_KEYS, "cells": CELLS,
    "note_length": MAX_NOTE_LENGTH, "why": reasons.why, "waiting_since": waiting_since,
    "marked_values": reasons.marked_values, "may_release_with_smear": may_release_with_smear,
    "amendable": amendable, "queue_of": worklist.queue_of, "tests": TESTS,
    "interpretation_length": MAX_INTERPRETATION_LENGTH,
}  # fmt: skip


class WorklistPages:
    def __init__(self, tools: PageTools, previews: Previews, settings: SpecimenSettings) -> None:
        self._settings = settings
        self._tools, self._previews, self._presence = tools, previews, Presence()
        self.routes = [
            Route("/worklist", self.show),
            Route("/worklist", self.act, methods=["POST"]),
            Route("/worklist/preview", self.preview, methods=["POST"]),
            Route("/worklist/known", self.known),
        ]

    async def show(self, request: Request, refused: Context | None = None, status: int = 200) -> Response:
        query, window = request.query_params, request.headers.get("x-tab", "")[:40]

        def gather(db: sqlite3.Connection) -> Context:
            context = _listing(db, query)
            tube = context["tube"]
            context |= {
                "last": specimens.find(db, text(query, "last")), "seen": whole_number(query, "seen"),
                "present": self._presence.others(window, self._tools.name_at(request), tube and tube.id),
                "viewed": viewings.opened(tube) + viewings.listed(*context["listed"]),
            }  # fmt: skip
            return (
                _FOR_TEMPLATES
                | context
                | (tubes.detail(db, tube, self._settings) if tube else {})
                | (refused or {})
            )

        return await self._tools.page(request, "worklist.html", gather, status)

    async def known(self, request: Request) -> Response:
        """Which of these ids are a tube's. The page asks this when it is unsure whether keys were a scan."""
        ids = request.query_params.getlist("id")[:_READINGS_OF_A_SCAN]
        return JSONResponse(
            await self._tools.store.read(
                lambda db: [id for id in ids if finding.with_id(db, "sample_id", id, 1)]
            )
        )

    async def act(self, request: Request) -> Response:
        form = await read_form(request)
        query, done = request.query_params, []
        try:
            tube, revision = await self._tube(text(query, "item")), whole_number(form, "revision")
            author = self._tools.author(request, form, right_to(text(form, "do"), tube, text(form, "entry")))
            # Before the fields are read, or another refusal would show the new revision without saying so.
            check_revision(tube, revision)
            # Each step makes one revision, so whatever comes between two of them stops the second.
            for seen, (action, fields) in enumerate(steps_of(form, tube), revision):
                await enter(self._tools.store, tube, action, seen, fields, author)
                done.append(action)
            tube = await self._tube(tube.id)
        except UnusableInput as error:
            problem, stale = in_page_words(str(error)), isinstance(error, Stale | StaleRevision)
            problem += ". Look at it again before you save" if stale else ""
            if done:
                problem, form = f"the release. The smear was saved, but {problem}", FormData()
            return await self.show(request, {"problem": problem, "form": form}, 409 if stale else 422)
        # The tube stays on screen, so that the next key cannot act on another patient.
        target = link("/worklist", queue=query.get("queue"), item=tube.id, done="-".join(done), last=tube.id)
        if not (tube.runs or tube.order):
            target = link("/worklist", find=text(form, "sample_id") or tube.sample_id, done=done[0])
        return self._tools.onward(request, author, target)

    async def preview(self, request: Request) -> Response:
        form, person = as_if_complete(await read_form(request)), self._tools.person(request)
        context: Context = {"previews": [], "problem": None, "quiet": text(form, "do") == "smear"}
        try:
            tube, revision = (
                await self._tube(text(request.query_params, "item")),
                whole_number(form, "revision"),
            )
            author = person.author(person.user or text(form, "author"), right_for(tube))
            check_revision(tube, revision)
            check_run_chosen(form, tube)
            steps = [
                (action, message_of(tube, action, seen, fields, author))
                for seen, (action, fields) in enumerate(steps_of(form, tube), revision)
            ]
            context["previews"] = await self._tools.store.read(lambda db: self._previews.of(db, steps))
            self._tools.note_viewed(request, viewings.opened(tube))
        except UnusableInput as error:
            context["problem"] = in_page_words(str(error))
        return HTMLResponse(self._tools.render("preview.html", context))

    async def _tube(self, id: str) -> Specimen:
        if (tube := await self._tools.store.read(lambda db: specimens.find(db, id))) is None:
            raise UnusableInput("this tube is no longer in the store")
        return tube


def _listing(db: sqlite3.Connection, query: QueryParams) -> Context:
    """The list, and the tube beside it. With `closed`, an id opens none.

    No tube opens by itself. If the browser dropped a scan, the keys after it would act on that tube.
    """
    queue = next((name for name in QUEUES if name == query.get("queue")), None)
    wanted, typed, closed = text(query, "item"), text(query, "find"), "closed" in query
    found = finding.find(db, typed, PAGE_SIZE)
    tube = specimens.find(db, wanted) if wanted else None if closed else found.meant
    counts, in_all = worklist.counts(db), worklist.count(db, None)
    pages = max(1, ceil((counts[queue] if queue else in_all) / PAGE_SIZE))
    page = min(whole_number(query, "page") or 1, pages)
    # Beside the only tube that was found, the list is of more use than one row.
    shows_found = bool(typed) and found.tubes != [tube]
    listed = found.tubes if shows_found else worklist.waiting(db, queue, PAGE_SIZE, (page - 1) * PAGE_SIZE)
    return {
        "listed": listed, "tube": tube, "found": found, "page": page, "pages": pages, "waiting": counts,
        "wanted": wanted, "in_all": in_all,
        "view": {"queue": queue, "page": page if page > 1 else None, "find": typed if shows_found else ""},
    }  # fmt: skip
