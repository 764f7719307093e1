"""The plots of the smear report."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.smear import rates
from hemogate.pipelines.smear.lasso import CutoffLasso
from hemogate.pipelines.smear.proposal import Trial, policy_scores

_COLUMNS = 3
_BLUE, _GREY, _DARK_GREY, _RED = "#1f5fa8", "#b9c0c9", "#4d5866", "#b3261e"


def steps(lasso: CutoffLasso) -> list[Figure]:
    """A panel for each variable that the model uses or that has a cutoff.

    Each row of panels is a figure of its own, so that a printed page can break between rows.
    """
    names, model = list(lasso.feature_names_in_), lasso.models_[lasso.chosen_]
    shown = dict.fromkeys([*(names.index(cutoff.variable) for cutoff in lasso.cutoffs_), *model.steps])
    columns = [j for j in shown if len(lasso.stability_[j][0])]
    rows = [Figure(figsize=(10, 2.2)) for _ in columns[::_COLUMNS]]
    for figure in rows:
        figure.subplots_adjust(0.07, 0.24, 0.93, 0.94, wspace=0.6)
    for place, j in enumerate(columns):
        _panel(rows[place // _COLUMNS].add_subplot(1, _COLUMNS, place % _COLUMNS + 1), lasso, j)
    return rows


def _panel(behind: Axes, lasso: CutoffLasso, column: int) -> None:
    name, model = lasso.feature_names_in_[column], lasso.models_[lasso.chosen_]
    tallest = max([1.0, *(np.ptp(step.levels) for step in model.steps.values())])
    cutoffs, stability = lasso.stability_[column]
    margin = np.ptp(cutoffs) / 20 or 1
    x = np.concatenate([[cutoffs[0] - margin], cutoffs, [cutoffs[-1] + margin]])
    axes = behind.twinx()
    behind.fill_between(x[1:], np.append(stability, stability[-1]), step="post", color=_GREY, linewidth=0)
    behind.set(ylim=(0, 1), yticks=[0, 1], yticklabels=["0%", "100%"])
    behind.set_ylabel("Stability", color=_DARK_GREY, labelpad=-20)
    behind.yaxis.tick_right()
    behind.yaxis.set_label_position("right")
    axes.set_ylabel("Odds ratio", color=_BLUE)
    axes.yaxis.tick_left()
    axes.yaxis.set_label_position("left")
    if step := model.steps.get(column):
        x = np.union1d(x, step.edges)
        axes.step(x, np.exp(step(x) - min(step.levels)), where="pre", color=_BLUE)
    ticks = [tick for tick in (1, 2, 5, 20, 100, 1000) if np.log(tick) <= tallest]
    axes.set(yscale="log", ylim=(0.9, np.exp(tallest) * 1.1))
    axes.set_yticks(ticks, labels=map(str, ticks))
    axes.yaxis.set_minor_locator(NullLocator())
    for cutoff in lasso.cutoffs_:
        if cutoff.variable == name:
            axes.axvline(cutoff.value, color=_RED, linestyle="--", linewidth=1)
            axes.axvspan(*cutoff.interval, color=_RED, alpha=0.12, linewidth=0)
    analyte = ANALYTES.get(name)
    behind.set_xlabel(
        f"{analyte.label}, {analyte.unit}" if analyte else name.replace("_", " "), parse_math=False
    )


def trade_off(trial: Trial) -> Figure:
    figure = Figure(figsize=(6.5, 4.2), layout="constrained")
    axes, cases = figure.subplots(), trial.cases
    reviewed, found = rates.trade_off(policy_scores(trial.model, cases, trial.judge.rules.learnable), cases)
    axes.plot(reviewed, found, color=_BLUE, label="The model at each threshold, with the rules that stay")
    marks = [("Current rules", cases.by_rules, "s", _RED), ("Proposed", trial.proposed, "o", _BLUE)]
    if trial.active_model:
        marks.append(("Active model", trial.current, "D", "black"))
    for label, policy, marker, color in marks:
        x, y, _ = rates.policy_rates(policy, cases).values()
        error = [[max(y.value - y.low, 0)], [max(y.high - y.value, 0)]]
        axes.errorbar(x.value, y.value, error, fmt=marker, color=color, capsize=3, label=label)
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="Samples reviewed", ylabel="Abnormal smears found")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right")
    return figure
