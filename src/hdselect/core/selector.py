"""The base class of all estimators: input validation, prediction, feature selection and the summary table."""

from abc import abstractmethod
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, RegressorTags, validation
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.chunking import iter_column_blocks
from hdselect.core.design import check_blocks_informative
from hdselect.core.fit_data import FitData
from hdselect.core.matrices import MixedDtypeMatrix, has_mixed_dtypes, has_single_numeric_dtype, summarize_used_columns
from hdselect.core.outcomes import Binary, CategoricalOutcome, Continuous, Multiclass, OutcomeType, Survival
from hdselect.errors import InputError, convert_to_input_error

FLOAT_DTYPES = (np.float64, np.float32)
COMPACT_DTYPES = (*FLOAT_DTYPES, np.int8, np.uint8, np.int16, np.uint16, np.bool_)
"""The dtypes that need no conversion. float32 represents those of genotypes and counts exactly."""


@convert_to_input_error()
def validate_data(estimator: BaseEstimator, X: Any, *, reset: bool = True, **check_params: Any) -> Any:
    """Call scikit-learn's `validate_data`. A DataFrame of one NumPy dtype is checked as an array, not per column."""
    if isinstance(X, pd.DataFrame) and has_single_numeric_dtype(X):
        _validate_column_names(estimator, X, reset=reset)
        return validation.check_array(X.to_numpy(), input_name="X", estimator=estimator, **check_params)
    return validation.validate_data(estimator, X, reset=reset, **check_params)


@convert_to_input_error()
def _validate_column_names(estimator: BaseEstimator, X: pd.DataFrame, *, reset: bool) -> None:
    """Set, or unless `reset` check, `feature_names_in_` and `n_features_in_` of `estimator`."""
    # scikit-learn iterates over the names several times, which is slow for an index of Arrow strings.
    header = pd.DataFrame(np.empty((0, X.shape[1])), columns=X.columns.astype(object))
    validation.validate_data(estimator, header, skip_check_array=True, reset=reset)


def get_feature_names(estimator: Any) -> Array:
    """Return the feature names of a fitted `estimator`, or x0, x1, ... if X had none."""
    names = getattr(estimator, "feature_names_in_", None)
    return np.asarray(inputs.generate_feature_names(estimator.n_features_in_) if names is None else names, dtype=object)


def _is_fitted_attribute(name: str) -> bool:
    return name == "_used_columns" or (name.endswith("_") and not name.startswith("_"))


def _check_is_classifier(estimator: Selector) -> bool:
    return estimator._is_classifier()


class Selector(SelectorMixin, BaseEstimator):
    """A linear model on a selection of X's columns.

    A subclass's `fit` calls `_read_problem`, sets `coef_`, `intercept_` and `selected_`, and returns
    `self._finish_fit(X)`. Without that call, its saved model cannot check the range of new samples.
    Every per-variable attribute has one entry per column of X; `selected_` is False for covariates.
    """

    covariates: inputs.Covariates
    coef_: Array
    intercept_: Any
    selected_: Array
    kind_: OutcomeType

    outcome_types: ClassVar[tuple[OutcomeType, ...]] = (Continuous, Binary)
    """The outcome types that the method supports."""

    # Accepted without conversion; any other dtype is converted to the first.
    _accepted_dtypes: ClassVar[tuple[type, ...]] = FLOAT_DTYPES
    _accepts_sparse: ClassVar[bool] = False
    _accepts_mixed_dtypes: ClassVar[bool] = False  # Requires that X is read only through `FitData.get_columns`.
    _min_samples: ClassVar[int] = 3

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # Under metadata routing, a pipeline or search then passes `groups` and `strata` without `set_fit_request`.
        parameters = signature(vars(cls)["fit"]).parameters if "fit" in vars(cls) else {}
        if requests := {name: True for name in ("groups", "strata") if name in parameters}:
            setattr(cls, f"_{cls.__name__}__metadata_request__fit", requests)
        super().__init_subclass__(**kwargs)

    @abstractmethod
    def _evidence(self) -> dict[str, Array]:
        """Return the method-specific columns of `summary()`, each of shape (n_features,)."""

    @abstractmethod
    def _strength(self) -> Array:
        """Return the scores, of shape (n_features,), by which `summary()` sorts in descending order."""

    def _is_classifier(self) -> bool:
        return bool(getattr(self, "logistic", False))

    def _validate_mixed_table(self, X: pd.DataFrame, *, reset: bool) -> MixedDtypeMatrix:
        """Validate a table of int8 and float32 columns without converting it. `reset` is true during `fit`."""
        min_samples = self._min_samples if reset else 1
        inputs.check_array(X.select_dtypes(np.float32), ensure_min_samples=min_samples, input_name="X")
        _validate_column_names(self, X, reset=reset)
        return MixedDtypeMatrix(X)

    def _validate_X(self, X: Any) -> Any:
        """Clear the fitted attributes, validate X without copying float input, and set `covariate_indices_`."""
        for name in [name for name in vars(self) if _is_fitted_attribute(name)]:
            delattr(self, name)  # Stale attributes must not be mistaken for results of this fit.
        if not self._accepts_sparse and hasattr(X, "sparse"):  # A DataFrame of sparse columns.
            X = X.sparse.to_dense()
        if self._accepts_mixed_dtypes and has_mixed_dtypes(X):
            X = self._validate_mixed_table(X, reset=True)
        else:
            X = validate_data(
                self,
                X,
                accept_sparse=["csc"] if self._accepts_sparse else False,
                dtype=list(self._accepted_dtypes),
                ensure_min_samples=self._min_samples,
            )
        names = getattr(self, "feature_names_in_", None)
        self.covariate_indices_ = inputs.resolve_covariate_indices(self.covariates, X.shape[1], names)
        return X

    def _read_problem(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, strata: Any = None
    ) -> FitData:
        """Validate the arguments of `fit`, and set `kind_`, `family_` and, for a classifier, `classes_`."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if Survival not in self.outcome_types and inputs.get_survival_columns(y) is not None:
            raise InputError(f"{type(self).__name__} cannot take a survival outcome; HiLasso and Lasso can.")
        inputs.check_index_order(X, y=y, sample_weight=sample_weight, groups=groups, strata=strata)
        X = self._validate_X(X)
        classes = None
        if self._is_classifier():
            classes = inputs.extract_classes(y, allow_multiclass=Multiclass in self.outcome_types)
            self.classes_ = classes
        outcome = inputs.build_outcome(y, X.shape[0], sample_weight, classes=classes)
        self.kind_ = type(outcome)
        self.family_ = outcome.family
        names = getattr(self, "feature_names_in_", None)
        indicator_indices = inputs.resolve_category_indices(getattr(self, "categories", None), X.shape[1], names)
        fit_data = FitData(X, outcome, self.covariate_indices_, indicator_indices=indicator_indices)
        fit_data = fit_data.with_design(groups, strata)
        check_blocks_informative(fit_data.outcome)
        return fit_data

    def _finish_fit(self, X: Any) -> Self:
        """Summarise the columns of X, as passed to `fit`, that have a non-zero `coef_`; return `self`.

        A saved model checks the range of new samples against this summary.
        """
        self._used_columns = summarize_used_columns(X, self.coef_)
        return self

    def _compute_linear_predictor(self, X: Any) -> Array:
        """Validate X and return `X @ coef_.T + intercept_`, reading only the columns with a non-zero coefficient."""
        check_is_fitted(self, "coef_")
        used_indices = np.flatnonzero(np.atleast_2d(self.coef_).any(axis=0))
        if has_mixed_dtypes(X):
            X = self._validate_mixed_table(X, reset=False)
        else:
            X = validate_data(self, X, accept_sparse=["csr", "csc"], dtype=list(COMPACT_DTYPES), reset=False)
        if sparse.issparse(X):
            return np.asarray(X[:, used_indices] @ self.coef_[..., used_indices].T + self.intercept_)
        products = np.zeros((len(X), *self.coef_.shape[:-1]))
        for indices, block in iter_column_blocks(X, used_indices):  # A dense model would otherwise copy all of X.
            products += np.asfortranarray(block, dtype=np.float64) @ self.coef_[..., indices].T
        return np.asarray(products + self.intercept_)

    def predict(self, X: Any) -> Array:
        """Predict the outcome, the most probable class or, for survival, the risk score (the log relative hazard).

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The columns of the fit, in the same order.

        Returns
        -------
        array of shape (n_samples,)
            With a column each for several outcomes.
        """
        linear_predictor = self._compute_linear_predictor(X)
        if self._is_classifier():
            return np.asarray(self.classes_[CategoricalOutcome.predict_class_codes(linear_predictor)])
        return linear_predictor

    @available_if(_check_is_classifier)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Array:
        """Return the log odds of `classes_[1]` or, with more than two classes, a score for each.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The columns of the fit, in the same order.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_classes)
        """
        return self._compute_linear_predictor(X)

    @available_if(_check_is_classifier)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The columns of the fit, in the same order.

        Returns
        -------
        array of shape (n_samples, n_classes)
        """
        return CategoricalOutcome.compute_probabilities(self._compute_linear_predictor(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R squared, accuracy or, for survival, the concordance index.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The columns of the fit, in the same order.
        y : the outcome, as in `fit`
        sample_weight : array of shape (n_samples,), optional

        Returns
        -------
        float
        """
        inputs.check_index_order(X, y=y, sample_weight=sample_weight)
        linear_predictor = self._compute_linear_predictor(X)
        classes = self.classes_ if self._is_classifier() else None
        outcome = inputs.build_outcome(
            y, len(linear_predictor), sample_weight, classes=classes, require_informative=False
        )
        return outcome.score(linear_predictor)

    def summary(self) -> pd.DataFrame:
        """Return one row per variable, best first: `selected`, `coefficient`, then the method's own statistics.

        Returns
        -------
        DataFrame
        """
        check_is_fitted(self, "coef_")
        columns = {
            "selected": self.selected_,
            "coefficient": self._get_summary_coefficients(),
            **self._evidence(),
        }
        order = np.lexsort((-self._strength(), ~self.selected_))
        table = pd.DataFrame(columns, index=pd.Index(get_feature_names(self), name="variable"))
        return table.iloc[order[~np.isin(order, self.covariate_indices_)]]

    def _get_summary_coefficients(self) -> Array:
        """Return the `coefficient` column of `summary()`, of shape (n_features,).

        With several outputs or classes, it is each feature's coefficient of the largest magnitude.
        """
        coefs = np.atleast_2d(self.coef_)
        return np.asarray(coefs[np.abs(coefs).argmax(axis=0), np.arange(coefs.shape[1])])

    def _get_support_mask(self) -> Array:
        check_is_fitted(self, "coef_")
        support = self.selected_.copy()
        support[self.covariate_indices_] = True
        return support

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = self._accepts_sparse
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        if self._is_classifier():
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=Multiclass in self.outcome_types)
        else:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        return tags
