"""The stored counts under both settings, with as little as possible judged twice.

Where the settings differ only in rules and limits, each process takes half of the linked groups, and checks each count
against both sets of limits. In a second round, the other process runs the groups in which the two disagreed.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct, json

from hemogate.gateway.settings import Settings
from hemogate.gateway.store import journal, past_inputs, settings_history
from hemogate.gateway.validation.comparing_judge import differ_only_in_judging
from hemogate.gateway.validation.linked_groups import LinkedGroups, key_of, key_of_tube
from hemogate.gateway.validation.reevaluation import reevaluated_kinds
from hemogate.gateway.validation.sources import Judged, StoredPage
from hemogate.gateway.validation.workers import Workers
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.quality.gate import is_of_analyzer
from hemogate.pipelines.setting_lists import differences, listed
from hemogate.pipelines.specimens.order_filing import Orders

# A larger page no longer fits the processor's cache.
PAGE_ROWS = 800
# A longer group, as where sample numbers start again each day, will probably differ. Both run it at once.
_MOST_ALONE = 500
_OF_STOPS = ("drift.", "quality.", "cbc.arithmetic_tolerance")
_SIDES = _CURRENT, _PROPOSED = 0, 1
_BOTH = 2
_FROM_LIS = {kind.kind for kind in Orders.messages}


class _Answer(Struct):
    id: str
    flags: list[Flag]
    suspect: bool = False


_read_answer = json.Decoder(_Answer).decode


def keeps_real_stops(db: sqlite3.Connection, *both: Settings) -> bool:
    """Whether both would watch the analyzers as the gateway last did. Otherwise their stops are worked out."""
    if (in_force := settings_history.in_force(db)) is None:
        return False
    changes = (change for each in both for change in differences(in_force[1], listed(each)))
    return not any(change.name.startswith(_OF_STOPS) for change in changes)


def _by_pipeline(rows: list[past_inputs.Row], groups: list[int]) -> list[past_inputs.Row]:
    """Orders and counts arrive in turn, and a pipeline is quicker on many at once. Each group keeps its order."""
    latest, turns = dict[int, int](), defaultdict(list)
    for row, group in zip(rows, groups, strict=True):
        turn = latest.get(group, 0)
        latest[group] = turn = turn + (turn + (row[2] not in _FROM_LIS)) % 2
        turns[turn].append(row)
    return [row for turn in sorted(turns) for row in turns[turn]]


class StoredCounts:
    """The counts that the store held when this object was made."""

    def __init__(self, db: sqlite3.Connection, current: Settings, proposed: Settings) -> None:
        self._db, self._last = db, journal.next_input(db) - 1
        self.has_real_stops = keeps_real_stops(db, current, proposed)
        # Drift is learned from all of an analyzer's counts, so it ties every group to every other.
        self.is_shared_out = self.has_real_stops and differ_only_in_judging(current, proposed)
        self._kinds = reevaluated_kinds(proposed, with_stops=not self.has_real_stops)
        self._first_of_format_2 = past_inputs.first_of_format_2(db, self._last)
        self._groups: LinkedGroups
        # By group: who judges it first, and those that the other must judge too.
        self._judges: list[int] = []
        self._differing: set[int] = set()

    def judge(
        self, workers: Workers, on_progress: Callable[[int, int], None], meanwhile: Callable[[], None]
    ) -> Iterator[Sequence[Judged]]:
        """Each page as the current and the proposed settings judge it."""
        groups = self._groups = LinkedGroups(past_inputs.mentions(self._db, self._kinds, self._last))
        judges = self._judges = [
            group % 2 if self.is_shared_out and size <= _MOST_ALONE else _BOTH
            for group, size in enumerate(groups.sizes)
        ]
        spans, held, total = self._spans(), [], len(groups.of)
        first = (self._pages(span, judges, asks=self.is_shared_out) for span in spans)
        for span, judged in zip(spans, workers.judge(first, meanwhile), strict=True):
            on_progress(span.stop, total)
            if self.is_shared_out:
                held.append(judged)
            else:
                yield judged
        if not held:
            return
        tubes = {key_of_tube(tube) for judged in held for each in judged for tube in each.differing}
        self._differing = {groups.of[groups.place[tube]] for tube in tubes}
        again = [
            1 - judge if judge != _BOTH and group in self._differing else None
            for group, judge in enumerate(judges)
        ]
        more = sum(size for size, judge in zip(groups.sizes, again, strict=True) if judge is not None)
        held.reverse()
        second = (self._pages(span, again, asks=False) for span in spans)
        for span, judged in zip(spans, workers.judge(second), strict=True):
            on_progress(total + more * span.stop // total, total + more)
            yield self._joined(held.pop(), judged)

    def smears(self, workers: Workers) -> dict[str, bool]:
        """Once all is judged: the smears that stand under the current settings."""
        others = workers.smears(_PROPOSED) if self.is_shared_out else {}
        agreed = {id: found for id, found in others.items() if self._is_judged_once(id)}
        return workers.smears(_CURRENT) | agreed

    def _spans(self) -> list[range]:
        """The first smear starts the audit for every group, so it has a page of its own."""
        total, smear = len(self._groups.of), self._groups.first_smear
        starts = sorted({*range(0, total, PAGE_ROWS), *(() if smear is None else (smear, smear + 1)), total})
        return list(map(range, starts, starts[1:]))

    def _pages(self, span: range, judges: Sequence[int | None], *, asks: bool) -> list[StoredPage]:
        """One for each process. With `asks`, a group that only one runs is checked against both sets of limits."""
        groups = self._groups
        places = {groups.seqs[at]: at for at in span if judges[groups.of[at]] is not None}
        has_smears = groups.first_smear is not None and span.start > groups.first_smear
        pages = [StoredPage(self._first_of_format_2, has_smears) for _ in _SIDES]
        of_judge = [pages[:1], pages[1:], pages]
        rows = past_inputs.rows(self._db, places)
        if self.is_shared_out:
            rows = _by_pipeline(rows, [groups.of[places[row[0]]] for row in rows])
        for row in rows:
            at, id = places[row[0]], row[1]
            judge = judges[groups.of[at]] or 0
            for page in of_judge[judge]:
                page.rows.append(row)
                if groups.is_last_of_tube[at]:
                    page.last_of_tube.append(id)
                if groups.is_last[at]:
                    page.last_of_patient.append(id)
                if judge == _BOTH or not asks:
                    page.judged_by_both.append(id)
        if self.has_real_stops:
            stops, suspect = self._real_stops(list(places))
            for page in pages:
                page.stops, page.suspect = stops, suspect
        return pages

    def _real_stops(self, seqs: list[int]) -> tuple[dict[str, list[Flag]], frozenset[str]]:
        marked = [
            _read_answer(answer)
            for answer in past_inputs.answers(self._db, seqs)
            if b'"qc.' in answer or b'"drift"' in answer or b'"suspect"' in answer
        ]
        stops = {each.id: list(filter(is_of_analyzer, each.flags)) for each in marked}
        return stops, frozenset(each.id for each in marked if each.suspect)

    def _is_judged_once(self, input_id: str) -> bool:
        group = self._groups.of[self._groups.place[key_of(input_id)]]
        return self._judges[group] != _BOTH and group not in self._differing

    def _joined(self, first: Sequence[Judged], second: Sequence[Judged]) -> list[Judged]:
        place = self._groups.place
        was, now = (
            Judged(one.outcomes + other.outcomes, [], one.problems + other.problems)
            for one, other in zip(first, second, strict=True)
        )
        now.outcomes += (each for each in first[_CURRENT].outcomes if self._is_judged_once(each.id))
        was.outcomes += (each for each in first[_PROPOSED].outcomes if self._is_judged_once(each.id))
        was.outcomes.sort(key=lambda each: place[key_of(each.id)])
        return [was, now]
