"""Scores features against the target with scikit-learn, for `SelectFeatures`."""

from typing import Any, Protocol

import numpy as np
from sklearn import ensemble, feature_selection, linear_model, model_selection

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError
from fastprep.steps._common.floats import compute_scales

_DEFAULT_MIN_GAIN = 1e-3


class ScoringOptions(Protocol):
    """The options of `SelectFeatures` that scoring reads."""

    @property
    def method(self) -> str: ...
    @property
    def model(self) -> str: ...
    @property
    def k(self) -> int | None: ...
    @property
    def threshold(self) -> float | None: ...
    @property
    def alpha(self) -> float | None: ...
    @property
    def folds(self) -> int: ...
    @property
    def seed(self) -> int: ...


@frozen_dataclass
class FeatureScorer:
    step: ScoringOptions
    is_classification: bool

    def compute_scores(self, columns: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return a score for each of `columns`, a column-major array that is modified in place.

        Sequential selection scores 1 for a selected column and 0 for the others.
        """
        self._validate_target(target)
        for values in columns:
            if (null_mask := ~np.isfinite(values)).any():
                values[null_mask] = 0 if null_mask.all() else np.median(values[~null_mask])
        scores, is_varying = np.zeros(len(columns)), np.ptp(columns, axis=1) > 0
        if not is_varying.any():
            return np.ones(len(columns)) if self.step.method in ("forward", "backward") else scores
        columns = columns if is_varying.all() else columns[is_varying]
        if self.step.method not in ("mutual_info", "trees"):
            columns -= columns.mean(axis=1, keepdims=True)
            columns /= compute_scales(columns)[:, None]
        methods = {
            "mutual_info": self._score_mutual_info,
            "lasso": self._score_lasso,
            "trees": self._score_trees,
        }
        method = methods.get(self.step.method, self._select_sequentially)
        scores[is_varying] = method(
            columns.T, target.astype(int) if self.is_classification else target
        )
        return scores

    def _validate_target(self, target: np.ndarray) -> None:
        step = self.step
        uses_folds = step.method in ("forward", "backward") or (
            step.method == "lasso" and step.alpha is None
        )
        min_row_count = max(2 * step.folds if uses_folds else 0, 4)
        if len(target) < min_row_count or not np.ptp(target):
            raise DataError(
                t"{step.method} needs {min_row_count} or more labeled rows whose target varies, "
                t"and has {len(target)}. Fit on more rows, or use the method 'correlation'.",
                code="too_few_rows",
            )
        if self.is_classification and uses_folds:
            class_sizes = np.sort(np.unique(target, return_counts=True)[1])
            if class_sizes[-2] < 2 or class_sizes[-1] < step.folds:
                raise DataError(
                    t"The classes are too small for {step.folds} folds. "
                    t"Lower `folds`, or use the method 'correlation'.",
                    code="classes_too_small",
                )

    @property
    def _seed(self) -> int:
        return self.step.seed % 2**32

    @property
    def _splitter(self) -> Any:
        if self.is_classification:
            splitter_class = model_selection.StratifiedKFold
        else:
            splitter_class = model_selection.KFold
        return splitter_class(self.step.folds, shuffle=True, random_state=self._seed)

    @property
    def _forest(self) -> Any:
        estimator_class = (
            ensemble.RandomForestClassifier
            if self.is_classification
            else ensemble.RandomForestRegressor
        )
        return estimator_class(random_state=self._seed, n_jobs=-1)

    def _score_mutual_info(self, features: np.ndarray, target: np.ndarray) -> np.ndarray:
        compute_mutual_info = feature_selection.mutual_info_regression
        if self.is_classification:
            compute_mutual_info = feature_selection.mutual_info_classif
        return compute_mutual_info(features, target, random_state=self._seed)

    def _score_trees(self, features: np.ndarray, target: np.ndarray) -> np.ndarray:
        return self._forest.fit(features, target).feature_importances_

    def _score_lasso(self, features: np.ndarray, target: np.ndarray) -> np.ndarray:
        alpha = self.step.alpha
        if not self.is_classification:
            # Standardize the target, so that the coefficient threshold does not depend on its unit.
            target_std = target.std()
            model = (
                linear_model.Lasso(alpha / target_std)
                if alpha
                else linear_model.LassoCV(cv=self._splitter)
            )
            return np.abs(model.fit(features, target / target_std).coef_)
        is_binary = len(np.unique(target)) == 2
        solver_options = {"solver": "liblinear" if is_binary else "saga", "max_iter": 1000}
        if alpha:
            model = linear_model.LogisticRegression(C=1 / (alpha * len(target)), l1_ratio=1)
        else:
            # Search from the penalty that zeroes all coefficients down to a thousandth of it.
            model = linear_model.LogisticRegressionCV(
                Cs=np.geomspace(2, 2000, 10) / len(target),
                l1_ratios=(1,),
                cv=self._splitter,
                scoring=_score_log_likelihood,
                use_legacy_attributes=False,
            )
        model.set_params(random_state=self._seed, **solver_options)
        return np.abs(model.fit(features, target).coef_).sum(axis=0)

    def _select_sequentially(self, features: np.ndarray, target: np.ndarray) -> np.ndarray:
        step, column_count = self.step, features.shape[1]
        if (step.k or 1) >= column_count:
            return np.ones(column_count)
        if step.model == "trees":
            model = self._forest
        elif self.is_classification:
            model = linear_model.LogisticRegression(max_iter=1000)
        else:
            model = linear_model.LinearRegression()
        min_gain = _DEFAULT_MIN_GAIN if step.threshold is None else step.threshold
        tolerance = max(min_gain, 1e-12) if step.method == "forward" else -min_gain
        search = feature_selection.SequentialFeatureSelector(
            model,
            n_features_to_select=step.k or "auto",
            tol=None if step.k else tolerance,
            direction=step.method,
            cv=self._splitter,
        )
        return search.fit(features, target).get_support()


def _score_log_likelihood(model: Any, features: np.ndarray, target: np.ndarray) -> float:
    """Return the mean log-likelihood. `neg_log_loss` fails on a fold that lacks a rare class."""
    probabilities = model.predict_proba(features) * (model.classes_ == target[:, None])
    return float(np.log(np.maximum(probabilities.sum(axis=1), 1e-15)).mean())
