"""Behaviour that all the transformers share."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from benchmarks import raw_data
from hdselect import InputError
from hdselect.preprocessing import Counts, Intensities, Log2, Microbiome, Spectra, restore

CASES = {
    "counts": (Counts(), lambda: raw_data.make_counts(0, n_informative=5)),
    "thinned counts": (Counts(), lambda: raw_data.make_counts(0, n_informative=5, depth=0.3)),
    "microbiome": (Microbiome(), lambda: raw_data.make_microbiome_counts(0, n_informative=15)),
    "intensities": (Intensities(), lambda: raw_data.make_intensities(0, n_informative=5, loading=-1)),
    "spectra": (Spectra(), lambda: raw_data.make_spectra(0)),
    "log2": (Log2(), lambda: raw_data.make_counts(0, n_features=20, n_informative=5)),
}


@pytest.fixture(params=CASES)
def case(request):
    transformer, make_data = CASES[request.param]
    X, y = make_data()
    X = X.astype(float)
    X.iloc[3, 2] = np.nan
    return clone(transformer), X, y


def test_transform_single_sample_matches_fit_transform(case):
    transformer, X, y = case
    original = X.copy()
    transformed = transformer.fit_transform(X, y)
    assert np.isfinite(transformed.to_numpy()).all()
    assert transformed.columns.tolist() == transformer.get_feature_names_out().tolist()
    for row in (0, 3):
        pd.testing.assert_frame_equal(transformer.transform(X.iloc[[row]]), transformed.iloc[[row]])
    pd.testing.assert_frame_equal(X, original)


def test_restore_json_state_reproduces_transformer(case):
    transformer, X, y = case
    state = transformer.fit(X, y).state()
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    assert all(array.dtype != object for array in arrays.values())
    restored = restore(json.loads(json.dumps({name: state[name] for name in state.keys() - arrays})) | arrays)
    pd.testing.assert_frame_equal(restored.transform(X), transformer.transform(X))
    assert restored.describe() == transformer.describe()


def test_pipeline_array_input_predicts_outcome(case):
    transformer, X, y = case
    assert cross_val_score(make_pipeline(transformer, Ridge(1e-3)), X.to_numpy(), y, cv=2).mean() > 0.2


@pytest.mark.parametrize("transformer", [Counts(), Microbiome(), Intensities(), Log2()], ids=repr)
def test_fit_negative_value_error_names_cell(transformer):
    X = raw_data.make_counts(0)[0]
    X.loc["s4", "g7"] = -3
    with pytest.raises(InputError, match="g7 of sample s4 is -3"):
        transformer.fit(X)


def test_log2_default_offset_is_added_only_for_zeros():
    assert Log2().fit_transform([[1, 8], [4, 2]]).tolist() == [[0, 3], [2, 1]]
    assert Log2().fit([[2, 8], [4, 2]]).transform([[0, np.nan]]).tolist() == [[1, 2]]
    assert Log2().fit([[0, 0.5], [0.002, 0.1]]).offset_ == 0.001
