"""Sparse partial least squares (Chun and Keleş 2010) at one K and one eta."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Continuous, MultiOutput
from hdselect.core.selector import Selector
from hdselect.errors import InputError
from hdselect.kernels.spls.simpls import Simpls
from hdselect.methods.spls.data import SPLSData, StandardizedData
from hdselect.methods.spls.path import (
    EntryRule,
    PathStep,
    check_components,
    check_etas,
    iter_sparse_path,
    standardize_all,
)
from hdselect.stats.residualization import Residualizer, compute_row_norms


def fit_single_cell(full_data: StandardizedData, eta: float, n_components: int, rule: EntryRule) -> PathStep:
    """Run the sparse path at `eta` on the training samples, and return its step for K = `n_components`."""
    return deque(iter_sparse_path(*full_data.get_training_arrays(), eta, n_components, rule), maxlen=1)[0]


class SparseModel(Selector):
    """Base class of estimators that fit one (K, eta), with one row of coefficients per output if there are several."""

    standardized_coef_: Array
    _output_names: list[str]

    def _set_step_attributes(self, fit_data: FitData, step: PathStep) -> None:
        """Set `selected_`, `x_weights_` and `x_scores_` from `step`. `fit_data` has a row per row of X."""
        feature_indices = fit_data.candidate_indices[step.active]
        self.selected_ = np.zeros(fit_data.X.shape[1], dtype=bool)
        self.selected_[feature_indices] = True
        self.x_weights_ = np.zeros((fit_data.X.shape[1], len(step.components.weights)))
        self.x_weights_[feature_indices] = step.components.weights.T
        self.x_scores_ = fit_data.design.expand_to_rows(step.components.scores.T.copy())

    def _set_coefficients(self, coef: Array, intercept: Array, standardized_coef: Array) -> None:
        """Set the coefficient attributes from arrays with one row per output; a single output drops that axis."""
        is_single_output = len(coef) == 1
        self.coef_ = coef[0] if is_single_output else coef
        self.intercept_ = float(intercept[0]) if is_single_output else intercept
        self.standardized_coef_ = standardized_coef[0] if is_single_output else standardized_coef

    def _select_dominant_output(self, values: Array) -> Array:
        """Return each feature's entry of `values` for the output on which its standardised effect is largest."""
        output_indices = np.abs(np.atleast_2d(self.standardized_coef_)).argmax(axis=0)
        return np.asarray(np.atleast_2d(values)[output_indices, np.arange(len(output_indices))])

    def _get_summary_coefficients(self) -> Array:
        return self._select_dominant_output(self.coef_)

    def _strength(self) -> Array:
        return np.abs(self._select_dominant_output(self.standardized_coef_))

    def _evidence(self) -> dict[str, Array]:
        columns = {"standardized_coefficient": self._select_dominant_output(self.standardized_coef_)}
        if self.coef_.ndim == 2:
            columns |= {f"coefficient_{name}": row for name, row in zip(self._output_names, self.coef_, strict=True)}
        return columns


class SparseRegression(SparseModel):
    """Base class of `SPLS` and `SPLSCV`."""

    outcome_types = (Continuous, MultiOutput)

    select: str
    kappa: float
    start: str
    scale_x: bool
    scale_y: bool
    eta_: float
    n_components_: int

    def _make_entry_rule(self) -> EntryRule:
        return EntryRule(self.select, self.kappa, self.start)

    def _read_data(self, X: Any, y: Any, groups: Any = None, strata: Any = None) -> tuple[FitData, SPLSData]:
        """Validate X and a numeric y with one or several responses. The `SPLSData` holds the experimental units."""
        if y is None or inputs.get_survival_columns(y) is not None:
            self._read_problem(X, y)  # Raises the appropriate InputError in both cases.
        inputs.check_index_order(X, y=y, groups=groups, strata=strata)
        try:
            responses = inputs.check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        except InputError as error:
            if np.asarray(y).dtype.kind in "fiub" or pd.isna(np.asarray(y)).any():
                raise
            raise InputError(f"y must hold numbers ({error}). For classes, use SPLSClassifier.") from None
        responses = np.ascontiguousarray(responses.reshape(len(responses), -1).T)
        output_names = [str(name) for name in getattr(y, "columns", range(len(responses)))]
        # Some responses may be constant, so long as one is not.
        fit_data = self._read_problem(X, responses[np.ptp(responses, axis=1).argmax()])
        if len(responses) > 1:
            fit_data = replace(fit_data, outcome=MultiOutput(responses.T, fit_data.outcome.weights))
        fit_data = fit_data.with_design(groups, strata)
        self._output_names = output_names
        self.kind_ = type(fit_data.outcome)
        self._has_design = bool(fit_data.design.fit_arguments)
        unit_responses = np.ascontiguousarray(np.atleast_2d(fit_data.units.outcome.values.T))
        return fit_data, SPLSData.from_fit_data(fit_data.units, unit_responses, self.scale_x, self.scale_y)

    def _fit_cell(self, fit_data: FitData, full_data: StandardizedData, eta: float, n_components: int) -> None:
        """Fit (`eta`, `n_components`) on all samples, and set the fitted attributes."""
        self.eta_ = eta
        self.n_components_ = n_components
        step = fit_single_cell(full_data, eta, n_components, self._make_entry_rule())
        self._set_step_attributes(fit_data, step)
        coefs = np.zeros((len(full_data.y.values), len(full_data.x.values)))
        coefs[:, step.active] = step.components.coefs
        slopes, covariate_slopes, intercepts = full_data.to_original_units(coefs)
        y_norms = np.where(full_data.y.has_variance, compute_row_norms(full_data.y.values), 1)
        standardized_coef = coefs * compute_row_norms(full_data.x.values) / y_norms[:, None]
        self._set_coefficients(
            fit_data.expand_to_all_features(slopes, covariate_slopes),
            intercepts,
            fit_data.expand_to_all_features(standardized_coef),
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R squared, averaged over the responses."""
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))

    def bootstrap(
        self,
        X: Any,
        y: Any,
        *,
        resamples: int | Iterable[Any] = 1000,
        coverage: float = 0.95,
        groups: Any = None,
        strata: Any = None,
        random_state: inputs.RandomState = None,
    ) -> pd.DataFrame:
        """Return descriptive percentile intervals for the selected variables' coefficients. They are not tests.

        The selection is held fixed, so its uncertainty is ignored: on pure noise, most of these intervals exclude 0.

        Parameters
        ----------
        X, y : the data that the model was fitted on
        resamples : the number of resamples, or the row indices of each
        coverage : the proportion of the resampled estimates that each interval contains
        groups, strata : as they were given to `fit`; whole groups and matched sets are drawn
        random_state : seeds the resamples

        Returns
        -------
        DataFrame, in the data's units, with a row per selected variable (and response, if there are several):
        `coefficient`, `descriptive_lower`, `descriptive_upper`, and `corrected`, which is 0 if the interval spans 0.
        """
        check_is_fitted(self, "coef_")
        tail_probability = (1 - inputs.check_proportion("coverage", coverage)) / 2
        refitted = clone(self)
        fit_data, data = refitted._read_data(X, y, groups, strata)
        clusters = fit_data.units.design.clusters
        if refitted._has_design and not self._has_design:  # The intervals must describe the model as it was fitted.
            clusters = fit_data.design.clusters
            fit_data, data = refitted._read_data(X, y)
        full_data = standardize_all(data)
        refitted._fit_cell(fit_data, full_data, self.eta_, self.n_components_)
        if refitted.coef_.shape != self.coef_.shape or not np.allclose(refitted.coef_, self.coef_, rtol=1e-6, atol=0):
            raise InputError(
                "bootstrap needs the X and y that the model was fitted on, and the same groups and strata."
            )

        active = np.flatnonzero(self.selected_[fit_data.candidate_indices])
        x = full_data.x.values[active]
        bootstrap_coefs = []
        resampled_indices: Iterator[Array]
        if isinstance(resamples, Iterable):
            resampled_indices = (_to_unit_indices(rows, fit_data) for rows in resamples)
        else:
            resampled_indices = _iter_bootstrap_indices(resamples, data.n_samples, clusters, random_state)
        for sample_indices in resampled_indices:
            blocks = None if data.blocks is None else pd.factorize(data.blocks[sample_indices])[0]
            residualizer = Residualizer(data.covariates[:, sample_indices], len(sample_indices), blocks=blocks)
            resampled_x = residualizer.compute_residuals(x[:, sample_indices])
            resampled_y = residualizer.compute_residuals(full_data.y.values[:, sample_indices])
            simpls = Simpls(resampled_x, resampled_y, self.n_components_)
            bootstrap_coefs.append(simpls.compute_components(self.n_components_).coefs)
        if len(bootstrap_coefs) < 2:
            raise InputError(f"resamples must contain at least 2 resamples; got {len(bootstrap_coefs)}.")
        quantiles = np.quantile(bootstrap_coefs, [tail_probability, 1 - tail_probability], axis=0)
        bounds = quantiles * full_data.y.scales[:, None] / full_data.x.scales[active]

        coefficient = np.atleast_2d(self.coef_)[:, self.selected_].T.ravel()
        lower, upper = bounds.mT.reshape(2, -1)
        index = pd.Index(self.get_feature_names_out()[self.selected_[self.get_support()]], name="variable")
        if self.coef_.ndim == 2:
            index = pd.MultiIndex.from_product([index, self._output_names], names=["variable", "response"])
        columns = {"coefficient": coefficient, "descriptive_lower": lower, "descriptive_upper": upper}
        return pd.DataFrame({**columns, "corrected": np.where((lower < 0) & (upper > 0), 0, coefficient)}, index=index)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _to_unit_indices(rows: Any, fit_data: FitData) -> Array:
    """Convert a resample of the `rows` of X to one of units. Drawing each of its replicates once draws a unit once."""
    unit_ids = fit_data.design.unit_ids
    if unit_ids is None:
        return np.asarray(np.arange(fit_data.X.shape[0])[rows])
    unit_sizes = np.bincount(unit_ids)
    draw_counts = np.ceil(np.bincount(unit_ids[rows], minlength=len(unit_sizes)) / unit_sizes)
    return np.repeat(np.arange(len(unit_sizes)), draw_counts.astype(np.intp))


def _iter_bootstrap_indices(
    resamples: int, n_samples: int, clusters: Array | None, random_state: inputs.RandomState
) -> Iterator[Array]:
    """Yield the sample indices of `resamples` bootstrap draws of whole `clusters`."""
    all_indices = np.arange(n_samples)
    rng = np.random.default_rng(inputs.resolve_seed(random_state))
    cluster_ids = all_indices if clusters is None else clusters
    n_clusters = cluster_ids.max() + 1
    for _ in range(inputs.check_count("resamples", resamples, minimum=2)):
        cluster_counts = np.bincount(rng.integers(n_clusters, size=n_clusters), minlength=n_clusters)
        yield np.repeat(all_indices, cluster_counts[cluster_ids])


class SPLS(SparseRegression):
    """Sparse partial least squares, for one response or several.

    Each of K steps admits the predictors whose covariance with the residual exceeds eta times the largest, and refits
    PLS on all those admitted so far.

    Parameters
    ----------
    n_components : int
        K, from 1 to min(predictors, samples - 1 - covariates). Components beyond the data's rank change nothing.
    eta : float in [0, 1)
        0 is ordinary PLS; larger values select fewer variables.
    select : "pls2" or "simpls"
        Whether each step deflates the responses or the covariances.
    kappa : float in (0, 0.5]
        With several responses, the concavity of the problem that gives each direction.
    start : "constant" or "svd"
        With several responses, where the search for each direction starts. "constant" gives the results of R's `spls`,
        which can change when a column's sign is flipped; those of "svd" cannot.
    scale_x, scale_y : bool
        Whether to give each column unit variance. Coefficients and predictions are in the data's units either way.
    covariates : names or indices of columns of X
        Always in the model, and never shrunk.

    Attributes
    ----------
    coef_ : (columns,), or (responses, columns) for several responses
    intercept_ : float, or (responses,)
    standardized_coef_ : like `coef_`, in standard deviations of X and y after the covariates are removed
    selected_ : bool (columns,)
    x_weights_ : (columns, components); the standardised X times these gives `x_scores_`, which are orthonormal.
        There are fewer than K components if the selected variables' rank runs out.

    References
    ----------
    Chun H, Keleş S (2010). Journal of the Royal Statistical Society B 72:3-25. doi:10.1111/j.1467-9868.2009.00723.x

    de Jong S (1993). Chemometrics and Intelligent Laboratory Systems 18:251-263. doi:10.1016/0169-7439(93)85002-X

    Examples
    --------
    >>> from hdselect import SPLS, datasets
    >>> data = datasets.make_spls_design(random_state=0)
    >>> SPLS(n_components=1, eta=0.9).fit(data.X, data.y).get_support(indices=True).tolist()
    [0, 1, 2, 3, 4, 5, 6]
    """

    def __init__(
        self,
        n_components: int = 2,
        eta: float = 0.5,
        *,
        select: str = "pls2",
        kappa: float = 0.5,
        start: str = "constant",
        scale_x: bool = True,
        scale_y: bool = False,
        covariates: inputs.Covariates = None,
    ) -> None:
        self.n_components = n_components
        self.eta = eta
        self.select = select
        self.kappa = kappa
        self.start = start
        self.scale_x = scale_x
        self.scale_y = scale_y
        self.covariates = covariates

    def fit(self, X: Any, y: Any, groups: Any = None, strata: Any = None) -> Self:
        """Select and fit at the given K and eta.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_responses)
        groups : array of shape (n_samples,), optional
            Replicates are averaged, and matched sets are compared within the set.
        strata : array of shape (n_samples,), optional
            Sites, studies or batches. Each has its own baseline, so samples are compared only within a stratum.

        Returns
        -------
        self
        """
        etas = check_etas("eta", self.eta)
        if len(etas) > 1:
            raise InputError(f"eta must be one number; got {self.eta!r}. Use SPLSCV to choose among several.")
        fit_data, data = self._read_data(X, y, groups, strata)
        full_data = standardize_all(data)
        n_components = check_components("n_components", self.n_components, full_data, data.n_samples)
        self._fit_cell(fit_data, full_data, float(etas[0]), n_components)
        return self._finish_fit(X)
