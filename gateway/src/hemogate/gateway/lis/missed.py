"""What a report must add when the LIS has missed earlier versions of it.

Each version holds the specimen's whole result. But what it says has changed, and why, refers to the version before.
"""

from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from hemogate.gateway.store.reports import Stored, ids_of
from hemogate.pipelines.specimens.record import Report
from hemogate.pipelines.specimens.signing import findings_and_comments


def with_missed_changes(report: Report, versions: Sequence[Stored]) -> tuple[Report, list[Report]]:
    """The report with its changes since the last version that the LIS took, and the verified versions in between.

    `versions` are all of the specimen's, oldest first.
    """
    earlier = [each for each in versions if each.report.version < report.version]
    missed = [each.report for each in takewhile(lambda each: each.delivered_at is None, reversed(earlier))]
    changed = [name for each in missed for name in (*each.changed, *each.amended)]
    report = replace(report, changed=[*report.changed, *changed])
    if not (missed and report.signed):
        return report, []
    taken = [each.report for each in earlier if each.delivered_at is not None]
    if taken and taken[-1].signed and _has_same_ids(taken[-1], report):
        known = {*findings_and_comments(report), *report.retracted}
        gone = [text for text in findings_and_comments(taken[-1]) if text not in known]
        report = replace(report, retracted=[*gone, *report.retracted])
    return report, [each for each in reversed(missed) if each.signed and _has_same_ids(each, report)]


def _has_same_ids(one: Report, other: Report) -> bool:
    """What was written under another patient's or sample's id must not appear under this one."""
    return ids_of(one) == ids_of(other)
