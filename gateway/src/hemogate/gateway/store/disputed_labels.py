"""How many of a model's examples a dispute covers."""

import sqlite3

from hemogate.gateway.store.calibrations import is_calibration
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.hct.pairs import latest_pairs
from hemogate.pipelines.jaundice.refit import PAIRS, JaundiceLearner
from hemogate.pipelines.learning.disputes import Dispute
from hemogate.pipelines.state import State
from hemogate.pipelines.thyroid.refit import PANELS


def count(db: sqlite3.Connection, model: str, dispute: Dispute) -> int:
    """Counted from the present examples, which may differ from those that the refit saw."""
    state = State(SqliteStorage(db))
    if is_calibration(model):
        return sum(dispute.covers(pair.arrival(model)) for pair in latest_pairs(state, model))
    rows = state.scan(PAIRS) if model == JaundiceLearner.name else state.scan(PANELS)
    return sum(dispute.covers(row.arrival) for _, row in rows)
