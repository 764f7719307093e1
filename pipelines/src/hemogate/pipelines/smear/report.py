"""The report from which a supervisor decides on a smear model. It describes exactly the model that was tested."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.numerics import Bools
from hemogate.pipelines.report import Part, render_report
from hemogate.pipelines.smear import bands, figures, rates
from hemogate.pipelines.smear.labels import REQUIRED
from hemogate.pipelines.smear.lasso import Cutoff, CutoffLasso
from hemogate.pipelines.smear.proposal import Trial

_SHOWN = ("wbc", "hgb", "mcv", "rdw", "plt")
_SCORES = {
    "review_rate": "Reviewed",
    "sensitivity": "Abnormal smears found",
    "false_negative_rate": "Missed, of all samples",
}
_METHODS = {
    "cutoffs": "Steps in each value (cutoffs)",
    "boosted": "Boosted trees",
    "boosted_selected": "Boosted trees on fewer values",
    "rules": "Rules alone",
    "trivial": "The same chance for all",
}
_NAMES = {"age_years": "age", "sex": "sex"}


def smear_report(
    trial: Trial,
    lasso: CutoffLasso | None,
    method: str,
    *,
    candidates: Mapping[str, Mapping[str, Any]] | None = None,
    named: bool = True,
) -> str:
    """`method` says what the model learned from, and what it was tried on."""
    parts = [_verdict(trial), _summary(trial, method), *_what_is_reviewed(trial), _truth_table(trial)]
    parts += [_lone_rules(trial), _missed(trial, named)]
    parts.append(Part("Review rate against sensitivity", figures=[figures.trade_off(trial)]))
    if lasso is not None:
        parts += _how_the_chance_rises(lasso)
    if candidates:
        rows = [
            {"Method": _METHODS[name], "AUC": f"{scores['auc']:.3f}"}
            | {title: f"{scores[key]:.1%}" for key, title in _SCORES.items() if key in scores}
            for name, scores in candidates.items()
        ]
        parts.append(Part("Methods compared", rows=rows))
    source = " (simulated data)" if any(case.simulated for case in trial.cases.rows) else ""
    return render_report(f"Smear review: proposed criteria{source}", parts, signature=True)


def _label(name: str) -> str:
    return ANALYTES[name].label if name in ANALYTES else _NAMES.get(name, name.replace("_", " "))


def _number(value: float) -> str:
    return f"{value:.10g}"


def _flag_in_words(code: str) -> str:
    """`rule.7.plt.low` is "Rule 7: PLT low"."""
    source, *words = code.removesuffix(REQUIRED).split(".")
    if source == "rule":
        source = f"rule {words.pop(0)}"
    text = f"{source.capitalize()}: {' '.join(map(_label, words))}".removesuffix(": ")
    return f"{text}, near critical or worsening" if code.endswith(REQUIRED) else text


def _verdict(trial: Trial) -> Part:
    scores = trial.scores
    change = (
        f"It would review {scores['review_rate']:.1%} of samples, against {scores['current_review_rate']:.1%} now, "
        f"and find {scores['sensitivity']:.1%} of abnormal smears, against {scores['current_sensitivity']:.1%} now."
    )
    if trial.verdict.better:
        return Part("The held-out samples support this proposal", [change], level="good")
    return Part("Not recommended", [trial.verdict.reason, change], level="warning")


def _summary(trial: Trial, method: str) -> Part:
    cases = trial.cases
    policies = {"Rules alone": cases.by_rules, "Active model": trial.current, "Proposed": trial.proposed}
    rows = [
        {"Policy": name}
        | {
            _SCORES[rate]: f"{each.value:.1%} ({each.low:.1%} to {each.high:.1%})"
            for rate, each in rates.policy_rates(reviewed, cases).items()
        }
        for name, reviewed in policies.items()
        if trial.active_model or name != "Active model"
    ]
    paragraph = (
        f"{method} Of those, {cases.abnormal.sum():,} were abnormal, and the model's AUC is {trial.auc.value:.3f} "
        f"({trial.auc.low:.3f} to {trial.auc.high:.3f}). Brackets give 95% limits. Rates are weighted by the number "
        "of samples that each smear stands for, and leave out the audit's own smears."
    )
    return Part("The trial", [paragraph], rows)


def _in_words(found: Sequence[bands.Band], *, reviewed: bool) -> str:
    """The reviewed or the released bands as text.

    An open-ended reviewed band is written like a limit, from the nearest released value: "below 50".
    """
    texts = []
    for place, (low, high, own) in enumerate(found):
        if own != reviewed:
            continue
        if low is not None and high is not None:
            texts.append(_number(low) if low == high else f"{_number(low)} to {_number(high)}")
        elif high is not None:
            texts.append(f"below {_number(found[1].low or 0)}" if reviewed else f"up to {_number(high)}")
        elif low is not None:
            texts.append(
                f"above {_number(found[place - 1].high or 0)}" if reviewed else f"from {_number(low)}"
            )
        else:
            texts.append("any value")
    return "; ".join(texts) or "no value"


def _what_is_reviewed(trial: Trial) -> Iterable[Part]:
    meta, typical = trial.artifact.meta, bands.typical_count(trial)
    rows = [
        {
            "Value": f"{_label(name)}, {ANALYTES[name].unit}",
            "Typical": f"{typical[name]:.4g}" if name in typical else "",
            "Reviewed now": _in_words(found.current, reviewed=True),
            "Would be reviewed": _in_words(found.proposed, reviewed=True),
            "Would be released": _in_words(found.proposed, reviewed=False),
        }
        for name, found in bands.bands_of(trial, typical)
        if any(band.reviewed for band in (*found.current, *found.proposed))
    ]
    lacking = " or ".join(map(_label, meta["needs"]))
    paragraphs = [
        f"A count is reviewed when its chance of an abnormal smear reaches {meta['threshold']:.1%}. That point was set "
        f"on the training samples, to miss at most {meta['ceiling']:.1%} of all samples. Critical values, values near "
        "them or clearly worsening, alarms, delta checks and held results go to a person as before. So do the rules' "
        f"reviews for a patient under {meta['youngest_years']:g} years"
        + (f", and for a count that lacks {lacking}." if lacking else ".")
    ]
    if rows:
        age, sex, *_ = bands.patient_of(typical)
        who = {"F": "woman", "M": "man"}.get(sex or "", "patient")
        paragraphs.append(
            f"The table changes one value at a time, in the first count of a {who} aged {age:.0f} whose other values "
            "are typical. Changes in several values add up, so a real count can be reviewed sooner or later than this. "
            "No other analyte that these samples had causes a review by itself."
        )
    yield Part("Which counts would be reviewed", paragraphs, rows)


def _counts(trial: Trial, chosen: Bools) -> dict[str, Any]:
    cases = trial.cases
    return {
        "Abnormal": int(np.sum(chosen & cases.abnormal)),
        "Normal": int(np.sum(chosen & ~cases.abnormal)),
        "Share of all samples": f"{np.average(chosen, weights=cases.weights):.1%}",
    }


def _truth_table(trial: Trial) -> Part:
    words = {True: "reviewed", False: "released"}
    rows = [
        {"Now": words[now], "Proposed": words[then]}
        | _counts(trial, (trial.current == now) & (trial.proposed == then))
        for now in words
        for then in words
    ]
    return Part("Truth table: now against proposed", rows=rows)


def _lone_rules(trial: Trial) -> Part:
    alone = np.array([case.codes[0] if len(case.codes) == 1 else "" for case in trial.cases.rows])
    replaces, rows = trial.model.replaces, []
    for code in sorted({*alone.tolist(), *replaces} - {""}, key=lambda code: (-np.sum(alone == code), code)):
        released, waived = (alone == code) & ~trial.proposed, "never"
        if code in replaces:
            _, lowest, highest = replaces[code]
            waived = f"{_number(lowest)} to {_number(highest)}"
            if code.endswith((".low", ".high")):
                waived = (
                    f"down to {_number(lowest)}" if code.endswith(".low") else f"up to {_number(highest)}"
                )
        rows.append(
            {"Flag": _flag_in_words(code)}
            | _counts(trial, alone == code)
            | {"May be waived": waived, "Would be released": int(released.sum())}
            | {"Abnormal among those": int(np.sum(released & trial.cases.abnormal))}
        )
    return Part(
        "Rules that alone cause a review", ["Held-out samples that had this flag and no other."], rows
    )


def _missed(trial: Trial, named: bool) -> Part:
    cases = trial.cases
    missed = np.flatnonzero(cases.abnormal & ~trial.proposed)
    # Those that the change would newly miss come first.
    missed = missed[np.argsort(~trial.current[missed], kind="stable")]
    chances = trial.model.probabilities([cases.samples[index] for index in missed])
    rows, weighted = [], np.ptp(cases.weights) > 0
    for index, chance in zip(missed.tolist(), chances, strict=True):
        case = cases.rows[index]
        waived = [trial.model.replaces[code][0] for code in case.codes]
        shown = [name for name in dict.fromkeys([*_SHOWN, *waived]) if name in case.variables]
        row = {
            "Sample": case.name if named else None,
            "Row of the file": None if named else case.row,
            "Month": case.at and f"{datetime.fromtimestamp(case.at, UTC):%b %Y}",
            "Now": "reviewed" if trial.current[index] else "released",
            "Count": [f"{_label(name)}\N{NO-BREAK SPACE}{_number(case.variables[name])}" for name in shown],
            "Waived": list(map(_flag_in_words, case.codes)),
            "Chance": chance and f"{chance:.1%}",
            "Findings": [finding.replace("_", " ") for finding in case.findings],
            "Stands for": weighted and f"{case.weight:.3g}",
        }
        rows.append({title: cell for title, cell in row.items() if cell})
    text = (
        f"The proposal would release {len(rows)} of the abnormal held-out samples. "
        f"The current policy reviews {trial.current[missed].sum()} of those, which come first."
    )
    return Part("Every missed case", [text], rows)


def _how_the_chance_rises(lasso: CutoffLasso) -> Iterable[Part]:
    in_steps = lasso.chosen_ == "cutoffs"
    if lasso.cutoffs_:
        text = "These are not review limits: past one, a count is reviewed only if its whole chance is high enough. "
        text += (
            "Each multiplies the odds."
            if in_steps
            else "The chance rises gradually, and most at these values."
        )
    else:
        text = "No cutoff is both stable and well supported."
    yield Part("Where the chance rises", [text], [_cutoff_row(each, in_steps) for each in lasso.cutoffs_])
    legend = (
        "Blue: how many times a value multiplies the odds of an abnormal smear. Grey: stability, the share of "
        "half-samples that chose a cutoff there or nearby. Dashed: the cutoffs, shaded over their intervals."
    )
    yield Part("Steps and stability", [legend], figures=figures.steps(lasso))


def _cutoff_row(cutoff: Cutoff, with_odds: bool) -> dict[str, Any]:
    """A gradual model has no odds ratio of its own for a cutoff."""
    unit = ANALYTES[cutoff.variable].unit if cutoff.variable in ANALYTES else ""
    odds = "{:.1f} ({:.1f} to {:.1f})".format(cutoff.odds_ratio, *cutoff.odds_ratio_interval)
    return {
        "Value": _label(cutoff.variable),
        "Higher chance": f"{cutoff.direction} {cutoff.value:g} {unit}",
        "95% interval": "{:.4g} to {:.4g}".format(*cutoff.interval),
        "Stability": f"{cutoff.stability:.0%}",
        **({"Odds ratio": odds} if with_odds else {}),
        "Samples near it": cutoff.samples_near,
        "Samples beyond it": cutoff.samples_beyond,
    }
