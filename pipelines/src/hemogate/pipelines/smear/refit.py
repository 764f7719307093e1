"""The periodic refit: weight the labelled samples, learn cutoffs, and try them on the latest patients."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import inf

from hemogate.pipelines.cbc.judge import Judge
from hemogate.pipelines.cbc.settings import CbcSettings
from hemogate.pipelines.interface import Artifact, Candidate, Learner, NotEnoughData
from hemogate.pipelines.smear.cases import Case, Cases
from hemogate.pipelines.smear.examples import PAIRS, Example
from hemogate.pipelines.smear.labels import MODEL_NAME
from hemogate.pipelines.smear.model import SmearModel, load_model
from hemogate.pipelines.smear.settings import SmearSettings
from hemogate.pipelines.smear.stream import TALLIES, Tally
from hemogate.pipelines.specimens.identity import DAY
from hemogate.pipelines.state import State

# A day is a census if this share of its released samples got a smear. It then needs no audit.
_CENSUS_SHARE = 0.9


def _day(example: Example) -> int:
    return int(example.at // DAY)


def _has_tally(example: Example, tallies: Mapping[int, Tally]) -> bool:
    """Whether its day counted any sample of its kind, flagged or released. If not, it can be given no weight.

    Some examples were never counted themselves, such as the clean rerun of a doubtful count.
    """
    tally = tallies.get(_day(example), Tally())
    return bool(tally.flagged if example.flagged else tally.released)


def weighted(examples: Sequence[Example], tallies: Mapping[int, Tally]) -> list[tuple[Example, float]]:
    """The examples that are a fair sample of the site's work, each with the number of samples it stands for.

    Flagged and released samples are scaled apart to their totals, since not every smear gets recorded. A released
    sample counts only if the audit drew it or its day was a census: one that somebody chose is no fair sample.
    """
    examples = [example for example in examples if _has_tally(example, tallies)]
    released = Counter(_day(example) for example in examples if not example.flagged)
    census = {day for day, count in released.items() if count >= _CENSUS_SHARE * tallies[day].released}
    audited = [_day(example) for example in examples if example.audit_rate and _day(example) not in census]
    first, last = min(audited, default=0), max(audited, default=-1)
    strata: dict[tuple[bool, bool], list[tuple[Example, float]]] = {}
    for example in examples:
        whole_day = _day(example) in census
        if whole_day or (first <= _day(example) <= last and (example.flagged or example.audit_rate)):
            weight = 1 if whole_day or example.flagged else 1 / example.audit_rate
            strata.setdefault((whole_day, example.flagged), []).append((example, weight))
    pairs = []
    for (whole_day, flagged), members in strata.items():
        days = census if whole_day else {day for day in tallies if first <= day <= last} - census
        total = sum(tallies[day].flagged if flagged else tallies[day].released for day in days)
        scale = total / sum(weight for _, weight in members)
        pairs += [(example, weight * scale) for example, weight in members]
    return sorted(pairs, key=lambda pair: pair[0].at)


class SmearLearner(Learner):
    name = MODEL_NAME
    needs_approval = True

    def __init__(self, settings: SmearSettings, limits: CbcSettings) -> None:
        self._settings, self._limits = settings, limits
        self.refit_after = settings.refit_after

    def load(self, artifact: Artifact) -> SmearModel:
        return load_model(artifact)

    def examples(self, state: State, name: str) -> Cases:
        settings = self._settings
        by_tube = dict(state.scan(PAIRS))
        examples, tubes = list(by_tube.values()), {each.result_id: tube for tube, each in by_tube.items()}
        tallies = {int(day): tally for day, tally in state.scan(TALLIES)}
        pairs = weighted(examples, tallies)[-settings.memory :]
        audited = sum(not example.flagged for example, _ in pairs)
        # Before the first audited label no example is usable, but the message should still count them.
        abnormal = sum(each.abnormal for each in ([each for each, _ in pairs] or examples))
        wanted = []
        if abnormal < settings.min_abnormal:
            wanted.append(f"{settings.min_abnormal - abnormal} more abnormal smears (it has {abnormal})")
        if audited < settings.min_audited:
            advice = "" if settings.audit_rate else "; set smear.audit_rate"
            wanted.append(
                f"{settings.min_audited - audited} more smears of audited samples (it has {audited}{advice})"
            )
        if wanted:
            raise NotEnoughData(f"a proposal needs {' and '.join(wanted)}")
        return Cases(
            [
                Case(
                    tubes[each.result_id],
                    each.patient_id,
                    each.at,
                    each.variables,
                    each.codes,
                    each.abnormal,
                    weight,
                    each.findings,
                    each.simulated,
                )
                for each, weight in pairs
            ]
        )

    def refit(self, name: str, examples: Cases, active: Artifact | None, seed: int) -> Candidate:
        from hemogate.pipelines.smear import proposal, rates
        from hemogate.pipelines.smear.report import smear_report

        train, test = examples.split_by_time(active.meta.get("trained_until", -inf) if active else -inf)
        proposal.require_both_classes(train, test)
        variables = sorted({name for sample in train.samples for name in sample})
        scorer = proposal.fit_cutoffs(train, variables, seed)
        size, judge = rates.effective_size(test.weights), Judge(self._limits)
        fitted = proposal.with_operating_point(scorer, train, size, judge.rules.learnable, self._settings)
        artifact = Artifact(fitted.arrays, {**fitted.meta, "trained_until": train.rows[-1].at})
        trial = proposal.Trial(artifact, test, self._settings, judge, load_model(active) if active else None)
        method = (
            f"The model learned from {len(train.rows):,} labelled samples. It was tried, unchanged, on the "
            f"{len(test.rows):,} latest, whose patients it had not seen."
        )
        return trial.candidate(smear_report(trial, scorer.lasso, method))
