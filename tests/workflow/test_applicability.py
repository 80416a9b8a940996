"""New samples that are unlike the training samples as a whole are flagged, and ordinary ones are not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cohort_cases import make_cohort, make_spectra, predict_with_notes, save_ridge_model
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import hdselect as hd
from hdselect.baselines import Lasso
from hdselect.stats.applicability import ApplicabilityDomain

GRID = np.arange(1100, 1900, 4.0)
FOREIGN_IDS = [f"S{row:03}" for row in range(15, 20)]


@pytest.fixture
def spectral_model():
    make_spectra(1, 20, GRID, np.repeat([0, 0.012], [15, 5])).to_csv("new.csv")
    return save_ridge_model(hd.read(make_spectra(0, 80, GRID), outcome="y", prepare="spectra"))


def fit_domain(values, cluster_ids=None):
    cluster_ids = np.arange(len(values)) if cluster_ids is None else cluster_ids
    return ApplicabilityDomain.fit(list(map(str, range(values.shape[1]))), values, cluster_ids, share_scale=False)


def compute_flagged_share(domain, values):
    return (domain.compute_ratios(values) > 1).any(axis=1).mean()


def test_domain_statistics_match_scikit_learn(rng):
    training, new = np.split(rng.normal(size=(120, 30)) @ rng.normal(size=(30, 30)), [100])
    domain = fit_domain(training)
    scaler = StandardScaler().fit(training)
    pca = PCA(len(domain.components)).fit(scaler.transform(training))
    scores = pca.transform(scaler.transform(new))
    t_squared = (scores**2 / pca.explained_variance_).sum(axis=1) * 100 / 99
    residuals = np.square(scaler.transform(new) - pca.inverse_transform(scores)).mean(axis=1)
    np.testing.assert_allclose((domain.compute_ratios(new) * domain.limits).T, [t_squared, residuals], rtol=1e-5)


@pytest.mark.parametrize(("sample_count", "feature_count"), [(30, 300), (100, 100), (200, 10), (50, 1)])
@pytest.mark.parametrize("distribution", ["normal", "lognormal"])
def test_domain_flags_few_samples_of_training_population(rng, sample_count, feature_count, distribution):
    shares = []
    for _ in range(5):
        values = getattr(rng, distribution)(size=(sample_count + 400, feature_count))
        domain = fit_domain(values[:sample_count])
        shares.append([compute_flagged_share(domain, part) for part in np.split(values, [sample_count])])
    assert np.mean(shares, axis=0).max() < 0.05


def test_domain_of_replicates_flags_few_new_subjects(rng):
    subjects = np.repeat(np.arange(25), 4)
    training = rng.normal(size=(25, 40))[subjects] + rng.normal(0, 0.05, (100, 40))
    assert compute_flagged_share(fit_domain(training, subjects), rng.normal(size=(400, 40))) < 0.05


def test_domain_extreme_sample_along_component_is_flagged_by_t_squared(rng):
    loadings = rng.normal(size=(1, 40))
    domain = fit_domain(rng.normal(size=(100, 1)) @ loadings + rng.normal(0, 0.1, (100, 40)))
    assert (domain.compute_ratios(10 * loadings) > 1).tolist() == [[True, False]]


def test_predict_command_foreign_peak_flags_those_samples(spectral_model, hdselect):
    output = hdselect("predict model.npz new.csv")
    predictions = pd.read_csv("predictions.csv", index_col=0)
    assert predictions.index[predictions["unlike_training"]].tolist() == FOREIGN_IDS
    assert predictions.loc[FOREIGN_IDS, "residual_ratio"].min() > 1
    assert "5 of 20 samples" in " ".join(output.split())


def test_predict_foreign_peak_issues_warning(spectral_model):
    with pytest.warns(hd.DataWarning, match="S015, S016"):
        spectral_model.predict("new.csv")


def test_validate_foreign_peak_flags_and_scores_those_samples(spectral_model):
    validation = hd.validate("model.npz", "new.csv", outcome="y")
    assert validation.predictions["unlike_training"].tolist() == [False] * 15 + [True] * 5
    assert "Unlike the training samples" in repr(validation)


def test_predict_with_few_absent_columns_flags_broken_correlation(rng):
    table = pd.DataFrame(rng.normal(size=(110, 3)) @ rng.normal(size=(3, 40)) + rng.normal(0, 0.1, (110, 40)))
    table = table.add_prefix("g")
    training = table[:100].assign(y=table["g0"][:100] + rng.normal(size=100))
    dataset = hd.read(training, outcome="y")
    model = hd.SavedModel.from_estimator(Lasso(random_state=0).fit(dataset.X, dataset.y), dataset)
    new = table[100:].drop(columns=table.columns.difference(model.columns)[:3])
    new.iloc[0] = np.diag(training[new.columns])  # Each value is that of another training sample.
    assert predict_with_notes(model, new)[0]["unlike_training"].tolist() == [True] + [False] * 9


def test_predict_with_model_columns_alone_says_that_nothing_was_checked():
    result = hd.analyse(hd.read(make_cohort(0).drop(columns="site"), outcome="y"), hd.Marginal(), jobs=1)
    predictions, notes = predict_with_notes(result.model, make_cohort(1)[result.model.columns])
    assert predictions.columns.tolist() == ["prediction"]
    assert not notes["applicability_unchecked"].warning


def test_saved_model_size_does_not_grow_with_unused_features(rng):
    table = pd.DataFrame(rng.normal(size=(80, 5000))).add_prefix("g")
    result = hd.analyse(
        hd.read(table.assign(y=table["g0"] + rng.normal(0, 0.3, 80)), outcome="y"), hd.Marginal(), jobs=1
    )
    assert Path(result.write("out", report=False), "model.npz").stat().st_size < 60_000
