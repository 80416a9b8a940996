"""A minimal `Selector` subclass, with everything that a new method must implement."""

import numpy as np

from hdselect.core.refit import fit_covariates_and_intercept
from hdselect.core.selector import Selector


class TopCorrelations(Selector):
    def __init__(self, size=2, covariates=None):
        self.size = size
        self.covariates = covariates

    def fit(self, X, y):
        fit_data = self._read_problem(X, y)
        columns = fit_data.get_columns(fit_data.candidate_indices)
        y = fit_data.outcome.values
        correlations = np.corrcoef(columns.T, y)[-1, :-1]
        selected = np.abs(correlations) >= np.sort(np.abs(correlations))[-self.size]
        self.correlations_ = fit_data.expand_to_all_features(correlations)
        self.selected_ = fit_data.expand_to_all_features(selected)
        self.coef_, self.intercept_ = fit_covariates_and_intercept(
            fit_data, selected * correlations * y.std() / columns.std(axis=0)
        )
        return self._finish_fit(X)

    def _evidence(self):
        return {"correlation": self.correlations_}

    def _strength(self):
        return np.abs(self.correlations_)
