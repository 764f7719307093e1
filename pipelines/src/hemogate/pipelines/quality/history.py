"""Looking back through an analyzer's control runs."""

from collections.abc import Iterator

from hemogate.pipelines.quality.analyzer_record import DAY, Moment, row_key
from hemogate.pipelines.quality.materials import LOGS, RUNS, ControlRun, Material
from hemogate.pipelines.state import State

_MOST_RUNS = 500


def runs_of(material: Material, state: State) -> Iterator[ControlRun]:
    """The material's runs among the analyzer's latest, newest first, without those that were excluded."""
    count = log.count if (log := state.get(LOGS, material.analyzer)) else 0
    for number in range(count, max(count - _MOST_RUNS, 0), -1):
        run = state.get(RUNS, row_key(material.analyzer, number))
        if run and run.material == material.key and not run.excluded:
            yield run


def good_before(material: Material, moment: Moment, state: State) -> Moment:
    """The material's last accepted run before `moment`, or a day before `moment` if there is none."""
    earlier = (
        run.moment for run in runs_of(material, state) if run.status != "fail" and run.moment.at < moment.at
    )
    return next(earlier, Moment(min(moment.received_at, moment.at) - DAY, moment.at - DAY))
