"""The only matcher: which tube a run, a label or an order belongs to. In doubt, it keeps two patients' tubes apart."""

import re
from collections.abc import Sequence
from datetime import date, datetime, tzinfo
from math import inf
from typing import NamedTuple, Protocol

from msgspec import structs

from hemogate.pipelines.ages import SLACK_YEARS
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens.record import Event, Order, Run, Specimen

DAY = 86_400
YEAR = 365.25 * DAY
# A barcode means one tube for this long after its first run, and a label finds that tube for as long.
BARCODE_SECONDS = 7 * DAY
# A counter (a daily sample number) starts again the next day, so it means one tube for less than a day.
COUNTER_SECONDS = 20 * 3600
# A label's time may be rounded down to the minute.
ROUNDING_SECONDS = 60
# If a label or a run has no time of its own, they must arrive within this of each other.
ARRIVAL_SECONDS = 2 * DAY
# A counter's tube, or a label's, lies within this of its time.
REACH_SECONDS = BARCODE_SECONDS + DAY
MAX_RUNS = 20
# The clocks of the LIS and of an analyzer may differ by this much.
_CLOCK_SECONDS = 600

# What a reader or an analyzer sends in place of a barcode that it did not get.
_UNREAD = re.compile(r"no-id-.*|err\d+|no[ _-]?(read\d*|id)|invalid\d*|unknown|0{6,}|[\W_]*", re.IGNORECASE)
# A row of a table that has no column of ids.
_ROW = re.compile(r"row-\d+")

NO_BARCODE = Flag("identity.no_id", "The sample's id was not read. Assign it", "hold")
TWO_PATIENTS = Flag(
    "identity.two_patients", "This sample id has come under two patients. Check the tube's label", "hold"
)
TOO_MANY_RUNS = Flag(
    "identity.repeated_id",
    f"This sample id has come more than {MAX_RUNS} times. Assign the right one",
    "hold",
)
OTHERS_ORDER = Flag(
    "identity.others_order", "This sample id was ordered for another patient. Check the tube's label", "hold"
)
OLD_ORDER = Flag(
    "identity.old_order",
    "The only order for this sample id is an old one. Check that it is this tube's",
    "hold",
)


class Match(NamedTuple):
    """The tube that a run joins, or None for one of its own. `conflicting` are other patients' under its id."""

    specimen: Specimen | None = None
    hold: Flag | None = None
    conflicting: Sequence[Specimen] = ()


_NEW = Match()


def is_unread(sample_id: str) -> bool:
    return _UNREAD.fullmatch(sample_id) is not None


class Particulars(Protocol):
    """`at` is when the patient was of that age."""

    birth_date: date | None
    sex: str | None
    age_years: float | None
    at: float


def contradiction(known: Particulars, sent: Particulars) -> str | None:
    """The particular that shows these to be two people, or None."""
    if known.sex and sent.sex and known.sex != sent.sex:
        return "sex"
    if known.birth_date and sent.birth_date:
        return "birth date" if known.birth_date != sent.birth_date else None
    if known.age_years is None or sent.age_years is None:
        return None
    youngest, oldest = sorted((known.age_years, known.age_years + (sent.at - known.at) / YEAR))
    return None if youngest - SLACK_YEARS <= sent.age_years <= oldest + SLACK_YEARS else "age"


def same_ids(one: Specimen | Order, other: Specimen | Order) -> bool:
    first, second = one.patient_authority, other.patient_authority
    return one.patient_id == other.patient_id and (first is None or second is None or first == second)


def same_patient(one: Specimen, other: Specimen) -> bool | None:
    """None if either names no patient, and nothing else tells them apart."""
    if one.patient_id is None or other.patient_id is None:
        return False if contradiction(one, other) else None
    return same_ids(one, other)


def as_ordered(tube: Specimen, order: Order) -> Specimen:
    """The tube with the order's patient in place of its own."""
    return structs.replace(
        tube, patient_id=order.patient_id, patient_authority=order.patient_authority,
        birth_date=order.birth_date, sex=order.sex, age_years=_age_at(tube.at, order.birth_date),
    )  # fmt: skip


def _age_at(at: float, birth: date | None) -> float | None:
    return None if birth is None else (at - (birth - date(1970, 1, 1)).total_seconds()) / YEAR


def fits_order(tube: Specimen, order: Order | None) -> bool:
    """Whether nothing says that the order is for someone else."""
    if order is None:
        return True
    ordered = as_ordered(tube, order)
    return same_patient(tube, ordered) is not False and not contradiction(ordered, tube)


def is_lag_dated(label: Event, run: Run) -> bool:
    return label.read_at is not None and run.measured_at is not None


def lag(label: Event, run: Run) -> float:
    """Seconds from a run to a label: by their own times if both have one, and otherwise by their arrival."""
    if label.read_at is None or run.measured_at is None:
        return label.at - run.received_at
    return label.read_at - run.at


class Matcher:
    """`zone` is the site's, in which its days begin."""

    def __init__(self, counters: re.Pattern[str], zone: tzinfo | None) -> None:
        self._counters, self._zone = counters, zone

    def is_counter(self, sample_id: str) -> bool:
        return self._counters.fullmatch(sample_id) is not None

    def reach(self, sample_id: str) -> float:
        """How far from a run's time a tube that matches it may lie."""
        return REACH_SECONDS if self.is_counter(sample_id) else inf

    def match_run(self, new: Specimen, run: Run, same_id_tubes: Sequence[Specimen]) -> Match:
        """`new` is the tube that the run would open, and `same_id_tubes` are the records with its sample id."""
        if is_unread(new.sample_id):
            return Match(hold=NO_BARCODE)
        if not same_id_tubes or new.training or _ROW.fullmatch(new.sample_id):
            return _NEW
        fitting = [tube for tube in _tubes(new, same_id_tubes) if self._may_be_rerun(new, run, tube)]
        standing = [tube for tube in fitting if tube.status != "cancelled"]
        ordered = [tube for tube in same_id_tubes if tube.order and not tube.runs and _are_alike(new, tube)]
        if ordered and (match := self._match_ordered(new, run, ordered, standing)):
            return match
        own = [tube for tube in fitting if same_patient(new, tube)]
        if not own:
            # With no patient of its own, a run is in doubt between two others.
            named = new if new.patient_id else next((tube for tube in standing if tube.patient_id), new)
            conflicting = [tube for tube in standing if same_patient(new, tube) is False]
            if conflicting or any(same_patient(named, tube) is False for tube in standing):
                return Match(hold=TWO_PATIENTS, conflicting=conflicting)
            own = standing or [tube for tube in fitting if same_patient(new, tube) is None]
        if not own:
            return _NEW
        if any(len(tube.runs) >= MAX_RUNS for tube in own):
            return Match(hold=TOO_MANY_RUNS)
        return Match(min(own, key=lambda tube: (tube.status == "cancelled", abs(tube.at - run.at), tube.id)))

    def _match_ordered(
        self, new: Specimen, run: Run, ordered: list[Specimen], earlier: list[Specimen]
    ) -> Match | None:
        """Match among the ordered tubes that have not been run. With None, the `earlier` tubes are tried."""
        counter = self.is_counter(new.sample_id)
        ordered = [tube for tube in ordered if not (earlier and _is_drawn_after(tube.order, run.at))]
        ordered.sort(key=lambda tube: (tube.at, tube.id))
        current = [tube for tube in ordered if same_patient(new, tube) or self._is_current(tube, run)]
        if not (standing := [tube for tube in current if tube.status == "ordered"]):
            old = [tube for tube in ordered if tube.status == "ordered" and fits_order(new, tube.order)]
            old = [tube for tube in old if not counter or run.received_at - tube.at < COUNTER_SECONDS]
            if earlier or not (current or old):
                return None
            if not current:
                return Match(old[-1], OLD_ORDER)
            return Match(current[-1], None if fits_order(new, current[-1].order) else OTHERS_ORDER)
        own = [tube for tube in standing if same_patient(new, tube)]
        if not own and any(same_patient(new, tube) for tube in earlier):
            return None
        tube = (own or standing)[-1]
        if not fits_order(new, tube.order):
            return Match(tube, OTHERS_ORDER)
        # If the order and the run name the same patient, another patient's earlier tube under this id is no conflict.
        others = standing + earlier if not own else [] if counter else standing
        if any(same_patient(tube, other) is False for other in others):
            return Match(hold=TWO_PATIENTS)
        return Match(tube)

    def _is_current(self, ordered: Specimen, run: Run) -> bool:
        collected = ordered.order and ordered.order.collected_at
        return self._is_near(ordered, ordered.at, run.received_at) or bool(
            collected and self._is_near(ordered, collected, run.at)
        )

    def _is_near(self, tube: Specimen, one: float, other: float) -> bool:
        """Whether the tube's id means one tube at both times."""
        if self.is_counter(tube.sample_id):
            return self._same_day(one, other)
        return abs(one - other) <= BARCODE_SECONDS

    def match_order(self, new: Specimen, same_id_tubes: Sequence[Specimen], changes: bool) -> Specimen | None:
        """The tube that takes the order of `new`, or None for one of its own. It may be another patient's."""
        if tube := self.match_number(new, same_id_tubes, changes=changes):
            return tube
        fitting = [tube for tube in _latest_first(new, same_id_tubes) if self._may_take_order(new, tube)]
        ranks = {True: 0, None: 1, False: 2}
        return min(fitting, key=lambda tube: (ranks[same_patient(new, tube)], bool(tube.runs)), default=None)

    def match_number(
        self, new: Specimen, same_id_tubes: Sequence[Specimen], *, changes: bool
    ) -> Specimen | None:
        """The tube that already has this order. Only a message that `changes` it may give it another patient."""
        for tube in _with_number(new, same_id_tubes):
            assert new.order is not None and tube.order is not None
            is_anothers = same_patient(new, as_ordered(tube, tube.order)) is False
            is_over = bool(tube.runs) and not self._is_near(tube, tube.runs[-1].received_at, new.at)
            is_new_draw = new.order.collected_at not in (None, tube.order.collected_at) and _is_later_draw(
                new, tube
            )
            is_over |= is_anothers and bool(tube.standing("cancel"))
            if not (is_over or ((is_anothers or is_new_draw) and not changes)):
                return tube
        return None

    def match_cancellation(self, new: Specimen, same_id_tubes: Sequence[Specimen]) -> Specimen | None:
        for tube in _with_number(new, same_id_tubes, any_code=True):
            if tube.order and same_patient(new, as_ordered(tube, tube.order)) is not False:
                return tube
        return None

    def _may_take_order(self, new: Specimen, tube: Specimen) -> bool:
        """Whether the tube can take a new order number, as its first order, an add-on or a replacement."""
        sent, known = new.order, tube.order
        assert sent is not None
        seen_at = tube.runs[-1].received_at if tube.runs else tube.at
        if not self._is_near(tube, seen_at, new.at) or (
            tube.status == "cancelled" and tube.standing("cancel")
        ):
            return False
        if known is None:
            is_named = same_patient(new, tube) or not self.is_counter(new.sample_id)
            return bool(is_named) and not _is_later_draw(new, tube)
        if same_patient(new, as_ordered(tube, known)) is False:
            return False
        if not tube.runs or (sent.collected_at and sent.collected_at == known.collected_at):
            return True
        # An order that only repeats the tube's tests is for a new specimen.
        has = {test for panel in known.panels if panel.cancelled_at is None for test in panel.tests}
        return not _is_later_draw(new, tube) and any(
            panel.unknown or {*panel.tests} - has for panel in sent.panels
        )

    def _may_be_rerun(self, new: Specimen, run: Run, tube: Specimen) -> bool:
        apart = abs(run.at - tube.at)
        if not self.is_counter(new.sample_id):
            # An analyzer's clock may be wrong by years, so runs that arrive together are one tube's too.
            together = 0 <= run.received_at - tube.runs[-1].received_at < COUNTER_SECONDS
            patient = same_patient(new, tube)
            return apart <= BARCODE_SECONDS or (
                together and bool(patient or (patient is None and tube.queue))
            )
        if same_patient(new, tube) and apart < COUNTER_SECONDS:
            return True
        return run.measured_at is not None and any(
            (other.device == run.device or tube.order is not None)
            and other.measured_at is not None
            and self._same_day(other.at, run.at)
            for other in tube.runs
        )

    def match_label(
        self, new: Specimen, label: Event, same_id_tubes: Sequence[Specimen], lead_seconds: float
    ) -> Specimen | None:
        """The latest tube before the label, or else the first within `lead_seconds` after it.

        `new` holds the ids that the label gives. Raises `UnusableInput` if two tubes fit equally well.
        """
        tubes = [tube for tube in _tubes(new, same_id_tubes) if same_patient(new, tube) is not False]
        if label.result_id:
            return next((tube for tube in tubes if tube.run(label.result_id)), None)
        before, after = [], []
        for tube in tubes:
            daily = self.is_counter(tube.sample_id) and not same_patient(new, tube)
            first = min(tube.runs, key=lambda run: run.at)
            since, reach = lag(label, first), COUNTER_SECONDS if daily else BARCODE_SECONDS
            if -ROUNDING_SECONDS <= since <= reach:
                before.append((since, tube))
            elif 0 < -since <= (lead_seconds if is_lag_dated(label, first) else min(reach, ARRIVAL_SECONDS)):
                after.append((-since, tube))
        fitting = before or after
        fitting = [pair for pair in fitting if pair[1].status != "cancelled"] or fitting
        fitting = [pair for pair in fitting if same_patient(new, pair[1])] or fitting
        if not fitting:
            return None
        _, best = min(fitting, key=lambda pair: (pair[0], pair[1].id))
        for _, other in fitting:
            if other is not best and not same_patient(other, best) and self._same_day(other.at, best.at):
                raise UnusableInput(
                    "two tubes of that day have this sample id; give `patient_id` or `result_id`"
                )
        return best

    def _same_day(self, one: float, other: float) -> bool:
        return abs(one - other) < 2 * DAY and (
            datetime.fromtimestamp(one, self._zone).date() == datetime.fromtimestamp(other, self._zone).date()
        )


def _tubes(new: Specimen, same_id_tubes: Sequence[Specimen]) -> list[Specimen]:
    return [tube for tube in same_id_tubes if tube.runs and _are_alike(new, tube)]


def _are_alike(new: Specimen, tube: Specimen) -> bool:
    return not tube.training and (tube.kind, tube.simulated) == (new.kind, new.simulated)


def _latest_first(new: Specimen, same_id_tubes: Sequence[Specimen]) -> list[Specimen]:
    tubes = (tube for tube in same_id_tubes if (tube.runs or tube.order) and _are_alike(new, tube))
    return sorted(tubes, key=lambda tube: (tube.order.received_at if tube.order else tube.at, tube.id))[::-1]


def _with_number(new: Specimen, same_id_tubes: Sequence[Specimen], any_code: bool = False) -> list[Specimen]:
    """An order with no number is known by its code."""
    sent = new.order.panels if new.order else []
    return [
        tube
        for tube in _latest_first(new, same_id_tubes)
        if any(
            known.number == panel.number if panel.number else any_code or known.key == panel.key
            for known in (tube.order.panels if tube.order else ())
            for panel in sent
        )
    ]


def _is_drawn_after(order: Order | None, at: float) -> bool:
    return order is not None and order.collected_at is not None and order.collected_at > at + _CLOCK_SECONDS


def _is_later_draw(new: Specimen, tube: Specimen) -> bool:
    """Whether the order of `new` may be for blood that was not yet drawn when the tube was run."""
    if (order := new.order) is None or not tube.runs:
        return False
    first = tube.runs[0]
    if order.collected_at is None:
        return bool(order.in_advance) or new.at - first.received_at >= COUNTER_SECONDS
    return _is_drawn_after(order, min(first.at, first.received_at))
