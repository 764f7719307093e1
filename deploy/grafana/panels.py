"""The few kinds of panel that the dashboards use, on Grafana's Foundation SDK."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    timeseries,
)
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models

Panel = stat.Panel | timeseries.Panel | bargauge.Panel | statetimeline.Panel
P = TypeVar("P", stat.Panel, timeseries.Panel, bargauge.Panel, statetimeline.Panel)
# PromQL, by the legend of its series.
Queries = Mapping[str, str]
# A colour, and the value from which it applies.
Steps = Sequence[tuple[str, float | None]]

NEUTRAL: Steps = [("blue", None)]
_SOURCE = models.DataSourceRef("prometheus", "${datasource}")


def above(warning: float, critical: float | None = None) -> Steps:
    if critical is None:
        return [("green", None), ("red", warning)]
    return [("green", None), ("orange", warning), ("red", critical)]


def below(warning: float, critical: float) -> Steps:
    return [("red", None), ("orange", critical), ("green", warning)]


def _panel(panel: P, title: str, text: str, queries: Queries, unit: str, steps: Steps, *, now: bool) -> P:
    thresholds = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE)
    thresholds.steps([models.Threshold(value, colour) for colour, value in steps])
    panel.title(title).description(text).datasource(_SOURCE).unit(unit).thresholds(thresholds)
    for number, (legend, expression) in enumerate(queries.items()):
        query = prometheus.Dataquery().expr(expression).legend_format(legend).ref_id(chr(ord("A") + number))
        # A panel of the present asks for an instant, or it would show a finished treatment's last value.
        panel.with_target(query.instant() if now else query.range())
    return panel


def _latest() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["last"])


def _words(words: Sequence[str]) -> list[models.ValueMapping]:
    return [
        models.ValueMap({str(value): models.ValueMappingResult(word) for value, word in enumerate(words)})
    ]


def tile(
    title: str, text: str, queries: Queries, unit: str, steps: Steps = NEUTRAL,
    *, width: int = 4, words: Sequence[str] = (),
) -> stat.Panel:  # fmt: skip
    """The present value of each series. `words` stand for 0, 1 and so on."""
    panel = _panel(stat.Panel(), title, text, queries, unit, steps, now=True).span(width).height(4)
    panel.reduce_options(_latest()).graph_mode(options.BigValueGraphMode.NONE).mappings(
        _words(words) if words else []
    )
    if any("{{" in legend for legend in queries):
        panel.text_mode(options.BigValueTextMode.VALUE_AND_NAME)
    return panel.color_mode(options.BigValueColorMode.VALUE)


def chart(
    title: str, text: str, queries: Queries, unit: str, steps: Steps = NEUTRAL, *, width: int = 12
) -> timeseries.Panel:
    panel = _panel(timeseries.Panel(), title, text, queries, unit, steps, now=False).span(width).height(8)
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    panel.legend(legend.placement(options.LegendPlacement.BOTTOM)).line_width(2)
    panel.tooltip(
        common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING)
    )
    panel.color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
    style = common.GraphThresholdsStyleConfig().mode(options.GraphThresholdsStyleMode.DASHED)
    return panel.show_points(options.VisibilityMode.NEVER).thresholds_style(style)


def bars(
    title: str, text: str, queries: Queries, unit: str, steps: Steps = NEUTRAL, *, width: int = 12
) -> bargauge.Panel:
    panel = _panel(bargauge.Panel(), title, text, queries, unit, steps, now=True).span(width).height(8)
    panel.reduce_options(_latest()).orientation(options.VizOrientation.HORIZONTAL).min(0)
    return panel.display_mode(options.BarGaugeDisplayMode.BASIC)


def timeline(
    title: str, text: str, queries: Queries, words: Sequence[str], *, width: int = 12
) -> statetimeline.Panel:
    """A band per series: green at 0, and red from 1."""
    panel = (
        _panel(statetimeline.Panel(), title, text, queries, "none", above(1), now=False).span(width).height(8)
    )
    panel.color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.THRESHOLDS))
    return (
        panel.mappings(_words(words)).merge_values(True).legend(common.VizLegendOptions().show_legend(False))
    )


def _variable(name: str, label: str, series: str) -> dashboard.QueryVariable:
    variable = (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(_SOURCE)
        .query(f"label_values({series}, {name})")
    )
    return variable.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(
        models.VariableSort.ALPHABETICAL_ASC
    )


def board(
    name: str, title: str, span: str, devices: tuple[str, str], rows: Mapping[str, Sequence[Panel]]
) -> models.Dashboard:
    """`devices` is the caption of the variable `device`, and the series whose devices it offers."""
    device = _variable("device", *devices).multi(True).include_all(True).all_value(".*")
    built = dashboard.Dashboard(title).uid(f"hemogate-{name}").tags(["hemogate"])
    built.refresh("15s").time(f"now-{span}", "now").timezone("browser").tooltip(
        models.DashboardCursorSync.CROSSHAIR
    )
    built.link(
        dashboard.DashboardLink("hemogate").type(models.DashboardLinkType.DASHBOARDS).tags(["hemogate"])
    )
    built.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    built.with_variable(_variable("instance", "Gateway", "hemogate_build_info"))
    built.with_variable(device.current(models.VariableOption(True, "All", "$__all")))
    for heading, panels in rows.items():
        built.with_row(dashboard.Row(heading))
        for panel in panels:
            built.with_panel(panel)
    finished = built.build()
    for number, placed in enumerate(finished.panels or (), 1):
        placed.id_val = number
    return finished
