"""Sparse PLS for classes (Chung and Keleş 2010): discriminant analysis (SPLS-DA), and the generalised form (SGPLS)."""

import warnings
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.fit_data import FitData
from hdselect.core.folds import Fold, create_splitter, get_min_training_size, resolve_folds, resolve_unit_folds
from hdselect.core.outcomes import Binary, Multiclass
from hdselect.core.threads import ProgressCallback, limit_blas_threads
from hdselect.errors import InputError
from hdselect.methods.spls.calibration import (
    HeldOutLogOdds,
    calibrate_classifier,
    predict_covariate_log_odds,
    scale_test_log_odds,
)
from hdselect.methods.spls.data import SPLSData, StandardizedData
from hdselect.methods.spls.discriminant import CLASSIFIERS, LinearClassifier, fit_score_classifier
from hdselect.methods.spls.fold_errors import map_with_progress
from hdselect.methods.spls.generalised import SGPLSFitter
from hdselect.methods.spls.path import (
    DEFAULT_ETAS,
    DEFAULT_WIDE_COMPONENTS,
    EntryRule,
    Grid,
    count_selected_per_cell,
    get_max_components,
    iter_sparse_path,
    make_grid,
    search_growing_grid,
    standardize_all,
)
from hdselect.methods.spls.single import SparseModel, fit_single_cell
from hdselect.stats.residualization import compute_row_norms

# Initial largest K for SGPLS. A heuristic: each K is a separate fit, and the search extends the grid as needed.
_DEFAULT_SGPLS_COMPONENTS = 3
_CONVERGENCE_MESSAGES = {
    "logistic": 'The scores separate the classes, so logistic regression has no finite optimum; try classifier="lda".',
    "sgpls": "SGPLS did not converge at the chosen K and eta; the iterate with the smallest change is returned.",
}
_SGPLSCache = dict[tuple[float, int], LinearClassifier]
"""One fold's SGPLS fits by (eta, K), reused when the search extends the grid."""


class _FoldResult(NamedTuple):
    """One fold's error rates, numbers of selected features and held-out log odds, for each cell (eta, K).

    `held_out` is None if the training samples lack a class.
    """

    error_rates: Array
    n_selected: Array
    held_out: HeldOutLogOdds | None


def _find_best_mean_cell(grid: Grid, results: Sequence[_FoldResult]) -> tuple[float, int]:
    """Return the (eta, K) with the lowest mean error rate over the folds."""
    return grid.find_best_cell(*np.mean([result[:2] for result in results], axis=0))


def _collect_held_out_log_odds(grid: Grid, results: Sequence[_FoldResult]) -> list[HeldOutLogOdds]:
    """Return each fold's log odds at the cell that the other folds choose, which avoids selection bias."""
    held_out = []
    fold_metrics = np.array([result[:2] for result in results])
    for result, other_fold_totals in zip(results, fold_metrics.sum(axis=0) - fold_metrics, strict=True):
        if result.held_out is not None:
            cell_index = grid.get_cell_index(*grid.find_best_cell(*other_fold_totals.round(12)))
            held_out.append(result.held_out._replace(scores=result.held_out.scores[cell_index]))
    return held_out


class SPLSClassifier(SparseModel):
    """Sparse PLS for two classes or more, tuned and calibrated by cross-validation.

    K and eta minimise the error rate over stratified folds. Ties go to the fewest variables, then the smallest K, then
    the largest eta. The scores are built from the labels, so the training rows overstate how well they separate the
    classes; the probabilities are therefore scaled to fit the held-out rows. The selection controls no error rate.

    Parameters
    ----------
    max_components : int, optional
        Try K = 1 up to this. By default up to 10 (3 for SGPLS), and twice as far again whenever the largest K is the
        best, as far as the data allow.
    components : sequence of int, optional
        The values of K to try, instead of `max_components`.
    etas : sequence of float in [0, 1)
        The values of sparsity to try.
    cv : int, "loo", a fold label per row, a scikit-learn splitter, or (train, test) pairs
        A number gives shuffled stratified folds, but no more than the smallest class has samples.
    classifier : "lda", "logistic" or "sgpls"
        The first two are SPLS-DA: sparse PLS on the class indicators, then linear discriminant analysis or unpenalised
        logistic regression on its scores. "sgpls" runs sparse PLS in each step of a logistic fit, and is far slower.
    calibrate : "auto" or bool
        Whether to scale the log odds to fit the held-out rows. "auto" does, unless `components` and `etas` name one
        cell, which then gives the published model as it is; with strata or matched sets it always does.
    bias_reduction, leverage : bool
        For SGPLS: whether to apply Firth's correction, and whether with the rows' leverages instead of 1.
    kappa, start, scale_x
        As in `SPLS`. SGPLS uses only the last.
    covariates : names or indices of columns of X, optional
        Always in the model, beside the scores.
    random_state : int, optional
        Shuffles the folds.
    n_jobs : int, optional
        Threads for the folds. None uses every core, unlike scikit-learn's default of one.
    progress : callable, optional
        Called with the number of completed tasks and the total number.

    Attributes
    ----------
    classes_ : the labels, sorted
    coef_, intercept_ : for two classes, the log odds of the second, with `coef_` shaped (columns,). For more, a row
        per class, summing to zero over the classes; the probabilities are the softmax.
    error_rate_ : (etas, components); the unweighted mean of the folds' error rates, before calibration
    calibrated_ : whether the log odds were scaled to fit the held-out rows
    converged_ : False if the scores separate the classes, so that logistic regression has no finite optimum, or if
        SGPLS did not converge
    etas_, components_, n_folds_, n_selected_, n_components_, eta_, selected_, standardized_coef_, x_weights_, x_scores_
        As in `SPLSCV`; only X is standardised. SGPLS has no weights or scores, since each class has its own.

    References
    ----------
    Chung D, Keleş S (2010). Statistical Applications in Genetics and Molecular Biology 9, Article 17.

    Examples
    --------
    >>> from hdselect import SPLSClassifier, datasets
    >>> data = datasets.make_sparse(100, 200, 3, snr=5, random_state=0).binary()
    >>> model = SPLSClassifier(random_state=0).fit(data.X[:80], data.y[:80])
    >>> model.predict_proba(data.X[80:]).shape
    (20, 2)
    """

    outcome_types = (Binary, Multiclass)

    def __init__(
        self,
        *,
        max_components: int | None = None,
        components: Sequence[int] | None = None,
        etas: Sequence[float] = DEFAULT_ETAS,
        cv: Any = 5,
        classifier: str = "lda",
        calibrate: bool | str = "auto",
        bias_reduction: bool = True,
        leverage: bool = False,
        kappa: float = 0.5,
        start: str = "constant",
        scale_x: bool = True,
        covariates: inputs.Covariates = None,
        random_state: inputs.RandomState = None,
        n_jobs: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.max_components = max_components
        self.components = components
        self.etas = etas
        self.cv = cv
        self.classifier = classifier
        self.calibrate = calibrate
        self.bias_reduction = bias_reduction
        self.leverage = leverage
        self.kappa = kappa
        self.start = start
        self.scale_x = scale_x
        self.covariates = covariates
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def _is_classifier(self) -> bool:
        return True

    def fit(self, X: Any, y: Any, groups: Any = None, strata: Any = None) -> Self:
        """Choose K and eta, and refit on all samples.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            Class labels of any kind.
        groups : array of shape (n_samples,), optional
            Samples of one group are held out together. Replicates are averaged, and matched sets are compared within
            the set.
        strata : array of shape (n_samples,), optional
            Sites, studies or batches. Each has its own baseline, so samples are compared only within a stratum.

        Returns
        -------
        self
        """
        inputs.check_choice("classifier", self.classifier, [*CLASSIFIERS, "sgpls"])
        if self.calibrate not in ("auto", True, False):
            raise InputError(f"calibrate must be 'auto', True or False; got {self.calibrate!r}.")
        rule = self._make_entry_rule()
        row_data = self._read_problem(X, y, groups=groups, strata=strata)
        fit_data = row_data.units
        labels = fit_data.outcome.stratification_labels
        self._output_names = [str(label) for label in self.classes_]
        indicators = np.eye(len(self.classes_))[:, labels]
        data = SPLSData.from_fit_data(fit_data, indicators[1:] if len(indicators) == 2 else indicators, self.scale_x)
        full_data = standardize_all(data)
        folds = self._make_folds(row_data)
        grid, results = self._search_grid(data, full_data, labels, folds)
        self.error_rate_ = np.mean([result.error_rates for result in results], axis=0)
        self.etas_, self.components_ = grid
        self.n_folds_ = len(folds)
        self.eta_, self.n_components_ = _find_best_mean_cell(grid, results)
        with limit_blas_threads():
            if self.classifier == "sgpls":
                models = [list(self._iter_models(full_data, labels, eta, grid, {})) for eta in grid.etas]
                self.n_selected_ = np.array([[len(model.active) for model in row] for row in models])
                row, column = grid.get_cell_index(self.eta_, self.n_components_)
                model = models[row][column]
                self.selected_ = fit_data.expand_to_all_features(np.isin(np.arange(len(data.x)), model.active))
            else:
                self.n_selected_ = count_selected_per_cell(data, full_data, grid, rule)
                step = fit_single_cell(full_data, self.eta_, self.n_components_, rule)
                self._set_step_attributes(row_data, step)
                model = fit_score_classifier(full_data, step, labels, self.classifier)
            self.converged_ = model.has_converged
            # A classifier that ignores the blocks' baselines has the right direction, but not the right scale.
            needs_calibration = not self._is_single_cell() or data.blocks is not None
            should_calibrate = needs_calibration if self.calibrate == "auto" else self.calibrate
            held_out = _collect_held_out_log_odds(grid, results) if should_calibrate else []
            self.calibrated_ = bool(held_out)
            model = calibrate_classifier(model, full_data, labels, data.blocks, held_out)
        if not self.converged_:
            warnings.warn(_CONVERGENCE_MESSAGES[self.classifier], ConvergenceWarning, stacklevel=2)
        self._set_model_attributes(fit_data, full_data, model)
        return self._finish_fit(X)

    def _is_single_cell(self) -> bool:
        """Return whether `components` and `etas` specify exactly one (K, eta)."""
        return self.components is not None and self.error_rate_.size == 1

    def _make_entry_rule(self) -> EntryRule:
        return EntryRule("simpls", self.kappa, self.start)

    def _make_folds(self, row_data: FitData) -> list[Fold]:
        """Return the folds of the units. An integer `cv` is stratified, and capped at the smallest class size."""
        if not isinstance(self.cv, Integral):
            return resolve_unit_folds(self.cv, row_data)
        fit_data = row_data.units
        n_folds = min(inputs.check_count("cv", self.cv, minimum=2), fit_data.outcome.get_limiting_count()[0])
        seed = inputs.resolve_seed(self.random_state)
        splitter = create_splitter(n_folds, seed, stratified=True, grouped=fit_data.design.clusters is not None)
        return resolve_folds(splitter, fit_data)

    def _search_grid(
        self, data: SPLSData, full_data: StandardizedData, labels: Array, folds: Sequence[Fold]
    ) -> tuple[Grid, list[_FoldResult]]:
        """Cross-validate, extending K as needed; return the final grid and one result per fold."""
        tasks: list[tuple[Fold, _SGPLSCache]] = [(fold, {}) for fold in folds]

        def score_grid(grid: Grid) -> list[_FoldResult]:
            return map_with_progress(
                lambda task: self._fit_fold(data, labels, grid, *task), tasks, self.n_jobs, self.progress
            )

        n_train = get_min_training_size(folds, data.n_samples)
        default_components = _DEFAULT_SGPLS_COMPONENTS if self.classifier == "sgpls" else DEFAULT_WIDE_COMPONENTS
        grid = make_grid(full_data, n_train, self.etas, self.max_components, self.components, default_components)
        is_fixed = self.max_components is not None or self.components is not None
        max_components = grid.n_steps if is_fixed else get_max_components(full_data, n_train)
        return search_growing_grid(grid, max_components, score_grid, _find_best_mean_cell)

    def _iter_models(
        self, data: StandardizedData, labels: Array, eta: float, grid: Grid, cache: _SGPLSCache
    ) -> Iterator[LinearClassifier]:
        """Yield the classifier of the training samples at `eta`, for each K of `grid`."""
        if self.classifier == "sgpls":
            sgpls = SGPLSFitter(data, labels, self.scale_x, self.bias_reduction, self.leverage)
            for k in grid.components.tolist():
                if (eta, k) not in cache:
                    cache[eta, k] = sgpls.fit(eta, k)
                yield cache[eta, k]
            return
        path = iter_sparse_path(*data.get_training_arrays(), eta, grid.n_steps, self._make_entry_rule())
        for k, step in enumerate(path, start=1):
            if k in grid.components:
                yield fit_score_classifier(data, step, labels, self.classifier)

    def _fit_fold(self, data: SPLSData, labels: Array, grid: Grid, fold: Fold, cache: _SGPLSCache) -> _FoldResult:
        """Fit every cell of `grid` on the training samples of `fold`, and evaluate it on the test samples."""
        train_indices = fold.get_training_rows(data.n_samples)
        fold_data = data.standardize(train_indices, fold.test)
        n_train = len(train_indices)
        train_classes, train_labels = np.unique(labels[train_indices], return_inverse=True)
        error_rates, n_selected = np.zeros((2, len(grid.etas), len(grid.components)))
        scores = np.zeros((*n_selected.shape, len(fold.test), len(train_classes)))
        for row, eta in enumerate(grid.etas):
            for column, model in enumerate(self._iter_models(fold_data, train_labels, eta, grid, cache)):
                predictor_term, covariate_term = model.compute_log_odds_terms(fold_data)
                predicted = train_classes[(predictor_term + covariate_term)[n_train:].argmax(axis=1)]
                error_rates[row, column] = np.mean(predicted != labels[fold.test])
                n_selected[row, column] = len(model.active)
                scores[row, column] = scale_test_log_odds(predictor_term, n_train)
        if len(train_classes) < len(self.classes_):
            return _FoldResult(error_rates, n_selected, None)
        held_out = HeldOutLogOdds(scores, predict_covariate_log_odds(fold_data, train_labels), fold.test)
        return _FoldResult(error_rates, n_selected, held_out)

    def _set_model_attributes(self, fit_data: FitData, full_data: StandardizedData, model: LinearClassifier) -> None:
        """Set `coef_`, `intercept_` and `standardized_coef_` from `model`."""
        # Two classes keep the log odds of the second; more are centred to sum to zero over the classes.
        standardized_slopes, slopes, covariate_slopes, intercepts = (
            values[1:] if len(values) == 2 else values - values.mean(axis=0)
            for values in model.to_original_units(full_data)
        )
        standardized_coef = standardized_slopes * compute_row_norms(full_data.x.values) / np.sqrt(full_data.n_train - 1)
        self._set_coefficients(
            fit_data.expand_to_all_features(slopes, covariate_slopes),
            intercepts,
            fit_data.expand_to_all_features(standardized_coef),
        )
