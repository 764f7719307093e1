"""Telling a redelivery from a sender's return to an earlier value, as in 25, then 35, then 25."""

import sqlite3
from collections.abc import Sequence
from hashlib import sha256

from msgspec import ValidationError, json, structs

from hemogate.gateway.intake.entries import Entry
from hemogate.gateway.store import journal
from hemogate.pipelines.payloads import parse


def renew(db: sqlite3.Connection, entry: Entry, earlier_in_batch: Sequence[Entry]) -> bool:
    """Give a repeated message a new identity if its device has since sent another about the same moment.

    Redeliveries keep their order, so they end at the sender's last value too.
    A message with a `seq` is told apart by that.
    """
    item = entry.input
    if item is None or not item.message.latest_stands or item.message.seq is not None:
        return False
    about = entry.kind, entry.device, entry.ref, entry.at
    same_moment = (
        (each.id, each.payload)
        for each in reversed(earlier_in_batch)
        if (each.kind, each.device, each.ref, each.at) == about
    )
    if (latest := next(same_moment, None) or journal.latest_input(db, *about)) is None:
        return False
    id, payload = latest
    try:
        kind = type(item.message)
        if parse(json.decode(payload), kind) == parse(json.decode(entry.payload), kind):
            return False
    except ValidationError:
        return False
    entry.id = sha256(f"{entry.id}\0{id}".encode()).hexdigest()[:32]
    entry.input = structs.replace(item, id=entry.id)
    return True
