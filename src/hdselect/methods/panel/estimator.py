"""`Panel`: a model of a few variables."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.fit_data import FitData
from hdselect.core.folds import (
    Fold,
    FoldPredictions,
    get_fold_ids,
    name_fold_in_errors,
    pool_predictions,
    resolve_folds,
)
from hdselect.core.outcomes import Binary, Continuous, Multiclass, Survival
from hdselect.core.selector import Selector, get_feature_names
from hdselect.core.threads import ProgressCallback, limit_blas_threads
from hdselect.errors import InputError, format_parameter_name
from hdselect.methods.panel.curve import FoldResult, ValidationCurve, get_size_grid
from hdselect.methods.panel.search import PanelModel, ProjectionSearch
from hdselect.methods.spike_slab.estimator import SpikeSlab
from hdselect.methods.spike_slab.fitting import PosteriorFit
from hdselect.stats.outliers import winsorize_new_values

FAST_SAMPLER_PARAMS = {"n_chains": 4, "max_rounds": 400, "tolerance": 0.1}
"""Heuristic settings of the full model. Its fitted values need fewer sweeps than its inclusion probabilities."""


class FoldSpikeSlab(SpikeSlab):
    """The full model of one fold, which only predicts and so skips the search for credible sets and discoveries."""

    def _set_discoveries(self, fit_data: FitData, fit: PosteriorFit, seed: int) -> None:
        """Leave the sets empty."""


class Panel(Selector):
    """A model of at most `size` variables: a short list that can be measured and scored.

    It fits the full model, `SpikeSlab` with its dense background, and then finds the few columns that reproduce that
    model's fitted values. A panel predicts; it does not test. It is never empty, so it can serve as the selector of a
    pipeline, but its coefficients shrink towards zero as the evidence weakens.

    Parameters
    ----------
    size : int or "auto"
        The most variables, or bands. "auto" takes the fewest, up to 30, that predict about as well as the full model.
    logistic : bool
        Whether y holds classes, two or more. A survival outcome is recognised by its form.
    covariates : names or indices of columns of X, optional
        Always in the model, and not counted in `size`.
    random_state : int, Generator, RandomState or None
    n_jobs : int or None
        Threads. None uses every core, unlike scikit-learn's default of 1.
    cv : int, "loo", a fold label per row, a scikit-learn splitter, or None
        The folds in which the full model and the search are repeated. None skips them, which needs a fixed `size`.
    band_width : int
        For spectra: choose among bands of this many neighbouring columns, in place of single columns.
    keep_wild : bool
        Fit the data as they are. By default the fit winsorises gross outliers, such as a slipped decimal point.
    progress : callable, optional
        Called with the fits done and their number.

    Attributes
    ----------
    selected_, coef_, intercept_
        `coef_` is zero outside the panel and the covariates. With more than two classes it has a row for each.
    size_ : int
    members_ : list of arrays
        The indices of each member's columns, in the order in which the search chose them.
    substitutes_ : DataFrame
        For each `member`, the three `substitute` columns most like it, with their `correlation`.
    curve_ : DataFrame or None
        By size, and last for the full model: the held-out `score` and its `standard_error`. The score is R², the area
        under the ROC curve, the accuracy among several classes, or the concordance index. `skill` decides the size: R²,
        the Brier skill or Somers' D, with gross outliers winsorised unless `keep_wild`.
    score_ : float or None
        That score for the whole procedure: with "auto", each fold gets the size that the other folds choose.
    selection_frequency_ : array of shape (n_features,), or None
        The proportion of the folds whose panel of this size holds each column.
    full_model_ : SpikeSlab

    References
    ----------
    Piironen J, Paasiniemi M, Vehtari A (2020). Projective inference in high-dimensional problems: prediction and
    feature selection. Electronic Journal of Statistics. doi:10.1214/20-EJS1711

    Examples
    --------
    >>> from hdselect import Panel, datasets
    >>> data = datasets.make_sparse(100, 500, 3, random_state=0)
    >>> panel = Panel(3, random_state=0).fit(data.X, data.y)
    >>> bool((panel.selected_ == data.support).all())
    True
    """

    outcome_types = (Continuous, Binary, Multiclass, Survival)

    def __init__(
        self,
        size: int | str = "auto",
        *,
        logistic: bool = False,
        covariates: inputs.Covariates = None,
        random_state: inputs.RandomState = None,
        n_jobs: int | None = None,
        cv: Any = 5,
        band_width: int = 1,
        keep_wild: bool = False,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.size = size
        self.logistic = logistic
        self.covariates = covariates
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.cv = cv
        self.band_width = band_width
        self.keep_wild = keep_wild
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, strata: Any = None) -> Self:
        """Fit the full model and search, in each fold and then on all samples.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            For survival, a structured array as in scikit-survival, or a table with the columns `time` and `event`.
        sample_weight : array of shape (n_samples,), optional
        groups : array of shape (n_samples,), optional
            Rows with one label are held out together. Replicates are averaged, and a group that holds several classes
            or conditions is compared within itself.
        strata : array of shape (n_samples,), optional
            Labels of sites, studies, batches or matched sets. The search and the scores compare rows within them.

        Returns
        -------
        self
        """
        if self.get_fixed_size() is None and self.cv is None:
            raise InputError('size="auto" is chosen by cross-validation, so cv cannot be None.')
        fit_data = self._read_problem(X, y, sample_weight, groups, strata)
        seed = inputs.resolve_seed(self.random_state)
        sizes = self.get_candidate_sizes(fit_data)
        fold_results = []
        folds = [] if self.cv is None else resolve_folds(self.cv, fit_data, np.random.default_rng(seed))
        if folds:
            get_fold_ids(folds, fit_data.X.shape[0])  # Each row needs exactly one held-out prediction.
        full_model = SpikeSlab(
            logistic=self.logistic,
            covariates=fit_data.covariate_indices.tolist(),
            random_state=seed,
            n_jobs=self.n_jobs,
        )
        full_model.set_params(keep_wild=self.keep_wild, **FAST_SAMPLER_PARAMS)
        for fold_number, fold in enumerate(folds, start=1):
            training = fit_data.take_rows(fold.get_training_rows(fit_data.X.shape[0]))
            with name_fold_in_errors(f"fold {fold_number}", len(folds)):
                model = _fit_full_model(FoldSpikeSlab(**full_model.get_params()), training)
            fold_results.append(
                self.evaluate_fold(model, training, fit_data.X[fold.test], fold, sizes, get_feature_names(self))
            )
            if self.progress is not None:
                self.progress(fold_number, len(folds) + 1)
        curve = ValidationCurve(fit_data, sizes, fold_results, self.keep_wild) if fold_results else None
        self._fit_final_panel(fit_data, _fit_full_model(full_model, fit_data), curve)
        if self.progress is not None:
            self.progress(len(folds) + 1, len(folds) + 1)
        return self._finish_fit(X)

    def fit_from_full_model(
        self, full_model: SpikeSlab, curve: ValidationCurve | None, X: Any, y: Any, **fit_params: Any
    ) -> Self:
        """Fit the panel from a fitted `full_model` and its cross-validated `curve`, which `fit` would compute."""
        self._fit_final_panel(self._read_problem(X, y, **fit_params), full_model, curve)
        return self._finish_fit(X)

    def get_fixed_size(self) -> int | None:
        """Validate `size` and `band_width`, and return `size`, or None if it is "auto"."""
        inputs.check_count("band_width", self.band_width)
        return (
            None
            if self.size == "auto"
            else inputs.check_count(f"{format_parameter_name('size')}, unless 'auto',", self.size)
        )

    def get_candidate_sizes(self, fit_data: FitData) -> list[int]:
        """Return the panel sizes to cross-validate."""
        return get_size_grid(self.get_fixed_size(), fit_data, self.band_width)

    def evaluate_fold(
        self, full_model: SpikeSlab, training: FitData, X_test: Array, fold: Fold, sizes: list[int], names: Array
    ) -> FoldResult:
        """Run the search on `training`, to which `full_model` was fitted, and predict `X_test` at each of `sizes`."""
        training_rows = fold.get_training_rows(len(training.X) + len(X_test))
        expand_to_rows = training.design.expand_to_rows
        training = self._get_search_data(training)
        fitted = _predict_training_rows(full_model.coef_, full_model.intercept_, training)
        with limit_blas_threads():
            search = ProjectionSearch(
                training, fitted, sizes[-1], self.band_width, _compute_shrinkage_factor(full_model)
            )
            models = {size: search.fit_panel(size) for size in sizes}
        members = [names[member].tolist() for member in models[sizes[-1]].members]
        fitted_by_size = {size: _predict_training_rows(*model[1:], training) for size, model in models.items()}

        def score_fold(X: Array) -> FoldResult:
            scores_by_size = {
                size: FoldPredictions(
                    training_rows,
                    fold.test,
                    expand_to_rows(fitted_by_size[size]),
                    _compute_linear_predictor(*model[1:], X),
                )
                for size, model in models.items()
            }
            return FoldResult(
                scores_by_size,
                FoldPredictions(
                    training_rows,
                    fold.test,
                    expand_to_rows(fitted),
                    _compute_linear_predictor(full_model.coef_, full_model.intercept_, X),
                ),
                members,
            )

        ranges = np.array([training.X.min(axis=0), training.X.max(axis=0)], dtype=np.float64)
        clipped = training.get_columns(training.limits.indices)
        ranges[:, training.limits.indices] = clipped.min(axis=0), clipped.max(axis=0)
        winsorized = winsorize_new_values(X_test, *ranges)
        return score_fold(X_test)._replace(winsorized=None if winsorized is X_test else score_fold(winsorized))

    def _get_search_data(self, fit_data: FitData) -> FitData:
        """Return the data as the full model fits them."""
        return fit_data.units if self.keep_wild else fit_data.robust_units.winsorized

    def _fit_final_panel(self, fit_data: FitData, full_model: SpikeSlab, curve: ValidationCurve | None) -> None:
        """Select the size, run the search on all samples, and set the fitted attributes."""
        requested_size = self.get_fixed_size()
        names = get_feature_names(self)
        requested_size = requested_size and min(requested_size, self.get_candidate_sizes(fit_data)[-1])
        size = curve.select_size() if curve is not None and requested_size is None else requested_size or 1
        with limit_blas_threads():
            training = self._get_search_data(fit_data)
            fitted = _predict_training_rows(full_model.coef_, full_model.intercept_, training)
            search = ProjectionSearch(training, fitted, size, self.band_width, _compute_shrinkage_factor(full_model))
            model = search.fit_panel(size)
            self._set_model(model)
            substitutes = search.find_substitutes(model.members)
        rows = [
            (names[member[0]], names[column], correlation)
            for member, member_substitutes in zip(model.members, substitutes, strict=True)
            for column, correlation in zip(*member_substitutes, strict=True)
        ]
        self.full_model_ = full_model
        self.substitutes_ = pd.DataFrame(rows, columns=["member", "substitute", "correlation"])
        self.curve_ = self.score_ = self.selection_frequency_ = None
        if curve is not None:
            measures = fit_data.outcome.compute_scores(
                pool_predictions(fit_data.outcome, curve.get_fold_scores(curve.select_fold_sizes(requested_size)))
            )
            self.curve_ = curve.build_table()
            self.score_ = next(iter(measures.values())).value
            self.selection_frequency_ = (
                pd.Series(curve.compute_selection_frequencies(size)).reindex(names, fill_value=0.0).to_numpy()
            )

    def _set_model(self, model: PanelModel) -> None:
        self.members_ = model.members
        self.size_ = len(model.members)
        self._entry_order = np.zeros(self.n_features_in_, dtype=np.int64)
        for position, member in enumerate(model.members, start=1):
            self._entry_order[member] = position
        self.selected_ = self._entry_order > 0
        is_single_output = len(model.coefs) == 1
        self.coef_, self.intercept_ = (model.coefs[0], float(model.intercepts[0])) if is_single_output else model[1:]

    def _evidence(self) -> dict[str, Array]:
        frequency = {} if self.selection_frequency_ is None else {"selection_frequency": self.selection_frequency_}
        return {"panel_order": self._entry_order, **frequency}

    def _strength(self) -> Array:
        return np.where(self.selected_, -self._entry_order, self._evidence().get("selection_frequency", 0))


def _compute_shrinkage_factor(full_model: SpikeSlab) -> float:
    """Return 1 if the signal test passed, and otherwise alpha / p: a model of noise predicts worse than the mean."""
    if full_model.has_signal_ or full_model.alpha is None:
        return 1.0
    return float(full_model.alpha / full_model.global_p_value_)


def _fit_full_model(full_model: SpikeSlab, fit_data: FitData) -> SpikeSlab:
    """Fit `full_model` to `fit_data`, ignoring convergence warnings."""
    weights = fit_data.outcome.weights
    # Fitted values converge long before inclusion probabilities do.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return full_model.fit(
            fit_data.X, fit_data.outcome.to_y(), weights if np.ptp(weights) else None, **fit_data.design.fit_arguments
        )


def _predict_training_rows(coefs: Array, intercepts: Any, fit_data: FitData) -> Array:
    """Return the linear predictor of the rows of `fit_data`, winsorised and without a copy of X."""
    coefs = np.array(coefs, ndmin=2)
    clipped_indices = fit_data.limits.indices
    clipped_predictor = _compute_linear_predictor(coefs[:, clipped_indices], 0.0, fit_data.get_columns(clipped_indices))
    coefs[:, clipped_indices] = 0
    return np.asarray(_compute_linear_predictor(coefs, intercepts, fit_data.X) + clipped_predictor)


def _compute_linear_predictor(coefs: Array, intercepts: Any, X: Array) -> Array:
    """Return the linear predictor of `X`, with one column per class if there are more than two."""
    coefs = np.atleast_2d(coefs)
    is_used = coefs.any(axis=0)
    used = slice(None) if 2 * is_used.sum() > len(is_used) else is_used  # Gathering most columns would copy X.
    scores = np.einsum("ij,kj->ik", X[:, used], coefs[:, used]) + intercepts
    return np.asarray(scores[:, 0] if len(coefs) == 1 else scores)
