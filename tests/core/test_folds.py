import numpy as np
import pytest
from sklearn.model_selection import KFold, LeaveOneOut

from hdselect import SPLSCV, InputError, SPLSClassifier
from hdselect.baselines import Lasso, PrecisionLasso
from hdselect.core.fit_data import FitData
from hdselect.core.folds import get_fold_ids, resolve_folds
from hdselect.core.outcomes import Continuous
from hdselect.datasets import make_sparse

DATA = make_sparse(20, 6, 2, random_state=0)
CV_FITTERS = {
    "lasso": lambda cv, **fit_params: Lasso(cv=cv, n_jobs=1).fit(DATA.X, DATA.y, **fit_params).cv_mean_,
    "precision": lambda cv, **fit_params: (
        PrecisionLasso(cv=cv, lambdas=[0.1, 1], n_jobs=1).fit(DATA.X, DATA.y, **fit_params).coef_
    ),
    "spls": lambda cv, **fit_params: SPLSCV(cv=cv, n_jobs=1).fit(DATA.X, DATA.y, **fit_params).mspe_,
    "classifier": lambda cv, **fit_params: (
        SPLSClassifier(cv=cv, max_components=2, etas=[0.5], n_jobs=1).fit(DATA.X, DATA.y > 0, **fit_params).error_rate_
    ),
}


@pytest.mark.parametrize("fit_with_cv", CV_FITTERS.values(), ids=CV_FITTERS)
def test_resolve_folds_any_estimator_accepts_same_cv_forms(fit_with_cv):
    np.testing.assert_allclose(fit_with_cv("loo"), fit_with_cv(LeaveOneOut()))
    np.testing.assert_allclose(fit_with_cv(np.repeat(list("abcd"), 5)), fit_with_cv(KFold(4)))
    with pytest.raises(InputError, match="one group in different folds"):
        fit_with_cv(KFold(4), groups=np.arange(20) % 10)


@pytest.mark.parametrize("seed", range(3))
def test_resolve_folds_with_zero_weight_rows_keeps_their_groups_whole(seed):
    groups = np.arange(30) // 3
    weights = (np.arange(30) % 3 > 0) & (groups != 4)
    fit_data = FitData(np.zeros((30, 1)), Continuous(np.arange(30.0), weights.astype(float)), np.arange(0)).with_design(
        groups, None
    )
    fold_ids = get_fold_ids(resolve_folds(3, fit_data, np.random.default_rng(seed)), 30).reshape(10, 3)
    assert not np.ptp(fold_ids, axis=1).any()
    assert np.bincount(np.delete(fold_ids[:, 0], 4)).tolist() == [3, 3, 3]
