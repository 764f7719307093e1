"""The members of the jaundice ensemble. Each is tuned, and selects its features, on its training rows alone."""

from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import GridSearchCV, GroupKFold

from hemogate.pipelines.jaundice.boosting import as_trees, boost
from hemogate.pipelines.jaundice.columns import FACTS
from hemogate.pipelines.jaundice.selection import RandomSearchSelector, SpringSearchSelector
from hemogate.pipelines.numerics import Bools, Floats, Ints
from hemogate.pipelines.regression.predictors import Predictor
from hemogate.pipelines.regression.svr import ReducedSVR

_SELECTORS = {"spring_xgboost": SpringSearchSelector, "random_search_xgboost": RandomSearchSelector}
# From flexible to nearly linear.
_KERNELS = [{"C": [c], "gamma": [gamma]} for c, gamma in ((2, 0.3), (8, 0.06), (30, 0.025))]
# The SVR fits by squared error, so a yes or no label is given as plus or minus these log odds.
_VERDICT_LOG_ODDS = 3


class Members:
    """Fits members to one set of training rows, given as z-scores. With `verdicts`, they learn log odds."""

    def __init__(
        self, inputs: Sequence[str], scores: Floats, target: Floats, groups: Ints, seed: int, verdicts: bool
    ) -> None:
        self._inputs, self._scores, self._target, self._groups = np.array(inputs), scores, target, groups
        self._seed, self._verdicts = seed, verdicts

    def fit(self, name: str) -> Predictor:
        if name == "svr":
            return self._svr()
        kept = self.selection(name)
        return as_trees(boost(self._scores[:, kept], self._target, self._seed, self._verdicts), kept)

    def selection(self, name: str) -> Bools:
        """The inputs that a member uses.

        Age, gestation and weight are always kept: the search scores subsets with a linear model, which misses
        the non-linear effect of age.
        """
        if name not in _SELECTORS:
            return np.ones(len(self._inputs), dtype=bool)
        # Trees gain from colours that are redundant in a linear model, so small subsets get no reward.
        selector = _SELECTORS[name](penalty=0, random_state=self._seed).fit(
            self._scores, self._target, self._groups
        )
        return np.asarray(selector.get_support() | np.isin(self._inputs, FACTS))

    def _svr(self) -> Predictor:
        # Bilirubin climbs and falls within days, so the kernel must resolve age far more finely than a colour.
        relevance = np.where(self._inputs == "age_hours", 3 * np.sqrt(len(self._inputs)), 1)
        folds = GroupKFold(3, shuffle=True, random_state=self._seed)
        search = GridSearchCV(
            ReducedSVR(relevance=relevance), _KERNELS, scoring="neg_mean_squared_error", cv=folds
        )
        target = _VERDICT_LOG_ODDS * (2 * self._target - 1) if self._verdicts else self._target
        predictor: Predictor = search.fit(
            self._scores, target, groups=self._groups
        ).best_estimator_.predictor_
        return predictor
