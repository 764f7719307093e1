"""A file's or a store's inputs as pages, and how the process that judges them reads a page."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from msgspec import MsgspecError, Struct, json

from hemogate.gateway.files.prefetch import read_batches
from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.intake.reader import Reader
from hemogate.gateway.settings import Settings
from hemogate.gateway.store import past_inputs
from hemogate.gateway.validation.comparing_judge import ComparingJudge
from hemogate.gateway.validation.linked_groups import ACTIONS
from hemogate.gateway.validation.reevaluation import Outcome, Reevaluation, Start
from hemogate.pipelines.cbc.hindsight import Hindsight
from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.messages import Input, Message
from hemogate.pipelines.payloads import parse
from hemogate.pipelines.smear.messages import Smear
from hemogate.pipelines.specimens import actions
from hemogate.pipelines.specimens.order_messages import OrderMessage

_FILE_PAGE_ROWS = 400
# Format 1 ignored any other field of a count, so those may hold anything.
_FORMAT_1_FIELDS = {
    "seq", "simulated", "sample_id", "patient_id", "measured_at", "undated", "values", "units", "age_years", "sex",
    "specimen", "alarms", "differential", "doubtful", "specimen_age_hours",
}  # fmt: skip


class FilePage(Struct, tag=True, array_like=True):
    deliveries: list[Delivery]


class StoredPage(Struct, tag=True, array_like=True):
    """Inputs are named by their ids. Most fields are those of `Hindsight`."""

    first_of_format_2: int
    has_smears: bool
    rows: list[past_inputs.Row] = []
    last_of_tube: list[str] = []
    last_of_patient: list[str] = []
    judged_by_both: list[str] = []
    stops: dict[str, list[Flag]] | None = None
    suspect: frozenset[str] = frozenset()


Page = FilePage | StoredPage


class Judged(Struct, array_like=True):
    outcomes: list[Outcome]
    # The ids of the counts that had come before, and why some inputs were not taken.
    repeats: list[str]
    problems: list[str]
    # The tubes that the other settings would have treated differently.
    differing: set[str] = set()


def file_pages(deliveries: Iterable[Delivery]) -> Iterator[FilePage]:
    remaining = iter(deliveries)
    while some := list(islice(remaining, _FILE_PAGE_ROWS)):
        yield FilePage(some)


class PageJudge:
    """Re-evaluates pages under one set of settings, and compares with `other` if that is given."""

    def __init__(self, settings: Settings, start: Start, other: Settings | None = None) -> None:
        self._comparing = ComparingJudge(settings.cbc, other.cbc) if other else None
        self.reevaluation = Reevaluation(settings, settings.site.timezone, start, self._comparing)
        self._reader = Reader(self.reevaluation.kinds, settings.site.timezone)
        self._decoders = {kind.kind: json.Decoder(kind).decode for kind in (Cbc, OrderMessage)}
        self._seen: set[str] = set()

    def judge(self, page: Page) -> Judged:
        judged, lines = Judged([], [], []), dict[str, int | None]()
        if isinstance(page, FilePage):
            judged.outcomes = self.reevaluation.take(self._from_file(page, judged, lines))
        else:
            self._judge_stored(page, judged)
        for item, reason in self.reevaluation.refused:
            # It is no fault if these settings refuse what a person once did.
            if isinstance(page, FilePage) or item.message.role == "measurement":
                judged.problems.append(_at_line(lines.get(item.id), reason))
        self.reevaluation.refused.clear()
        return judged

    def _judge_stored(self, page: StoredPage, judged: Judged) -> None:
        items = list(self._from_store(page, judged))
        if comparing := self._comparing:
            both, comparing.differing = set(page.judged_by_both), judged.differing
            comparing.not_compared = {item.message.ref for item in items if item.id in both}
        self.reevaluation.assume_smears(page.has_smears)
        known = Hindsight(set(page.last_of_tube), set(page.last_of_patient), page.stops, page.suspect)
        judged.outcomes = self.reevaluation.take(items, known)

    def _from_file(
        self, page: FilePage, judged: Judged, lines: dict[str, int | None]
    ) -> Iterator[Input[Any]]:
        for batch in read_batches(page.deliveries, self._reader):
            for entry, line in batch:
                if entry.input is None:
                    judged.problems.append(_at_line(line, entry.reason or ""))
                elif entry.id not in self._seen:
                    self._seen.add(entry.id)
                    lines[entry.id] = line
                    yield entry.input
                elif entry.kind == Cbc.kind:
                    judged.repeats.append(entry.id)

    def _from_store(self, page: StoredPage, judged: Judged) -> Iterator[Input[Any]]:
        for seq, id, kind, device, at, received_at, payload, specimen in page.rows:
            try:
                message = self._message(kind, payload, specimen, seq < page.first_of_format_2)
            except (MsgspecError, ValueError) as error:
                judged.problems.append(f"stored input {seq} cannot be read again: {error}")
            else:
                yield Input(id, device, at, received_at, message)

    def _message(self, kind: str, payload: bytes, specimen: str | None, is_format_1: bool) -> Message:
        if kind in self._decoders and not is_format_1 and payload.isascii() and b"\\u" not in payload:
            # A plain ASCII message has no id that needs normalising.
            with suppress(MsgspecError):
                message: Message = self._decoders[kind](payload)
                return message
        sent = json.decode(payload)
        if kind == Cbc.kind and is_format_1:
            sent = {name: value for name, value in sent.items() if name in _FORMAT_1_FIELDS}
        elif kind == Smear.kind:
            sent = {name: value for name, value in sent.items() if name not in Smear.operator_fields}
        elif kind in ACTIONS and "specimen_id" not in sent:
            # Format 1's actions named a result, and its `resolve` closed the tube.
            note = str(sent.get("note", "")).strip() or "not recorded"
            sent |= {"specimen_id": specimen or "none", "revision": 0, "told": note, "reason": note}
            kind = actions.Verify.kind if kind == actions.Resolve.kind else kind
        return parse(sent, self._reader.kinds[kind])


def _at_line(line: int | None, reason: str) -> str:
    return reason if line is None else f"line {line}: {reason}"
