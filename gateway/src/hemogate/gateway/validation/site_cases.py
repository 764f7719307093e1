"""A site's own cases: any file of counts, with the outcome that the laboratory expects beside each."""

import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import json

from hemogate.gateway.files.cells import read_truth
from hemogate.gateway.files.names import squash
from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.files.prefetch import read_batches
from hemogate.gateway.files.reader import read_deliveries, read_table
from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.intake.reader import Reader
from hemogate.gateway.settings import Settings
from hemogate.gateway.validation.reevaluation import Outcome, Reevaluation, Start
from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.messages import UnusableInput

MAX_CASES = 20_000
_DECISIONS = ("release", "review", "hold")
_FIELDS = {
    squash(header): field
    for field, headers in {
        "decision": ("expected", "expected_decision"),
        "critical": ("expected_critical",),
        "flags": ("expected_flags",),
    }.items()
    for header in headers
}


@dataclass
class SiteCase:
    """What is left empty is not checked. A flag is named by its code, or by the start of it, as `rule.7`."""

    line: int | None
    decision: str | None
    critical: bool | None
    flags: list[str]
    outcome: Outcome | None = None

    @property
    def passed(self) -> bool:
        found = self.outcome
        raised = [f"{flag.code}." for flag in found.flags if not flag.waived] if found else []
        return (
            found is not None
            and self.decision in (None, found.decision)
            and self.critical in (None, found.critical)
            and all(any(code.startswith(f"{wanted}.") for code in raised) for wanted in self.flags)
        )

    @property
    def expected(self) -> str:
        critical = {None: None, True: "critical", False: "not critical"}[self.critical]
        return ", ".join(filter(None, [self.decision, critical, *self.flags]))


def run_site_cases(file: Path, options: ReadOptions, settings: Settings, start: Start) -> list[SiteCase]:
    """A row with no expectation is only history, such as an earlier count. One that cannot be read is an error."""
    deliveries, expectations = _read(file, options, settings)
    cases, items, remaining = {}, {}, iter(expectations)
    with closing(
        Reevaluation(settings, settings.site.timezone, start._replace(simulated=None))
    ) as reevaluation:
        for batch in read_batches(deliveries, Reader(reevaluation.kinds, settings.site.timezone)):
            for entry, line in batch:
                where = f"{file.name}: line {line}" if line else file.name
                if entry.input is None:
                    raise UnusableInput(f"{where}: {entry.reason}")
                if entry.id in items:
                    raise UnusableInput(
                        f"{where}: this row repeats an earlier one; give it another id or time"
                    )
                items[entry.id] = entry.input
                if entry.kind == Cbc.kind and (case := _case(next(remaining), line, where)):
                    cases[entry.id] = case
        for outcome in reevaluation.take(items.values()):
            if outcome.id in cases:
                cases[outcome.id].outcome = outcome
    if not cases:
        raise UnusableInput(f"{file.name}: no row has an `expected`, `expected_critical` or `expected_flags`")
    return list(cases.values())


def _read(
    file: Path, options: ReadOptions, settings: Settings
) -> tuple[list[Delivery], list[dict[str, Any]]]:
    """The file's messages, and each count's expectations."""

    def deliveries(options: ReadOptions) -> list[Delivery]:
        found = []
        for delivery in read_deliveries(file, options, settings.analyzers.profile_dir):
            if delivery.problem:
                raise UnusableInput(f"{file.name}: line {delivery.line}: {delivery.problem}")
            found.append(delivery)
            if len(found) > MAX_CASES:
                raise UnusableInput(f"{file.name}: there are more cases than the limit of {MAX_CASES:,}")
        return found

    quiet = replace(options, note=lambda text: None)
    sent = [_expectations(json.decode(each.payload)) for each in deliveries(quiet) if each.kind == Cbc.kind]
    if any(sent):
        return deliveries(options), sent
    table = read_table(file, quiet)
    headers = [header for header in table.columns if squash(header).startswith("expect")]
    rows = table[headers].astype(object).where(table[headers].notna(), None).to_dict("records")
    if headers and len(rows) != len(sent):
        raise UnusableInput(
            f"{file.name}: {len(sent):,} of its {len(rows):,} rows have a blood count's values; give each row some"
        )
    unread = replace(options, columns={**options.columns, **dict.fromkeys(headers, "")})
    return deliveries(unread), [_expectations(row) for row in rows] or sent


def _expectations(row: Mapping[Any, Any]) -> dict[str, Any]:
    named = {key: value for key, value in row.items() if squash(key).startswith("expect")}
    if unknown := [key for key in named if squash(key) not in _FIELDS]:
        raise UnusableInput(f"{unknown[0]!r} is none of `expected`, `expected_critical` and `expected_flags`")
    return {_FIELDS[squash(key)]: value for key, value in named.items() if value not in (None, "", [])}


def _case(given: dict[str, Any], line: int | None, where: str) -> SiteCase | None:
    if not given:
        return None
    decision, critical = str(given.get("decision", "")).strip().lower() or None, None
    if "critical" in given and (critical := read_truth(str(given["critical"]).removesuffix(".0"))) is None:
        raise UnusableInput(f"{where}: `expected_critical` is neither yes nor no")
    if decision == "critical" and critical is not False:
        decision, critical = None, True
    elif decision not in (None, *_DECISIONS):
        raise UnusableInput(f"{where}: `expected` is {decision!r}; give {', '.join(_DECISIONS)} or critical")
    flags = given.get("flags", "")
    codes = re.split(r"[\s;,]+", " ".join(map(str, flags)) if isinstance(flags, list) else str(flags))
    return SiteCase(line, decision, critical, list(filter(None, codes)))
