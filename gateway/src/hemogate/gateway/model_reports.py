"""A registered model's report, as it is shown and signed."""

import re
import sqlite3
from datetime import datetime, tzinfo
from importlib.metadata import version as installed
from typing import NamedTuple

from markupsafe import escape

from hemogate.gateway.store import registry
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.report import headed
from hemogate.pipelines.smear.examples import PAIRS
from hemogate.pipelines.state import State

# A stored report names a sample by its tube's key, which means nothing once the patient is erased.
_TUBE_CELL = re.compile(r"<td class=long>([0-9a-f]{24,})</td>")


def about_model(site: str, zone: tzinfo | None, model: str, fitted_at: float) -> dict[str, str]:
    fitted = f"{datetime.fromtimestamp(fitted_at, zone):%Y-%m-%d %H:%M}"
    return {"Site": site, "Model": model, "Fitted": fitted, "Program": f"hemogate {installed('hemogate')}"}


class Signable(NamedTuple):
    """A report's page, and the tubes whose sample ids it shows."""

    page: str
    tubes: list[str]


def signable_report(
    db: sqlite3.Connection, name: str, version: int, site: str, zone: tzinfo | None, *, with_ids: bool
) -> Signable | None:
    """With its site, version and date, and with sample ids for a reader who may see them."""
    if (page := registry.report_html(db, name, version)) is None:
        return None
    tubes = _TUBE_CELL.findall(page) if with_ids else []
    examples = State(SqliteStorage(db)).load(PAIRS, tubes)

    def sample(cell: re.Match[str]) -> str:
        if example := examples.get(cell[1]):
            return f"<td class=long>{escape(example.sample_id)}</td>"
        return f"<td>{'no longer kept' if with_ids else 'hidden'}</td>"

    fitted_at = next(each.created_at for each in registry.versions(db, name) if each.version == version)
    about = about_model(site, zone, f"{name}, version {version}", fitted_at)
    return Signable(headed(_TUBE_CELL.sub(sample, page), about), tubes)
