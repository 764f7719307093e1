"""The same counts under two sets of settings: what each decides, where they differ, and what the smears showed."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from hemogate.gateway.validation.reevaluation import Outcome
from hemogate.gateway.validation.sources import Judged
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.quality.analyzer_record import STOP_CODES


class Verdict(NamedTuple):
    decision: str
    critical: bool
    # The one rule or check that sent it to review, if there was only one.
    only_cause: str | None = None
    is_stopped: bool = False


_RELEASED = Verdict("release", False)


class Changed(Struct, gc=False):
    """A count whose decision or `critical` differs. `lost` and `gained` are the flags that make the difference."""

    id: str
    sample_id: str
    at: float
    current: Verdict
    proposed: Verdict
    lost: list[tuple[str, str]]
    gained: list[tuple[str, str]]
    # None where no smear stands.
    abnormal: bool | None = None

    @property
    def is_missed(self) -> bool:
        return bool(self.abnormal) and self.proposed.decision == "release"

    @property
    def loses_critical(self) -> bool:
        return self.current.critical and not self.proposed.critical

    @property
    def loses_critical_value(self) -> bool:
        return any(code.startswith("critical.") for code, _ in self.lost)


class Cause(NamedTuple):
    """The reviews that one rule alone caused, how many of them had a smear, and how many of those were abnormal."""

    cause: str
    reviews: int
    smears: int
    abnormal: int


class Comparison:
    def __init__(self) -> None:
        self.changed: list[Changed] = []
        # Critical under both, with the same decision, but for other values.
        self.other_criticals: list[Changed] = []
        self.controls, self.is_simulated = 0, False
        self.first_at, self.last_at = 0.0, 0.0
        self._pairs: Counter[tuple[Verdict, Verdict]] = Counter()
        self._of: dict[str, tuple[Verdict, Verdict] | None] = {}
        self._shared: dict[tuple[Verdict, Verdict], tuple[Verdict, Verdict]] = {}
        self._changes: dict[str, Changed] = {}
        self._smears: Counter[tuple[tuple[Verdict, Verdict], bool]] = Counter()

    def add(self, current: Judged, proposed: Judged) -> None:
        """A count that only one of them could judge is among that one's `problems`, and is left out."""
        others = {each.id: each for each in proposed.outcomes}
        for was in current.outcomes:
            if (now := others.get(was.id)) is None:
                continue
            if was.decision == "none":
                self._of[was.id], self.controls = None, self.controls + 1
                continue
            pair = _verdict(was), _verdict(now)
            self._of[was.id] = pair = self._shared.setdefault(pair, pair)
            self._pairs[pair] += 1
            if was.decision != now.decision or was.critical != now.critical:
                change = Changed(was.id, was.sample_id, was.at, *pair, _only(was, now), _only(now, was))
                self.changed.append(self._changes.setdefault(was.id, change))
            elif was.critical and _criticals(was) != _criticals(now):
                self.other_criticals.append(
                    Changed(was.id, was.sample_id, was.at, *pair, _only(was, now), _only(now, was))
                )
        if times := [each.at for each in current.outcomes if each.at]:
            self.first_at, self.last_at = min(self.first_at or times[0], *times), max(self.last_at, *times)
        self.is_simulated |= any(each.simulated for each in current.outcomes)
        for id in filter(self._of.__contains__, current.repeats):
            self._repeat(id)

    def _repeat(self, id: str) -> None:
        """As in `score`, a row that comes again gets its answer again."""
        if (pair := self._of[id]) is None:
            self.controls += 1
        else:
            self._pairs[pair] += 1
            self.changed += [self._changes[id]] if id in self._changes else []

    def add_smears(self, smears: Mapping[str, bool]) -> None:
        for id, abnormal in smears.items():
            if pair := self._of.get(id):
                self._smears[pair, abnormal] += 1
            if id in self._changes:
                self._changes[id].abnormal = abnormal

    @property
    def results(self) -> int:
        return self._pairs.total()

    @property
    def missed(self) -> list[Changed]:
        return [each for each in self._changes.values() if each.is_missed]

    def totals(self, side: int) -> dict[str, int]:
        """`side` is 0 for the current settings, and 1 for the proposed."""
        totals = dict.fromkeys(("release", "review", "hold", "critical", "held_by_stops"), 0)
        for pair, count in self._pairs.items():
            totals[pair[side].decision] += count
            totals["critical"] += count * pair[side].critical
            totals["held_by_stops"] += count * pair[side].is_stopped
        abnormal = (
            count
            for (pair, found), count in self._smears.items()
            if found and pair[side].decision == "release"
        )
        return totals | {"abnormal_released": sum(abnormal)}

    def smears(self) -> dict[str, int]:
        abnormal = sum(count for (_, found), count in self._smears.items() if found)
        return {"read": self._smears.total(), "abnormal": abnormal, "newly_missed": len(self.missed)}

    def only_causes(self, side: int) -> list[Cause]:
        reviews, read, abnormal = Counter[str | None](), Counter[str | None](), Counter[str | None]()
        for pair, count in self._pairs.items():
            reviews[pair[side].only_cause] += count
        for (pair, found), count in self._smears.items():
            read[pair[side].only_cause] += count
            abnormal[pair[side].only_cause] += count * found
        return [
            Cause(cause, count, read[cause], abnormal[cause])
            for cause, count in reviews.most_common()
            if cause
        ]


def _verdict(outcome: Outcome) -> Verdict:
    if outcome.decision == "release":
        return _RELEASED
    if outcome.decision == "hold":
        return Verdict("hold", outcome.critical, None, any(flag.code in STOP_CODES for flag in outcome.flags))
    causes = {_cause(flag) for flag in outcome.flags if flag.action == "review"}
    return Verdict("review", outcome.critical, causes.pop() if len(causes) == 1 else None)


def _criticals(outcome: Outcome) -> set[str]:
    return {flag.code for flag in outcome.flags if flag.critical}


def _cause(flag: Flag) -> str:
    return f"rule.{flag.rule}" if flag.rule else flag.code


def _only(one: Outcome, other: Outcome) -> list[tuple[str, str]]:
    shared = {(flag.code, flag.action) for flag in other.flags}
    return [
        (flag.code, flag.message)
        for flag in one.flags
        if flag.action != "note" and (flag.code, flag.action) not in shared
    ]
