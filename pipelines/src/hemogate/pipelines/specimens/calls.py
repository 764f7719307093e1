"""The step of the lifecycle that amends the record of a call."""

from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens import lifecycle, reports, signing
from hemogate.pipelines.specimens.record import Event, Report, Specimen


def amendable(specimen: Specimen) -> list[Event]:
    """A call that was about another patient, or about a run that has left, cannot be amended."""
    return [call for call in specimen.standing("acknowledge") if call.called]


def amend(specimen: Specimen, entry: Event) -> list[Report]:
    """The call keeps its author, time and values, and the trail keeps what it said. A final report follows."""
    call = next((each for each in amendable(specimen) if each.id == entry.entry), None)
    if call is None:
        raise UnusableInput("this tube has no such call that can be amended")
    if entry.read_back is None:
        entry.read_back = call.read_back
    if (call.told, bool(call.read_back)) == (entry.told, bool(entry.read_back)):
        raise UnusableInput("this would change nothing in the call")
    entry.comment = (
        f"It had: told {call.told or 'an unnamed person'}{', who read it back' * bool(call.read_back)}"
    )
    lifecycle.record(specimen, entry)
    call.told, call.read_back = entry.told, entry.read_back
    last, report = specimen.signed_report, None
    if last and last.calls and specimen.status in ("final", "corrected"):
        report = reports.with_calls(specimen, last, entry, signing.calls_of(specimen))
        specimen.corrected = True
    return lifecycle.settle(specimen, entry.at, report)
