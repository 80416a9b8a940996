"""The transformers follow scikit-learn's conventions."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks import raw_data
from hdselect import Marginal
from hdselect.preprocessing import Counts, Intensities, Log2, Microbiome, Spectra

# The checks' values are below 10, so the default `min_count` would rightly leave no gene.
TRANSFORMERS = [
    Counts(min_count=0),
    Microbiome(),
    Intensities(),
    Intensities(logged=False),
    Spectra(),
    Log2(),
    Log2(offset=100),
]


def get_expected_failures(transformer):
    if isinstance(transformer, Counts | Microbiome):
        reason = "A row of the check's data holds only zeros, and a sample without reads has no composition."
        return {"check_estimators_dtypes": reason}
    if isinstance(transformer, Spectra):
        return {"check_estimators_pickle": "A row of the check's data is all NaN, which cannot be interpolated."}
    return {}


@pytest.mark.slow
@parametrize_with_checks(TRANSFORMERS, expected_failed_checks=get_expected_failures, xfail_strict=True)
def test_transformer_estimator_check_passes(estimator, check):
    check(estimator)


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32])
def test_transformer_pickled_with_any_dtype_matches_float64(transformer, dtype):
    """Cover the exempted checks, on data without an empty sample."""
    X = raw_data.make_counts(0, n_features=30)[0].to_numpy(dtype)
    restored = pickle.loads(pickle.dumps(clone(transformer).fit(X)))
    np.testing.assert_allclose(restored.transform(X), clone(transformer).fit_transform(X.astype(float)))


@pytest.mark.parametrize("transformer", [Counts(), Microbiome(), Intensities(), Spectra(), Log2()], ids=repr)
def test_pipeline_routed_groups_cross_validates(transformer):
    X, y = raw_data.make_counts(0, n_features=30, n_informative=5)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(transformer, Marginal())
        scores = cross_validate(pipeline, X, y, cv=GroupKFold(2), params={"groups": np.arange(40) // 2})
    assert np.isfinite(scores["test_score"]).all()


def test_pipeline_routed_groups_reach_both_steps():
    X, y = raw_data.make_counts(0)
    order = np.argsort(y, kind="stable")
    groups = np.empty(40, dtype=int)
    groups[order] = np.arange(40) % 20
    # Depth follows the outcome within each pair, but the spread between pairs hides that from an unpaired test.
    depths = 1.3**groups * np.where(y == 1, 1.3, 1)
    X = np.random.default_rng(0).poisson(depths[:, None] * np.full(100, 50))
    assert Counts().fit(X, y).common_depth_ is None
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(Counts(), Marginal()).fit(X, y, groups=groups)
    assert pipeline[0].common_depth_ is not None
    expected = Marginal().fit(Counts().fit_transform(X, y, groups), y, groups=groups)
    np.testing.assert_array_equal(pipeline[1].p_values_, expected.p_values_)
