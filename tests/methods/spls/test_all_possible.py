"""AllPossibleSPLS: the grid against single fits, and the cut-off against known supports."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from spls_cases import fit_least_squares, load_gasoline, load_reference_data, make_correlated_data, make_spectra

from benchmarks import adversarial_designs, null_designs
from benchmarks.spls_designs import load_brain_volumes, make_shared_nuisance_data
from hdselect import SPLS, AllPossibleSPLS, datasets, metrics


def make_degenerate_data(name):
    X, y = make_correlated_data(30, 70)
    if name == "repeated rows":
        X[20:] = X[:10]
    elif name == "low rank":
        X = X[:, :6] @ np.random.default_rng(0).normal(size=(6, 70))
    elif name == "sums and constants":
        X = np.column_stack([X[:, :9], X[:, :3].sum(axis=1), np.zeros(30), X[:, 4]])
    return X, y


@pytest.mark.parametrize(
    ("name", "scale_x"),
    [("wide", True), ("wide", False), ("repeated rows", True), ("low rank", True), ("sums and constants", True)],
)
def test_grid_each_cell_equals_single_fit(name, scale_x):
    X, y = make_degenerate_data(name)
    params = {"covariates": [5], "scale_x": scale_x}
    model = AllPossibleSPLS(max_components=11, etas=(0.9, 0.1, 0.5), test="none", **params).fit(X, y)
    cells = [[SPLS(k, eta, **params).fit(X, y) for k in model.components_] for eta in model.etas_]
    is_selected = np.array([[cell.selected_ for cell in row] for row in cells])
    assert_array_equal(model.entry_step_[:, None] <= model.components_[:, None], is_selected)
    assert_array_equal(model.n_selected_, is_selected.sum(axis=2))
    assert_allclose(model.grid_coef_, [[cell.standardized_coef_ for cell in row] for row in cells], atol=1e-9)
    assert_allclose(model.percent_chosen_, 100 * is_selected.mean(axis=(0, 1)))
    is_unsaturated = is_selected.sum(axis=2) < (np.ptp(X, axis=0) > 0).sum() - 1
    assert_allclose(model.percent_unsaturated_, 100 * is_selected[is_unsaturated].mean(axis=0))
    assert_allclose(model.predict(X), np.mean([cell.predict(X) for row in cells for cell in row], axis=0))


def test_grid_by_default_spans_all_features_or_ten_components():
    X, y = load_reference_data("paper_design")
    model = AllPossibleSPLS(test="none").fit(np.column_stack([X, np.zeros(100)]), y)
    assert model.grid_coef_.shape == (9, 27, 28)
    assert np.isnan(model.mean_nonzero_coef_[-1])
    slopes = fit_least_squares(X, y)[0]
    assert_allclose(model.grid_coef_[0, -1, :27], slopes * X.std(axis=0) / y.std(), atol=1e-11)
    assert AllPossibleSPLS(test="none").fit(*load_reference_data("wide")).components_[-1] == 10


def test_grid_exceeding_memory_raises():
    with pytest.raises(MemoryError, match="Lower max_components"):
        AllPossibleSPLS(etas=np.linspace(0, 0.9, 10**6)).fit(*make_correlated_data(12, 50_000))


def test_grid_near_full_rank_is_invariant_to_sample_order():
    X, y = load_reference_data("wide")
    order = np.random.default_rng(0).permutation(40)
    model = AllPossibleSPLS(max_components=39, test="none")
    assert_array_equal(model.fit(X, y).percent_chosen_, model.fit(X[order], y[order]).percent_chosen_)


@pytest.mark.slow
def test_fit_on_paper_design_matches_published_results():
    results = []
    for seed in range(60):
        design = datasets.make_spls_design(random_state=seed)
        model = AllPossibleSPLS(random_state=seed, n_jobs=1).fit(design.X, design.y)
        assert_array_equal(model.selected_, model.q_values_ <= 0.05)
        results.append([model.percent_chosen_, model.mean_nonzero_coef_, model.selected_, model.coef_ < 0])
    percent, estimate, selected, negative = np.add.reduceat(np.mean(results, axis=0), [0, 7, 17], axis=1) / [7, 10, 10]
    assert_allclose(percent, [100, 96.5, 90], atol=0.75)
    assert_allclose(estimate, [0.145, -0.010, 0], atol=0.003)
    assert selected[0] == 1
    assert selected[1] > 0.95
    assert selected[2] < 0.1 + 3 * 0.033
    assert negative[1] > 0.88


@pytest.mark.slow
def test_selection_under_null_controls_error_rate():
    false_positives = []
    for seed, (X, y, options, fit_params) in enumerate(
        null_designs.generate_cases(560, 36, 20, ("linear", "logistic"))
    ):
        if "sample_weight" not in fit_params:
            model = AllPossibleSPLS(max_components=1, n_permutations=19, random_state=seed, n_jobs=1, **options)
            false_positives.append(model.fit(X, y, **fit_params).selected_.any())
    null_designs.assert_false_positive_rate(false_positives)


@pytest.mark.slow
def test_refit_on_selection_equals_cross_validated_pls():
    X, y = make_correlated_data(50, 30)
    model = AllPossibleSPLS(random_state=0).fit(X, y)
    X_selected = X[:, model.selected_]
    component_counts = range(1, X_selected.shape[1] + 1)
    errors = [
        np.mean((cross_val_predict(PLSRegression(k), X_selected, y, cv=LeaveOneOut()) - y) ** 2)
        for k in component_counts
    ]
    assert model.n_components_ == 1 + np.argmin(errors)
    assert_allclose(model.predict(X), PLSRegression(model.n_components_).fit(X_selected, y).predict(X_selected))
    assert not model.coef_[~model.selected_].any()


def test_predict_with_empty_selection_uses_covariates():
    X = make_correlated_data(40, 6)[0]
    noise = np.linalg.svd(np.column_stack([X, np.ones(40)]))[0][:, -1]
    y = X[:, 0] + noise + 1e-6 * X[:, 1]
    model = AllPossibleSPLS(covariates=[0], random_state=0).fit(X, y)
    slopes, intercept = fit_least_squares(X[:, :1], y)
    assert not model.selected_.any()
    assert model.percent_chosen_.max() == 100
    assert_allclose(model.predict(X), X[:, :1] @ slopes + intercept)


def test_summary_with_fixed_seed_is_sorted_and_reproducible():
    X, y = make_correlated_data(120, 40)
    summary = AllPossibleSPLS(random_state=3, n_jobs=1).fit(X, y).summary()
    assert list(summary.columns[:3]) == ["selected", "coefficient", "percent_chosen"]
    assert summary["percent_chosen"].is_monotonic_decreasing
    assert_array_equal(summary["selected"], summary["round"] > 0)
    pd.testing.assert_frame_equal(summary, AllPossibleSPLS(random_state=3, n_jobs=2).fit(X, y).summary())


def test_fit_with_binary_outcome_matches_lda_direction():
    X, y = make_correlated_data(200, 8)
    labels = np.where(y > 0.5, "case", "well")
    model = AllPossibleSPLS(logistic=True, random_state=0).fit(X, labels)
    X_selected = X[:, model.selected_]
    scores = PLSRegression(model.n_components_).fit(X_selected, labels == "well").transform(X_selected)
    expected = LinearDiscriminantAnalysis().fit(scores, labels).decision_function(scores)
    assert np.corrcoef(model.decision_function(X), expected)[0, 1] == pytest.approx(1)
    assert model.score(X, labels) > 0.8


def estimate_false_discovery_rate(design):
    proportions = []
    for seed in range(30):
        X, y, params, support = design(np.random.default_rng(seed))
        selected = AllPossibleSPLS(max_components=1, random_state=seed, n_jobs=1, **params).fit(X, y).selected_
        assert selected[support].mean() > 0.3
        proportions.append(metrics.false_discovery_share(support, selected))
    return np.mean(proportions)


@pytest.mark.slow
@pytest.mark.parametrize("design", [adversarial_designs.make_collider, make_shared_nuisance_data])
def test_step_down_with_collider_controls_false_discoveries(design):
    assert estimate_false_discovery_rate(design) < 0.1 + 0.05  # Twice the simulation's error, at the documented level.


def test_step_down_with_masked_effect_selects_both_features():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 30))
    X[:, 0] += X[:, 1]
    y = X[:, 0] - X[:, 1] + 0.5 * rng.normal(size=200)
    assert AllPossibleSPLS(random_state=0, n_jobs=1).fit(X, y).selected_[:2].all()


@pytest.mark.slow
def test_selection_with_outlier_sample_keeps_level_and_power():
    n_false_positives = n_true_positives = 0
    for seed in range(30):
        X, y, _ = adversarial_designs.make_outlier_sample(np.random.default_rng(seed))
        model = AllPossibleSPLS(max_components=1, random_state=seed, n_jobs=1)
        n_false_positives += model.fit(X, y).selected_.any()
        n_true_positives += model.fit(X, y + np.r_[0, X[1:, 0]]).selected_[0]
    assert n_false_positives <= 5
    assert n_true_positives >= 27


def test_factor_round_with_scatter_selects_band_and_predicts():
    X, y = make_spectra(np.random.default_rng(0), 160)
    model = AllPossibleSPLS(random_state=0, n_jobs=1).fit(X[:60], y[:60])
    assert model.factor_round_
    assert model.selected_[98:103].all()
    assert model.score(X[60:], y[60:]) > 0.9


def test_refit_without_scaling_equals_unscaled_pls():
    X, y = make_correlated_data(50, 30)
    model = AllPossibleSPLS(scale_x=False, random_state=0).fit(X, y)
    X_selected = X[:, model.selected_]
    assert_allclose(
        model.predict(X), PLSRegression(model.n_components_, scale=False).fit(X_selected, y).predict(X_selected)
    )


def test_fit_on_brain_volumes_recovers_simulated_effects(shared):
    X, y = load_brain_volumes(shared)
    model = AllPossibleSPLS(covariates=["age", "sex"], random_state=0)
    summary = model.fit(X, y).summary()
    assert (summary["percent_chosen"] == 0).sum() == 4
    order = np.random.default_rng(0).permutation(len(X))
    assert_array_equal(model.percent_chosen_.copy(), model.fit(X.iloc[order], y.iloc[order]).percent_chosen_)

    true_features = ["Left-Hippocampus", "CC_Central"]
    signal = (X[true_features] / X[true_features].std()) @ [1, -1]
    summary = model.fit(X, y / y.std() + 0.7 * signal).summary()
    assert set(summary.index[:2]) == set(true_features)
    assert summary.loc[true_features, "selected"].all()
    assert np.sign(summary.loc[true_features, "coefficient"]).tolist() == [1, -1]


def test_fit_on_gasoline_predicts_held_out_samples(shared):
    X, y = load_gasoline(shared)
    model = AllPossibleSPLS(random_state=0).fit(X[:50], y[:50])
    assert model.score(X[50:], y[50:]) > 0.95
    assert model.selected_.mean() > 0.25
