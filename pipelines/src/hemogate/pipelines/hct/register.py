"""The rows of treatments: finding them, and writing what their state machine has changed."""

from datetime import UTC, datetime

from msgspec import structs

from hemogate.pipelines.hct.lifecycle import Lifecycle
from hemogate.pipelines.hct.pairs import digest
from hemogate.pipelines.hct.records import (
    ANCHORS,
    COUNTS,
    CURVES,
    EARLIER,
    LISTINGS,
    LOGS,
    ON_LINE,
    OPEN,
    TREATMENTS,
    USES,
    Entry,
    IdUses,
    Limits,
    Listing,
    Log,
    Treatment,
    find,
    id_key,
    keep,
    listing_key,
    treatment_key,
)
from hemogate.pipelines.hct.reference_records import Owner
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.messages import Input, Message, Result, UnusableInput
from hemogate.pipelines.state import State

# A reference is matched against at most this many earlier records with its treatment id.
_EARLIER_USES = 200


def default_limits(settings: HctSettings) -> Limits:
    return Limits(None, settings.rbv_limit, settings.rbv_fall_limit)


def owner(treatment: Treatment) -> Owner:
    return Owner(treatment.record, treatment.line, treatment.patient_id)


class Register:
    def __init__(self, settings: HctSettings, state: State) -> None:
        self._settings, self._state = settings, state

    def new(self, item: Input[Message], line: str, treatment_id: str, line_known: bool = True) -> Treatment:
        return Treatment(
            record=digest("record", item.id)[:20],
            line=line,
            line_known=line_known,
            treatment_id=treatment_id,
            limits=default_limits(self._settings),
            first_limits=default_limits(self._settings),
            known_at=item.received_at,
            simulated=item.message.simulated,
            started_at=item.at,
            last_at=item.at,
            heard_at=item.received_at,
        )

    def latest(self, line: str, treatment_id: str) -> Treatment | None:
        return self._state.get(TREATMENTS, treatment_key(line, treatment_id))

    def under_id(self, treatment_id: str) -> list[Treatment]:
        """Its latest treatment on each line, and one that waits for a line."""
        lines = ["", *self._uses(treatment_id).lines]
        return [treatment for line in lines if (treatment := self.latest(line, treatment_id))]

    def on_line(self, line: str) -> list[Treatment]:
        """The open treatments that it has sent."""
        found = (find(self._state, record) for record in self._state.get(ON_LINE, line) or ())
        return [treatment for treatment in found if treatment]

    def owner_of(self, treatment_id: str, line: str | None, at: float) -> Owner | None:
        """The treatment of a reference: the one under this id that was running then, or the nearest."""

        def distance(treatment: Treatment) -> tuple[float, float]:
            times = treatment.started_at, treatment.last_at, treatment.reached_at
            return max(min(times) - at, at - max(times), 0), -treatment.heard_at

        found = [
            each for each in self.under_id(treatment_id) if line in (None, each.line) and each.line_known
        ]
        if all(at < each.started_at for each in found):
            records = self._uses(treatment_id).earlier
            earlier = self._state.load(EARLIER, records)
            found += [each for record in records if (each := earlier[record]) and line in (None, each.line)]
        return owner(min(found, key=distance)) if found else None

    def log(self, treatment: Treatment) -> Log:
        return self._state.get(LOGS, treatment.record) or Log(treatment.key)

    def save(self, life: Lifecycle, source: Input[Message] | None, *, whole: bool = False) -> list[Result]:
        """Returns an `alarm` result for each one that was raised or cleared. Most frames write one row."""
        treatment, state = life.treatment, self._state
        entries, life.entries = life.entries, []
        if not (entries or whole):
            keep(state, TREATMENTS, treatment, treatment)
            return []
        retired = state.get(EARLIER, treatment.record) is not None
        keep(state, EARLIER if retired else TREATMENTS, treatment, treatment)
        if treatment.line_known and not retired:
            self._note_line(treatment)
        self._set_open(treatment)
        if treatment.revision:
            self._write_log(treatment, entries)
        # Written again, so that all of a record names one patient and expires together.
        keep(state, CURVES, treatment, state.get(CURVES, treatment.record))
        keep(state, ANCHORS, treatment, state.get(ANCHORS, treatment.record))
        changes, life.alarm_changes = life.alarm_changes, {}
        return [
            _announce(treatment, entry, revision, life.now, source) for revision, entry in changes.items()
        ]

    def move_to_first_frame(self, treatment: Treatment, line: str, received_at: float) -> None:
        """What was logged while it waited comes before the curve's start."""
        self._state.put(TREATMENTS, treatment.key, None)
        treatment.line, treatment.line_known = line, True
        log, waited = self.log(treatment), max(received_at - treatment.heard_at, 0.0)
        log.entries = [
            structs.replace(entry, second=round(entry.second - waited, 1)) for entry in log.entries
        ]
        keep(self._state, LOGS, treatment, log)

    def retire(self, treatment: Treatment) -> None:
        """Make way for another treatment under the same id. It must be closed."""
        self._state.put(TREATMENTS, treatment.key, None)
        keep(self._state, EARLIER, treatment, treatment)
        uses = self._uses(treatment.treatment_id)
        uses.earlier = [*uses.earlier[1 - _EARLIER_USES :], treatment.record]
        self._put_uses(treatment, uses)

    def restore(self, treatment: Treatment) -> None:
        self._state.put(EARLIER, treatment.record, None)

    def discard(self, treatment: Treatment, continued_as: Treatment | None = None) -> None:
        """Remove a closed record that proved to be no treatment of its own."""
        if listed_as := self.log(treatment).listed_as:
            self._state.put(LISTINGS, listed_as, None)
        self._state.put(TREATMENTS, treatment.key, None)
        self._state.put(LOGS, treatment.record, None)
        if continued_as:
            keep(self._state, LOGS, continued_as, Log("", continued_as=continued_as.record), treatment.record)

    def recount(self, open_now: int) -> None:
        """Erasure and retention remove rows without counting them."""
        if open_now != (self._state.get(COUNTS, "open") or 0):
            self._state.put(COUNTS, "open", open_now)

    def _uses(self, treatment_id: str) -> IdUses:
        return self._state.get(USES, id_key(treatment_id)) or IdUses()

    def _put_uses(self, treatment: Treatment, uses: IdUses) -> None:
        self._state.put(USES, id_key(treatment.treatment_id), uses, touched_at=treatment.heard_at)

    def _note_line(self, treatment: Treatment) -> None:
        uses = self._uses(treatment.treatment_id)
        if treatment.line not in uses.lines:
            uses.lines = [*uses.lines, treatment.line]
        self._put_uses(treatment, uses)

    def _set_open(self, treatment: Treatment) -> None:
        state, record = self._state, treatment.record
        if change := treatment.open - (state.get(OPEN, record) is not None):
            count = (state.get(COUNTS, "open") or 0) + change
            if change > 0 and count > (limit := self._settings.max_open_treatments):
                raise UnusableInput(
                    f"{limit:,} treatments are open, which is the limit `hct.max_open_treatments`"
                )
            state.put(COUNTS, "open", count)
        keep(state, OPEN, treatment, treatment.key if treatment.open else None)
        if treatment.frames:
            others = [each for each in state.get(ON_LINE, treatment.line) or () if state.get(OPEN, each)]
            records = sorted({*others, record}) if treatment.open else others
            state.put(ON_LINE, treatment.line, records or None, touched_at=treatment.heard_at)

    def _write_log(self, treatment: Treatment, entries: list[Entry]) -> None:
        log, listed_as = self.log(treatment), listing_key(treatment.started_at, treatment.record)
        if log.listed_as not in (None, listed_as):
            self._state.put(LISTINGS, str(log.listed_as), None)
        keep(self._state, LOGS, treatment, Log(treatment.key, [*log.entries, *entries], listed_as))
        listing = Listing(treatment.record, treatment.line, treatment.treatment_id)
        keep(self._state, LISTINGS, treatment, listing, listed_as)


def _announce(
    treatment: Treatment, entry: Entry, number: int, now: float, source: Input[Message] | None
) -> Result:
    body = {
        "id": digest(source.id if source else now, treatment.record, number),
        "treatment_id": treatment.treatment_id,
        "record": treatment.record,
        "alarm": entry.alarm,
        "state": entry.kind,
        "at": source.message.time if source else datetime.fromtimestamp(now, UTC),
        "alarms": treatment.alarms,
    }
    return Result(
        "alarm", treatment.line, body | ({"simulated": True} if treatment.simulated else {}), source
    )
