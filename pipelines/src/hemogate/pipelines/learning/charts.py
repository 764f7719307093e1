"""The figures that the reports of several models share."""

from typing import TYPE_CHECKING

from hemogate.pipelines.numerics import Bools, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _square(title: str, across: str, up: str) -> tuple["Figure", "Axes"]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.6, 4.2), layout="constrained")
    axes = figure.subplots()
    # A dollar sign in a column's name must not start matplotlib's math mode.
    axes.set_title(title, parse_math=False)
    axes.set_xlabel(across, parse_math=False)
    axes.set_ylabel(up, parse_math=False)
    return figure, axes


def agreement_charts(reference: Floats, predicted: Floats, quantity: str) -> list["Figure"]:
    """Predicted against reference, and the Bland-Altman plot."""
    scatter, axes = _square("Predicted against reference", f"Reference {quantity}", "Held-out prediction")
    axes.axline((reference[0], reference[0]), slope=1, color="grey", linewidth=1)
    axes.plot(reference, predicted, ".", alpha=0.5, rasterized=True)

    bland_altman, axes = _square("Bland-Altman", f"Mean of both, {quantity}", "Prediction less reference")
    difference = predicted - reference
    bias, reach = difference.mean(), 1.96 * difference.std(ddof=1)
    axes.plot((predicted + reference) / 2, difference, ".", alpha=0.5, rasterized=True)
    axes.axhline(bias, color="grey", label=f"Bias {bias:+.2g}")
    limits = f"{bias - reach:+.2g} to {bias + reach:+.2g}"
    axes.axhline(bias - reach, color="grey", linestyle="--", label=limits)
    axes.axhline(bias + reach, color="grey", linestyle="--")
    bland_altman.legend(loc="outside lower center", ncols=2, frameon=False)
    return [scatter, bland_altman]


def roc_chart(positive: Bools, scores: Floats) -> "Figure":
    from sklearn.metrics import roc_curve

    figure, axes = _square("ROC curve", "1 - specificity", "Sensitivity")
    axes.plot(*roc_curve(positive, scores)[:2])
    axes.plot([0, 1], [0, 1], color="grey", linewidth=1)
    return figure
