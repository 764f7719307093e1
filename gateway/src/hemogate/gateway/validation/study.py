"""One validation: the counts under both settings, the boundary cases, and the site's own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.files.reader import read_deliveries
from hemogate.gateway.settings import Settings
from hemogate.gateway.store import settings_history
from hemogate.gateway.store.database import open_reader
from hemogate.gateway.validation import boundaries, rule_cases
from hemogate.gateway.validation.boundaries import Boundary
from hemogate.gateway.validation.comparison import Comparison
from hemogate.gateway.validation.concerns import FAILED, OFF, Concern, concerns, not_in_force
from hemogate.gateway.validation.file_smears import read_smears
from hemogate.gateway.validation.reevaluation import Start
from hemogate.gateway.validation.rule_cases import NeverFires
from hemogate.gateway.validation.site_cases import SiteCase, run_site_cases
from hemogate.gateway.validation.sources import FilePage, Judged, file_pages
from hemogate.gateway.validation.stored import StoredCounts
from hemogate.gateway.validation.workers import Workers
from hemogate.pipelines.cbc.version import limits_version
from hemogate.pipelines.setting_lists import Difference, differences, listed


class Request(NamedTuple):
    """With a `file`, `data_dir` only supplies the smear model. With neither, only the cases are run."""

    current: Settings
    proposed: Settings
    file: Path | None = None
    data_dir: Path | None = None
    cases: Path | None = None
    reading: ReadOptions = ReadOptions()
    # The column of the file that says whether a count's smear was abnormal.
    smear_column: str | None = None


@dataclass
class Validation:
    versions: tuple[int, int]
    differences: list[Difference]
    start: Start
    comparison: Comparison = field(default_factory=Comparison)
    boundaries: list[Boundary] = field(default_factory=list)
    never_fire: list[NeverFires] = field(default_factory=list)
    site_cases: list[SiteCase] = field(default_factory=list)
    of_settings: list[Concern] = field(default_factory=list)
    unread: int = 0
    # Whether analyzers were stopped as they really were, or as these settings would have stopped them.
    has_real_stops: bool = False

    @property
    def failures(self) -> list[Concern]:
        made = [
            Concern(
                FAILED,
                f"{each.title}, {each.group}",
                case.point,
                f"Expected {case.expected}, and found {case.found}",
            )
            for each in self.boundaries
            for case in each.cases
            if case.failed
        ]
        own = [
            Concern(
                FAILED, f"Your case on line {case.line}", case.outcome.sample_id if case.outcome else "",
                f"Expected {case.expected}, and found {found_for(case)}",
            )
            for case in self.site_cases
            if not case.passed
        ]  # fmt: skip
        return own + list(dict.fromkeys(made))

    @property
    def concerns(self) -> list[Concern]:
        """About the settings themselves, the most serious first."""
        never = [
            Concern(OFF, each.what, "never fires", each.why) for each in self.never_fire if each.is_doubtful
        ]
        return sorted(self.of_settings + never, key=lambda each: each.severity)


def found_for(case: SiteCase) -> str:
    if (found := case.outcome) is None:
        return "that it was refused"
    codes = [flag.code for flag in found.flags if not flag.waived]
    return ", ".join([found.decision, *["critical"] * found.critical, *codes])


def validate(
    request: Request,
    on_progress: Callable[[int, int | None], None] = lambda done, total: None,
    on_problem: Callable[[str], None] = lambda reason: None,
) -> Validation:
    current, proposed = request.current, request.proposed
    with ExitStack() as stack:
        db, start, in_force = None, Start(), None
        if request.data_dir is not None:
            db = stack.enter_context(closing(open_reader(request.data_dir, proposed.for_upgrade())))
            start, in_force = Start.of(db), settings_history.in_force(db)
        stored = StoredCounts(db, current, proposed) if db and request.file is None else None
        asks = bool(stored and stored.is_shared_out)
        workers = stack.enter_context(Workers(current, proposed, start, ask_each_other=asks))
        versions = limits_version(current), limits_version(proposed)
        found = Validation(versions, differences(listed(current), listed(proposed)), start)
        if in_force and in_force[0] not in versions:
            found.of_settings += not_in_force(*in_force, proposed)
        smears = {}
        if request.file and request.smear_column:
            smears = read_smears(request.file, request.smear_column, request.reading, proposed)
        meanwhile = partial(_test_settings, request, found)
        judged: Iterator[Sequence[Judged]]
        if stored:
            found.has_real_stops = stored.has_real_stops
            workers.lower_priority()
            on_progress(0, None)
            judged = stored.judge(workers, on_progress, meanwhile)
        else:
            judged = workers.judge(_file_pages(request, on_progress), meanwhile)
        for was, now in judged:
            found.comparison.add(was, now)
            for problem in was.problems + [each for each in now.problems if each not in was.problems]:
                found.unread += 1
                on_problem(problem)
        found.comparison.add_smears(stored.smears(workers) if stored else workers.smears(0) | smears)
    return found


def _file_pages(request: Request, on_progress: Callable[[int, int | None], None]) -> Iterator[list[FilePage]]:
    if request.file is None:
        return
    done, profiles = 0, request.proposed.analyzers.profile_dir
    for page in file_pages(read_deliveries(request.file, request.reading, profiles)):
        yield [page, page]
        on_progress(done := done + len(page.deliveries), None)


def _test_settings(request: Request, found: Validation) -> None:
    proposed = request.proposed
    if request.cases is not None:
        options = request.reading if request.file is None else ReadOptions(dates=request.reading.dates)
        found.site_cases = run_site_cases(request.cases, options, proposed, found.start)
    of_rules, never_fire = rule_cases.of_rules(proposed.cbc.rules)
    found.boundaries = [
        *boundaries.of_critical_limits(proposed.cbc),
        *of_rules,
        *boundaries.of_ranges(proposed.cbc),
    ]
    boundaries.run_cases(proposed, found.boundaries)
    found.never_fire = [*rule_cases.limits_that_never_fire(proposed.cbc), *never_fire]
    found.of_settings += concerns(request.current, proposed)
