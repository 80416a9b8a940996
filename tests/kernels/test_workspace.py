"""A fit must not depend on uninitialised memory: replicates reuse a workspace, each with its own layout."""

import numpy as np
import pytest

from hdselect import HiLasso, datasets, enet_path
from hdselect.kernels.enet import path, state
from hdselect.resampling import bootstrap


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_solver_nan_filled_workspace_gives_same_results(family, monkeypatch):
    data = datasets.make_sparse(45, 200, correlation=0.95, random_state=0)
    y = {"gaussian": data, "binomial": data.binary(), "cox": data.survival(random_state=0)}[family].y

    def fit_models():
        model = HiLasso(L=4, logistic=family == "binomial", n_permutations=1, random_state=0).fit(data.X, y)
        paths = [enet_path(data.X, y, family=family, l1_ratio=l1_ratio).coefs for l1_ratio in (1, 0.02)]
        return np.vstack([model.importances_, model.bootstrap_coef_, *paths])

    allocate = state.allocate_workspace

    def allocate_nan_workspace(*shape):
        memory = allocate(*shape)
        memory.floats[:] = np.nan
        return memory

    expected = fit_models()
    for module in (bootstrap, path):
        monkeypatch.setattr(module, allocate.__name__, allocate_nan_workspace)
    np.testing.assert_array_equal(fit_models(), expected)
