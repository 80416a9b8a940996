from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import raw_data
from hdselect import InputError
from hdselect.preprocessing import Counts, Intensities, Microbiome
from hdselect.preprocessing.depth import compute_thinned_logs
from hdselect.preprocessing.sample_info import SampleInfo

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference" / "edger"


def compute_t_statistics(transformed, y):
    return np.nan_to_num(stats.ttest_ind(transformed[y == 1], transformed[y == 0]).statistic)


def test_counts_reference_data_matches_edger():
    counts, expected = (
        pd.read_csv(REFERENCE_DIRECTORY / name, index_col=0).T for name in ("counts.csv", "log_cpm.csv")
    )
    transformer = Counts(min_count=0)
    np.testing.assert_allclose(transformer.fit_transform(counts), expected.drop(columns="factor"), rtol=1e-7)
    np.testing.assert_allclose(transformer.factors_, expected["factor"], rtol=1e-7)


def test_feature_filter_keeps_small_class_marker_and_drops_single_sample_feature():
    X = raw_data.make_counts(0)[0].assign(marker=[500] * 5 + [0] * 35, sporadic=[500] + [0] * 39)
    for transformer in (Counts(), Microbiome()):
        assert {"marker", "sporadic"} & set(transformer.fit(X).get_feature_names_out()) == {"marker"}


def test_counts_empty_library_error_names_sample():
    X = raw_data.make_counts(0)[0]
    X.loc["s2"] = 0
    with pytest.raises(InputError, match="Sample s2 has no reads"):
        Counts().fit(X)


@pytest.mark.parametrize("prior", [0.5, 2])
def test_compute_thinned_logs_matches_binomial_expectation(prior):
    counts = np.array([0, 1, 2, 7, 31, 50, 900])
    expected = [stats.binom(count, 0.2).expect(lambda reads: np.log(reads + prior)) for count in counts]
    np.testing.assert_allclose(compute_thinned_logs(counts[None], np.array([0.2]), prior)[0], expected, atol=5e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize(
    ("transformer", "make_data"),
    [
        (Counts(), lambda seed, **options: raw_data.make_counts(seed, 300, 600, depth=0.15, **options)),
        (Microbiome(), lambda seed, **options: raw_data.make_microbiome_counts(seed, 300, depth=0.2, **options)),
        (Intensities(), lambda seed, **options: raw_data.make_intensities(seed, 60, loading=-1, **options)),
    ],
    ids=["counts", "microbiome", "intensities"],
)
def test_transformer_confounded_depth_is_removed_and_effects_remain(transformer, make_data):
    mean_squared_t = [
        np.mean(compute_t_statistics(transformer.fit_transform(X, y).to_numpy(), y) ** 2)
        for X, y in map(make_data, range(4))
    ]
    assert np.mean(mean_squared_t) < 1.15
    X, y = make_data(9, n_informative=3)
    assert (compute_t_statistics(transformer.fit_transform(X, y).to_numpy(), y)[:3] > 3).all()


def test_microbiome_equal_depths_gives_plain_log_ratios():
    X = np.random.default_rng(0).multinomial(500, np.arange(1, 21) / 210, 30)
    logs = np.log(X + 0.5)
    np.testing.assert_allclose(Microbiome().fit_transform(X), logs - logs.mean(axis=1, keepdims=True))
    transformer = Microbiome().fit(X / 500)
    np.testing.assert_allclose(transformer.transform(X / 5), logs - logs.mean(axis=1, keepdims=True))
    with pytest.raises(InputError, match="are proportions"):
        Microbiome().fit(X).transform(X / 500)


def test_intensities_logged_input_matches_raw_input():
    X = raw_data.make_intensities(0)[0]
    pd.testing.assert_frame_equal(Intensities().fit_transform(np.log2(X[X > 0])), Intensities().fit_transform(X))


def test_intensities_sporadic_missing_values_are_not_imputed_as_outliers():
    X = raw_data.make_intensities(0)[0]
    brightest = X.median().idxmax()
    X.loc["s0", brightest] = 0
    assert Intensities().fit_transform(X)[brightest].std() < 0.8
    rng = np.random.default_rng(0)
    complete = 2 ** (rng.normal(25, 2, 300) + rng.normal(0, 0.3, (20, 300)))
    transformer = Intensities()
    transformed = transformer.fit_transform(np.where(rng.random(complete.shape) < 0.2, np.nan, complete))
    assert not transformer.gaps_are_low_
    assert np.abs(transformed - np.log2(complete)).max() < 1.5


def test_is_associated_with_grouped_null_controls_false_positives():
    rng = np.random.default_rng(0)
    pairs = np.repeat(np.arange(20), 2)
    y = np.tile([0, 1], 20)
    for outcome in (y, pairs % 2, np.array(list("abcd"))[pairs % 4]):
        sample_info = SampleInfo.from_fit_arguments(outcome, pairs, 40)
        measures = rng.normal(0, 3, (300, 20))[:, pairs] + rng.normal(size=(300, 40))
        assert np.mean([sample_info.is_associated_with(measure) for measure in measures]) < 0.09
    assert SampleInfo.from_fit_arguments(y, pairs, 40).is_associated_with(measures[0] + 2 * y)


def test_microbiome_proportions_match_underlying_counts():
    X, y = raw_data.make_microbiome_counts(0, depth=0.2)
    percentages = (100 * X.div(X.sum(axis=1), axis=0)).round(4)
    fitted = Microbiome().fit(percentages, y)
    np.testing.assert_allclose(fitted.transform(percentages), Microbiome().fit_transform(X, y), atol=0.01)
    np.testing.assert_allclose(fitted.transform(percentages[:1] / 100), fitted.transform(percentages)[:1])
    assert Microbiome().fit(np.random.default_rng(0).dirichlet(np.ones(50), 20)).common_depth_ is None
