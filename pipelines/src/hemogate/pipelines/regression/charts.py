"""The figures of the jaundice and thyroid reports."""

from typing import TYPE_CHECKING

from hemogate.pipelines.numerics import Bools, Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _square() -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(4.6, 4.2), layout="constrained")


def agreement_chart(actual: Floats, predicted: Floats, quantity: str) -> "Figure":
    figure = _square()
    axes = figure.subplots()
    axes.plot(actual, predicted, ".", markersize=4, alpha=0.4, rasterized=True)
    axes.plot(*[[actual.min(), actual.max()]] * 2, color="grey", linewidth=1)
    axes.set(xlabel=f"measured {quantity}", ylabel=f"estimated {quantity}")
    return figure


def roc_chart(positive: Bools, scores: Floats) -> "Figure":
    from sklearn.metrics import roc_curve

    figure = _square()
    axes = figure.subplots()
    axes.plot(*roc_curve(positive, scores)[:2])
    axes.plot([0, 1], [0, 1], color="grey", linewidth=1)
    axes.set(xlabel="1 - specificity", ylabel="sensitivity")
    return figure
