"""The drift detectors' metrics."""

from collections.abc import Iterator

from hemogate.pipelines.drift.charts import baseline_share, current_series
from hemogate.pipelines.drift.monitor import MONITORS, is_open
from hemogate.pipelines.drift.settings import DriftSettings
from hemogate.pipelines.measures import Measure, Meter, MetricValue
from hemogate.pipelines.state import State

_DETECTOR = ("device", "detector", "analyte")
ALARM = Measure("drift_alarm", "alarm", "1 while an analyzer's drift alarm is open.", ("device",))
SUSPECT = Measure("drift_suspect_results", "gauge", "Results made since the open alarm.", ("device",))
BASELINE = Measure("drift_baseline_ratio", "gauge", "How much of the baseline is gathered.", ("device",))
SHIFT = Measure("drift_shift_ratio", "gauge", "The patients' level against the baseline, less 1.", _DETECTOR)
LIMIT = Measure("drift_limit_ratio", "gauge", "The shift that asks for controls.", _DETECTOR)
EVIDENCE = Measure(
    "drift_evidence_ratio", "gauge", "Evidence against the analyzer. 1 or -1 stops it.", _DETECTOR
)
ERROR = Measure(
    "drift_model_error", "gauge", "The latest batch's model error, in standard errors.", ("device",)
)


class DriftMeter(Meter):
    measures = (ALARM, SUSPECT, BASELINE, SHIFT, LIMIT, EVIDENCE, ERROR)
    device_kind = "cbc"

    def __init__(self, settings: DriftSettings) -> None:
        self._settings = settings

    def read(self, state: State) -> Iterator[MetricValue]:
        for analyzer, monitor in state.scan(MONITORS):
            alarmed = is_open(monitor, analyzer, state)
            yield ALARM, (analyzer,), alarmed
            yield SUSPECT, (analyzer,), monitor.position - (monitor.alarm_at or 0) if alarmed else 0
            yield BASELINE, (analyzer,), baseline_share(monitor, self._settings)
            if detectors := monitor.detectors:
                yield ERROR, (analyzer,), detectors.errors[-1][0] if detectors.errors else None
            for series in current_series(state, analyzer, monitor, self._settings):
                labels, (now,) = (analyzer, series.detector, series.analyte), series.points
                yield EVIDENCE if series.stops else SHIFT, labels, now.value / 100
                if not series.stops:
                    yield LIMIT, labels, now.limit / 100
