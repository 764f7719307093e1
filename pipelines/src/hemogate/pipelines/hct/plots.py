"""The figures of a calibration's report."""

from matplotlib.figure import Figure

from hemogate.pipelines.numerics import Floats


def agreement(reference: Floats, predicted: Floats, name: str) -> list[Figure]:
    """Predicted against reference, and the Bland-Altman plot."""
    name = name.replace("$", r"\$")
    scatter, bland_altman = (Figure(figsize=(4.6, 4), layout="constrained") for _ in range(2))
    axes = scatter.subplots()
    axes.axline((reference[0], reference[0]), slope=1, color="grey", linewidth=1)
    axes.scatter(reference, predicted, s=12, alpha=0.6)
    axes.set(title="Predicted against reference", xlabel=f"Reference {name}", ylabel="Held-out prediction")

    difference = predicted - reference
    bias, reach = difference.mean(), 1.96 * difference.std(ddof=1)
    axes = bland_altman.subplots()
    axes.scatter((predicted + reference) / 2, difference, s=12, alpha=0.6)
    axes.axhline(bias, color="grey", label=f"Bias {bias:+.2g}")
    axes.axhline(
        bias - reach, color="grey", linestyle="--", label=f"{bias - reach:+.2g} to {bias + reach:+.2g}"
    )
    axes.axhline(bias + reach, color="grey", linestyle="--")
    axes.set(title="Bland-Altman", xlabel=f"Mean of both, {name}", ylabel="Prediction less reference")
    bland_altman.legend(loc="outside lower center", ncols=2, frameon=False)
    return [scatter, bland_altman]
