"""The steps of the lifecycle that follow from what the LIS says. The LIS signs nothing, and takes back no result."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from hemogate.pipelines.flags import strictest
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens import lifecycle, panels, release, reports, work
from hemogate.pipelines.specimens.identity import OTHERS_ORDER, fits_order, same_ids
from hemogate.pipelines.specimens.lifecycle import settle
from hemogate.pipelines.specimens.order_messages import MAX_PANELS
from hemogate.pipelines.specimens.record import Event, Order, Panel, Person, Report, Specimen
from hemogate.pipelines.specimens.rejudging import Reassess, judge_again

# It is stored in `Specimen.reopened`, and `_reinstate` matches on its wording.
_CANCELLED = "The LIS cancelled the order"
_NEW_FINDINGS = "What the LIS says of the patient raised new flags"


class Recheck(NamedTuple):
    """What is needed to judge a tube's results again."""

    # A run's flags and ranges, by what its tube now says of the patient.
    reassess: Reassess
    limits: lifecycle.Limits
    # Its final is on the list of an analyzer's stop, and nobody has dealt with it.
    is_in_doubt: bool


def revised(known: Order | None, sent: Order, action: str) -> Order:
    """The order with a further message's panels and particulars. A repeat changes nothing."""
    if known is None:
        return sent
    kept, changes = list(known.panels), action == "change"
    for panel in sent.panels:
        same = next((each for each in kept if each.key == panel.key), None)
        if (
            same
            and same.cancelled_at is not None
            and (action == "status" or sent.sent_at < same.cancelled_at)
        ):
            continue
        if not panel.code and any(each.number == panel.number for each in kept) and same is None:
            continue
        if same is None and changes and panel.number:
            rivals = (each for each in kept if each.number == panel.number and each not in sent.panels)
            same = next((each for each in rivals if not {*each.tests}.isdisjoint(panel.tests)), None)
        if same is None:
            kept.append(panel)
        else:
            kept[kept.index(same)] = structs.replace(panel, filler=panel.filler or same.filler)
    if len(kept) > MAX_PANELS:
        raise UnusableInput(f"this tube already has its limit of {MAX_PANELS} panels")
    is_anothers = None not in (sent.patient_id, known.patient_id) and not same_ids(sent, known)
    given = {name: value for name, value in structs.asdict(sent).items() if value is not None}
    # A routine add-on leaves an urgent tube urgent.
    urgent = sent.urgent if changes and sent.urgent is not None else known.urgent or sent.urgent
    own = {"panels": kept, "urgent": urgent, "received_at": known.received_at, "sent_at": known.sent_at}
    if not changes and known.collected_at is not None:
        own["collected_at"] = known.collected_at
    order = structs.replace(sent if is_anothers else known, **given | own)
    return known if order == known else structs.replace(order, sent_at=max(known.sent_at, sent.sent_at))


def take(
    specimen: Specimen, order: Order, person: Person, entry: Event, due_at: float, recheck: Recheck
) -> list[Report]:
    """Give a tube its new or changed order. `person` is the order's patient, at the tube's time."""
    known, was_due = specimen.order, specimen.due_at if panels.awaited(specimen) else None
    before = panels.standing(known) if known else []
    added = [panel for panel in panels.standing(order) if panel not in before]
    specimen.order, entry.reason = order, f"Ordered {_listed(added)}" if added else "Changed the order"
    if was_due is None or not known:
        specimen.due_at = due_at
    elif order.collected_at != known.collected_at or order.urgent != known.urgent:
        specimen.due_at = due_at if order.collected_at != known.collected_at else min(due_at, was_due)
    lifecycle.record(specimen, entry)
    if not specimen.runs:
        specimen.person = person
        return settle(specimen, entry.at)
    if not panels.is_cancelled(order):
        _reinstate(specimen)
    if not fits_order(specimen, order):
        lifecycle.hold_identity(specimen, OTHERS_ORDER)
    elif not specimen.identity:
        judged_as = specimen.person
        age = person.age_years if specimen.age_years is None else None
        # The tube's ward may be that of an earlier admission. An add-on's may be that of a later one.
        ward = None if known and specimen.ward else person.ward
        lifecycle.take_patient(specimen, structs.replace(person, age_years=age, ward=ward))
        if specimen.person != judged_as or known is None:
            judge_again(specimen, recheck.reassess, recheck.limits, _NEW_FINDINGS, entry.at)
    return settle(specimen, entry.at, _report_to_resend(specimen, entry, recheck))


def _reinstate(specimen: Specimen) -> None:
    """A run that came while the order was cancelled still waits for a person."""
    if specimen.reopened == _CANCELLED:
        specimen.reopened = None
    for run in specimen.runs:
        if release.ORDER_CANCELLED in run.assessment.flags:
            run.assessment.flags = [flag for flag in run.assessment.flags if flag != release.ORDER_CANCELLED]
            run.decision = strictest(run.assessment.flags)


def _report_to_resend(specimen: Specimen, entry: Event, recheck: Recheck) -> Report | None:
    """The report again, if it answers a panel whose number it did not carry, or if a value's mark has changed."""
    if (last := specimen.signed_report) is None:
        return None if work.is_cancelled(specimen) else reports.preliminary(specimen, entry.id, entry.at)
    if work.status_and_queue(specimen)[1] or (report := reports.resent(specimen, last, entry)) is None:
        return None
    if recheck.is_in_doubt:
        specimen.reopened = work.REOPENED
        entry.reason = f"{entry.reason}. Its analyzer was stopped after this run, so it is verified again"
        return None
    return report


def cancel(specimen: Specimen, cancelled: Sequence[Panel], entry: Event, sent_at: float) -> None:
    """A tube that has been run goes to a person, who alone can take a result back."""
    assert specimen.order is not None
    if not (cancelled := [panel for panel in cancelled if panel.cancelled_at is None]):
        return
    kept = [
        structs.replace(panel, cancelled_at=sent_at) if panel in cancelled else panel
        for panel in specimen.order.panels
    ]
    specimen.order = structs.replace(specimen.order, panels=kept)
    entry.reason = f"Cancelled {_listed(cancelled)}"
    lifecycle.record(specimen, entry)
    if specimen.runs and panels.is_cancelled(specimen.order) and specimen.status != "cancelled":
        specimen.reopened = specimen.reopened or _CANCELLED
    settle(specimen, entry.at)


def update_patient(
    specimen: Specimen, order: Order | None, person: Person, entry: Event, recheck: Recheck
) -> list[Report]:
    """Follow a transfer or a correction. A tube whose identity is in doubt keeps what came with its runs."""
    differs = (person.birth_date, person.sex) != (specimen.birth_date, specimen.sex) and not specimen.identity
    if order == specimen.order and not differs:
        return []
    specimen.order, report = order, None
    if not specimen.runs and order:
        specimen.ward = person.ward = order.ward
    # A finished tube's trail and revision are left alone, and so is a full one's.
    if not differs and (
        (specimen.runs and not specimen.queue) or len(specimen.events) >= lifecycle.MAX_EVENTS
    ):
        return []
    entry.reason = "Corrected the birth date or the sex" if differs else "Changed the name or the ward"
    if differs:
        specimen.person = person
        for run in specimen.runs:
            run.person = run.person and person
        judge_again(specimen, recheck.reassess, recheck.limits, _NEW_FINDINGS, entry.at)
        report = _report_to_resend(specimen, entry, recheck) if specimen.runs else None
    lifecycle.note(specimen, entry)
    return settle(specimen, entry.at, report)


def merge_patient(specimen: Specimen, survivor: Order, key: str, entry: Event) -> None:
    """The LIS has moved its own results, so nothing is sent. `survivor` has the patient's new ids."""
    ids = {"patient_id": survivor.patient_id, "patient_authority": survivor.patient_authority}
    entry.before = {"sample_id": specimen.sample_id} | {name: getattr(specimen, name) for name in ids}
    entry.after, entry.reason = entry.before | ids, "Merged the patient"
    if (order := specimen.order) and same_ids(order, specimen):
        name = survivor.patient_name or order.patient_name
        specimen.order = structs.replace(
            order, patient_id_form=survivor.patient_id_form, patient_name=name, **ids
        )
    for run in specimen.runs:
        if run.person and run.person.patient_id == specimen.patient_id:
            run.person = structs.replace(run.person, patient_key=key, **ids)
    specimen.person = structs.replace(specimen.person, patient_key=key, **ids)
    lifecycle.note(specimen, entry)
    # Retention still counts from the tube's own last step.
    settle(specimen, specimen.touched_at)


def add_tests(specimen: Specimen, entry: Event, due_at: float) -> list[Report]:
    lifecycle.check_reportable(specimen)
    if not specimen.reported:
        raise UnusableInput("only a tube for a blood count takes further tests")
    if panels.is_cancelled(specimen.order):
        raise UnusableInput("the LIS has cancelled this tube's order")
    if not (waiting := panels.awaited(specimen)):
        specimen.due_at = due_at
    elif {*waiting} >= {*entry.tests}:
        raise UnusableInput("this tube already waits for these tests")
    lifecycle.record(specimen, entry)
    return settle(specimen, entry.at)


def detach_order(specimen: Specimen, new_id: str, person: Person, now: float) -> Specimen:
    """Take an order off a tube that it was not meant for. It waits again, in the record that is returned."""
    assert specimen.order is not None
    own = Specimen(
        new_id, specimen.kind, specimen.sample_id, specimen.order.received_at, now, specimen.simulated,
        isolated=specimen.isolated, events=specimen.standing("order"), order=specimen.order,
        due_at=specimen.due_at, revision=specimen.revision,
    )  # fmt: skip
    own.person, specimen.order, specimen.due_at = person, None, None
    specimen.events = [event for event in specimen.events if event.kind != "order"]
    _reinstate(specimen)
    settle(own, now)
    return own


def adopt(specimen: Specimen, ordered: Specimen) -> None:
    """Take the trail of a tube that was ordered and never run. The assignment that follows takes its order."""
    specimen.due_at = ordered.due_at
    specimen.events += [structs.replace(event, revision=specimen.revision + 1) for event in ordered.events]


def move_panels(specimen: Specimen, moved: Sequence[Panel], sample_id: str, entry: Event) -> None:
    """The LIS has put some of the panels of a tube that was never run on another."""
    assert specimen.order is not None
    kept = [panel for panel in specimen.order.panels if panel not in moved]
    specimen.order = structs.replace(specimen.order, panels=kept)
    entry.reason = f"Moved {_listed(moved)} to sample {sample_id}"
    lifecycle.record(specimen, entry)
    settle(specimen, entry.at)


def _listed(chosen: Sequence[Panel]) -> str:
    return ", ".join(f"{panel.label} ({panel.number})" if panel.number else panel.label for panel in chosen)
