"""Finding a patient in text that has no key: unreadable messages, raw transmissions and model reports."""

import html
import json
import re
import sqlite3
from collections.abc import Collection, Iterator
from unicodedata import normalize

# A shorter id could be any number in a text, so it only counts in the field for a patient's id.
_DISTINCT_LENGTH = 6


def is_distinct(id: str) -> bool:
    return len(id) >= _DISTINCT_LENGTH


def in_inputs(
    db: sqlite3.Connection, patient: str, ids: Collection[str], authority: str | None
) -> tuple[set[int], set[int]]:
    """The rejected inputs that name the patient or one of their other ids, and the raw transmissions that do.

    With `authority`, others have the same id, so it counts only where HL7 gives it with that.
    """
    rejected: set[int] = set()
    transmissions: set[int] = set()
    wanted = list(filter(is_distinct, ids))
    hint = re.compile(_spellings([*wanted, patient]))
    if authority is None:
        mention = mention_of(patient, [*wanted, patient])
    else:
        others = [mention_of(None, wanted).pattern] if wanted else []
        mention = re.compile(b"|".join([_as_issued(patient, authority), *others]))
    for seq, outcome, payload, raw in db.execute(
        "SELECT seq, outcome, payload, raw FROM inputs WHERE raw IS NOT NULL OR outcome = 'rejected'"
    ):
        # The pattern is slow, and few rows hold any of the ids at all.
        if not (hint.search(payload) or hint.search(raw or b"")):
            continue
        if outcome == "rejected" and mention.search(payload):
            rejected.add(seq)
        elif raw is not None and mention.search(raw):
            transmissions.add(seq)
    return rejected, transmissions


def mention_of(patient: str | None, ids: list[str]) -> re.Pattern[bytes]:
    """Finds a patient in JSON, an HL7 PID or MRG segment or an ASTM P record, and a distinct id anywhere."""
    patterns = []
    if patient:
        id = _spellings([patient])
        patterns += [
            rb'"patient_id"\s*:\s*"?\s*%b\s*(?:[",}]|$)' % id,
            # The record's first field is its own number, and ids come in the three after it.
            rb"(?:^|[\r\n\x02])\d?P(?:ID)?(?:\|[^|\r\n]*){1,3}\|(?:[^|\r\n]*[~^!])? *%b *(?:[|~^!\r\n]|$)"
            % id,
            rb"[\r\n]MRG(?:\|[^|\r\n]*){0,3}\|(?:[^|\r\n]*~)? *%b *(?:[|~^\r\n]|$)" % id,
        ]
    if distinct := list(filter(is_distinct, ids)):
        patterns.append(rb"(?<![\w.-])%b(?![\w.-])" % _spellings(distinct))
    return re.compile(b"|".join(patterns))


def _as_issued(patient: str, authority: str) -> bytes:
    """`id^check digit^scheme^authority`. What follows a slash in ours is the id's type."""
    issuer = _spellings([authority, authority.rpartition("/")[0] or authority])
    issued = rb"(?:\^[^|~^\r\n]*){2}\^&?%b[|~^&\r\n]" % issuer if authority else rb"(?:\^{4}|\^*[|~\r\n])"
    return rb"[\r\n](?:PID\|[^|\r\n]*\|[^|\r\n]*|MRG)\|(?:[^|\r\n]*~)? *%b *%b" % (
        _spellings([patient]),
        issued,
    )


def _spellings(ids: list[str]) -> bytes:
    forms = {
        form
        for id in {*ids, *(normalize("NFD", id) for id in ids)}
        for form in (id.encode(), id.encode("latin-1", "backslashreplace"), json.dumps(id)[1:-1].encode())
    }
    return b"(?:%b)" % b"|".join(map(re.escape, forms))


def in_model_reports(db: sqlite3.Connection, ids: list[str]) -> Iterator[int]:
    """Model reports with one of the ids as a table's cell, or anywhere if it is distinct."""
    texts = [id if is_distinct(id) else f">{id}<" for id in ids]
    for rowid, report in db.execute("SELECT rowid, report_html FROM models WHERE report_html IS NOT NULL"):
        page = html.unescape(report)
        if any(text in page for text in texts):
            yield rowid
