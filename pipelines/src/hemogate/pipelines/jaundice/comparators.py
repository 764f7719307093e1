"""Standard methods, which use every feature and are scored beside the spring search and XGBoost."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from hemogate.pipelines.jaundice.training import Comparator
from hemogate.pipelines.numerics import Floats


def _fit(estimator: Any, rows: Floats, target: Floats) -> Callable[[Floats], Floats]:
    fitted = clone(estimator).fit(rows, target)
    if is_classifier(fitted):
        return lambda tests: fitted.predict_proba(tests) @ fitted.classes_
    return lambda tests: fitted.predict(tests)


def standard_methods(numeric: bool, seed: int) -> dict[str, Comparator]:
    """Classifiers for a yes/no label, and their regression forms for serum values."""
    tree = {"min_samples_leaf": 5, "random_state": seed}
    forest = tree | {"n_estimators": 40, "max_features": "sqrt"}
    if numeric:
        methods = {
            "ridge": Ridge(10),
            "nearest_neighbours": KNeighborsRegressor(9),
            "decision_tree": DecisionTreeRegressor(max_depth=5, **tree),
            "random_forest": RandomForestRegressor(**forest),
        }
    else:
        methods = {
            "logistic": LogisticRegression(max_iter=1000),
            "naive_bayes": GaussianNB(),
            "nearest_neighbours": KNeighborsClassifier(9),
            "decision_tree": DecisionTreeClassifier(max_depth=5, **tree),
            "random_forest": RandomForestClassifier(**forest),
        }
    return {name: partial(_fit, method) for name, method in methods.items()}
