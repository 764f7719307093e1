"""Which of a period's records are missing from the store, and what else a reader must know to trust a figure."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from hemogate.gateway.reporting.periods import Period
from hemogate.gateway.store import period as reads
from hemogate.gateway.store import thinning
from hemogate.gateway.store.settings import RetentionSettings
from hemogate.pipelines.specimens.identity import DAY
from hemogate.pipelines.specimens.record import BLOOD_COUNT

_OF_COUNTS = ("volume", "turnaround", "corrections", "criticals", "smears", "rules")
_OF_DIALYSIS = ("treatments", "alarms", "accuracy")
_OF_ANALYZERS = ("controls", "levels", "stops")
_CONSEQUENCE = "Totals are lower limits, and rates and times are not given."


class Gap(NamedTuple):
    """`topics` are those that it makes incomplete."""

    text: str
    topics: tuple[str, ...] = ()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def missing(db: sqlite3.Connection, period: Period, retention: RetentionSettings) -> Iterator[Gap]:
    kinds = thinning.kinds_between(db, period.since, period.until)
    if BLOOD_COUNT in kinds:
        yield Gap(f"Retention has dropped blood counts of this period. {_CONSEQUENCE}", _OF_COUNTS)
    elif kinds - {thinning.DIALYSIS}:
        yield Gap(
            f"Retention has dropped other tests of this period, with their criticals. {_CONSEQUENCE}",
            ("criticals",),
        )
    if thinning.DIALYSIS in kinds:
        yield Gap(f"Retention has dropped dialysis records of this period. {_CONSEQUENCE}", _OF_DIALYSIS)
    if (old := reads.format_1(db)) and period.since <= old.until:
        yield from _under_format_1(period, old, retention)


def _under_format_1(period: Period, old: reads.Format1, retention: RetentionSettings) -> Iterator[Gap]:
    def was_swept(kind: str) -> bool:
        days = retention.days_by_kind.get(kind, retention.days)
        return old.swept_at is not None and period.since < old.swept_at - days * DAY

    yield Gap(
        f"Until {period.local(old.until):%Y-%m-%d %H:%M} an earlier release kept this store. It judged no controls, "
        "and recorded no wards, collection times, verifications, deliveries to the LIS or answers to alarms. Its "
        "alarms are left out of the shares that were acknowledged and escalated.",
        _OF_ANALYZERS,
    )
    if was_swept(BLOOD_COUNT):
        yield Gap(f"Its retention may have dropped blood counts of this period. {_CONSEQUENCE}", _OF_COUNTS)
    elif any(map(was_swept, ("skin", "chemistry"))):
        yield Gap(
            f"Its retention may have dropped other tests of this period. {_CONSEQUENCE}", ("criticals",)
        )
    if was_swept("spectrum") or was_swept("treatment"):
        yield Gap(
            f"Once their frames had expired, it kept only the last of a line's treatments under one id. {_CONSEQUENCE}",
            _OF_DIALYSIS,
        )


def cautions(db: sqlite3.Connection, period: Period, now: float) -> Iterator[str]:
    if now < period.until:
        yield "The period is not over, so its figures will change."
    if (first := reads.first_arrival(db)) is None:
        yield "The store holds no message."
    elif period.since + DAY < first:
        yield f"The store's oldest message arrived on {period.local(first):%Y-%m-%d}. Earlier work may be missing."
    if erased := reads.erasures(db, period.since):
        yield f"{counted(erased, 'patient')} erased since the period began: their records are in no figure."
