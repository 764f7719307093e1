"""The terms that tubes are searched by, such as `ward:ICU`.

A tube's row holds its terms' ids in one short text, so a count costs one entry in one index, whatever its flags.
"""

import sqlite3
from collections.abc import Sequence
from typing import Literal

from hemogate.gateway.store.rows import LISTED, as_list
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.specimens.record import Specimen

Facet = Literal["status", "analyzer", "ward", "flag"]


def ward_of(tube: Specimen) -> str | None:
    return tube.ward or (tube.order.ward if tube.order else None)


def flags_of(tube: Specimen) -> list[Flag]:
    flags = [*tube.identity, *tube.entered_criticals, *tube.smear_criticals]
    for run in tube.runs:
        flags += run.assessment.flags
    return flags


def _terms(tube: Specimen) -> list[str]:
    if tube.status == "waiting" or (tube.isolated and tube.simulated):
        return []
    terms = [f"status:{tube.status}"]
    for run in tube.runs:
        terms.append(f"analyzer:{run.device}")
    if ward := ward_of(tube):
        terms.append(f"ward:{ward}")
    for flag in flags_of(tube):
        terms += f"flag:{flag.code}", f"flag:{flag.code.partition('.')[0]}"
    return terms


def columns(db: sqlite3.Connection, tubes: Sequence[Specimen]) -> list[str | None]:
    """Each tube's `terms`, with one query for them all. It runs in the caller's transaction."""
    of_tubes = [tuple(_terms(tube)) for tube in tubes]
    distinct = set(of_tubes)
    if not (wanted := {term for terms in distinct for term in terms}):
        return [None] * len(tubes)
    ids = dict(db.execute(f"SELECT term, id FROM terms WHERE term IN {LISTED}", (as_list(wanted),)))
    # In the tubes' order, so that the ids do not depend on how they were batched.
    for term in (term for terms in of_tubes for term in terms) if len(ids) < len(wanted) else ():
        if term not in ids:
            ids[term] = db.execute("INSERT INTO terms (term) VALUES (?)", (term,)).lastrowid
    written = {terms: " " + "".join(f"{ids[term]:x} " for term in dict.fromkeys(terms)) for terms in distinct}
    return [written[terms] if terms else None for terms in of_tubes]


def known(db: sqlite3.Connection, facet: Facet) -> dict[str, str]:
    """The names that have occurred, each with the text that its tubes' `terms` contain."""
    query = "SELECT term, id FROM terms WHERE term > ?1 || ':' AND term < ?1 || ';'"
    return {term.partition(":")[2]: f" {id:x} " for term, id in db.execute(query, (facet,))}
