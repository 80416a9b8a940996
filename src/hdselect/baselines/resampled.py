"""The base class of the resampling baselines."""

from abc import abstractmethod
from typing import Any, Self

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Binary, Continuous, Survival
from hdselect.core.refit import fit_covariates_and_intercept
from hdselect.core.selector import Selector
from hdselect.kernels.enet.cross_validation import N_FOLDS, PenaltyGrid
from hdselect.resampling.bootstrap import check_cluster_count

LASSO_GRID = PenaltyGrid(l1_ratios=(1.0,))
# Replaces an importance of zero, so that its reciprocal is finite. The value is that of the Hi-LASSO authors' program.
MIN_IMPORTANCE = 1e-10


class ResampledSelector(Selector):
    """Base class of selectors that fit elastic nets to bootstrap samples of rows and random subsets of features."""

    random_state: inputs.RandomState

    _accepts_sparse = True
    outcome_types = (Continuous, Binary, Survival)
    _min_samples = N_FOLDS

    @abstractmethod
    def _select_features(self, fit_data: FitData, seed: int) -> tuple[Array, Array]:
        """Return, per candidate feature, the selection mask and the coefficients in the original units."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, strata: Any = None) -> Self:
        """Fit the bootstrap replicates and select.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            For survival, a structured array or a table with the columns `time` and `event`.
        sample_weight : array of shape (n_samples,), optional
        groups : array of shape (n_samples,), optional
            Samples of one group are drawn and held out together. Replicates are averaged, and matched sets are compared
            within the set.
        strata : array of shape (n_samples,), optional
            Sites, studies or batches. Each has its own baseline, so samples are compared only within a stratum.

        Returns
        -------
        self
        """
        fit_data = self._read_problem(X, y, sample_weight, groups, strata).units
        check_cluster_count(fit_data)
        is_selected, coefs = self._select_features(fit_data, inputs.resolve_seed(self.random_state))
        self.selected_ = fit_data.expand_to_all_features(is_selected)
        self.coef_, self.intercept_ = fit_covariates_and_intercept(fit_data, coefs * is_selected)
        return self._finish_fit(X)
