"""`harmonize`: a new cohort, or each stratum, is standardised to the training scale without its outcomes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cohort_cases import GENES, make_cohort, predict_with_notes, save_ridge_model

import hdselect as hd

SAVED_DIRECTORY = Path(__file__).parents[1] / "reference" / "saved"


@pytest.fixture
def training():
    return make_cohort(0).drop(columns="site")


@pytest.fixture
def model(training):
    return save_ridge_model(hd.read(training, outcome="y", covariates="age"))


@pytest.fixture
def other_platform():
    return make_cohort(1, shift=9, scale=3, site="N").drop(columns="site")


@pytest.fixture
def sites():
    return pd.concat([make_cohort(2, 40), make_cohort(3, 40, 8, 4, "B"), make_cohort(4, 40, -5, 0.3, "C")])


def read_sites(table, **options):
    return hd.read(table, outcome="y", covariates="age", strata="site", **options)


def standardize(table, reference):
    """Return `table` with the genes' moments of `reference`, by pandas."""
    genes = table[GENES]
    return table.assign(**((genes - genes.mean()) / genes.std() * reference[GENES].std() + reference[GENES].mean()))


def predict(model, table, **options):
    return predict_with_notes(model, table, **options)[0]["prediction"].to_numpy()


def test_predict_harmonize_standardizes_measurements_and_keeps_other_columns(model, training, other_platform):
    new = other_platform.assign(age=other_platform["age"] + 5)
    predictions, notes = predict_with_notes(model, new, harmonize=True)
    np.testing.assert_allclose(predictions["prediction"], predict(model, standardize(new, training)))
    assert "like case mix" in notes["harmonized"].text


def test_predict_on_other_scale_offers_harmonize_first(model, other_platform):
    with pytest.raises(hd.InputError, match=r"another scale.*harmonize=True.*extrapolate=True"):
        model.predict(other_platform)


def test_predict_harmonize_with_rescaled_covariate_raises_without_offering_it(model, other_platform):
    with pytest.raises(hd.InputError, match="age is on another scale") as error:
        model.predict(other_platform.assign(age=other_platform["age"] * 12), harmonize=True)
    assert "harmonize" not in str(error.value)


@pytest.mark.parametrize("sample_count", [1, 9])
def test_predict_harmonize_small_cohort_raises(model, other_platform, sample_count):
    with pytest.raises(hd.InputError, match=f"at least 10 samples.* has {sample_count}"):
        model.predict(other_platform.head(sample_count), harmonize=True)


def test_predict_harmonize_imputes_missing_values_on_training_scale(model, training, other_platform):
    other_platform.iloc[:20, 0] = np.nan
    expected = predict(model, standardize(other_platform, training))
    np.testing.assert_allclose(predict(model, other_platform, harmonize=True), expected)


def test_predict_harmonize_excludes_missing_values_of_prepared_assay(training, other_platform):
    def exponentiate(table):
        return (2 ** table[GENES]).assign(y=table["y"])

    model = save_ridge_model(hd.read(exponentiate(training), outcome="y", prepare="log2"))
    other_platform.iloc[:20, 0] = np.nan
    expected = predict(model, exponentiate(standardize(other_platform, training)))
    np.testing.assert_allclose(predict(model, exponentiate(other_platform), harmonize=True), expected)


def test_predict_harmonize_gross_outlier_leaves_other_samples_unchanged(model, other_platform):
    expected = predict(model, other_platform, harmonize=True)
    other_platform.iloc[0, 0] = 1234.5
    predictions, notes = predict_with_notes(model, other_platform, harmonize=True)
    np.testing.assert_allclose(predictions["prediction"][1:], expected[1:], atol=0.1)
    assert notes["outside_training_range"].items == [1]


def test_predict_harmonize_with_sentinel_values_raises(model, other_platform):
    other_platform.iloc[:8, 0] = -999
    with pytest.raises(hd.InputError, match="g0 holds -999"):
        model.predict(other_platform, harmonize=True)


def test_predict_harmonize_constant_variable_gets_training_mean(model, training, other_platform):
    predictions, notes = predict_with_notes(model, other_platform.assign(g0=7.1), harmonize=True)
    expected = predict(model, standardize(other_platform, training).assign(g0=training["g0"].mean()))
    np.testing.assert_allclose(predictions["prediction"], expected)
    assert notes["constant_in_cohort"].items == ["g0"]


def test_predict_harmonize_with_strata_standardizes_each_cohort(model, sites):
    expected = np.concatenate([predict(model, cohort, harmonize=True) for _, cohort in sites.groupby("site")])
    actual = predict(model, sites.drop(columns="site"), samples=sites[["site"]], harmonize=True, strata="site")
    np.testing.assert_allclose(actual, expected)


def test_predict_harmonize_with_absent_strata_column_raises(model, other_platform):
    with pytest.raises(hd.InputError, match="no column 'lab'"):
        model.predict(other_platform, harmonize=True, strata="lab")


def test_predict_harmonize_known_site_ignores_baseline_of_unstandardized_values(sites):
    model = save_ridge_model(read_sites(sites))
    new = make_cohort(5, shift=8, scale=4, site="B")
    expected = predict(model, new.assign(site="new"), harmonize=True)
    np.testing.assert_allclose(predict(model, new, harmonize=True), expected)


@pytest.mark.parametrize("name", ["format_1", "format_2"])
def test_predict_harmonize_with_earlier_format_names_missing_moments(name):
    directory = SAVED_DIRECTORY / name
    with pytest.raises(hd.InputError, match=r"mean and standard deviation in training.*earlier release"):
        hd.load(directory).predict(directory / "new_samples.csv", harmonize=True)


def test_validate_harmonize_scores_other_platform_without_its_outcomes(model, other_platform):
    validation = hd.validate("model.npz", other_platform, outcome="y", harmonize=True)
    permuted = other_platform.assign(y=other_platform["y"].to_numpy()[::-1])
    other = hd.validate("model.npz", permuted, outcome="y", harmonize=True)
    assert validation.score > 0.85
    np.testing.assert_array_equal(validation.predictions["prediction"], other.predictions["prediction"])
    assert "like case mix" in validation.content.caveats[0]


@pytest.mark.parametrize("strata", [None, "site"])
def test_validate_harmonize_recalibrated_model_predicts_single_sample_as_in_cohort(model, strata):
    new = pd.concat([make_cohort(7, 40, 9, 3, "M"), make_cohort(8, 40, 12, 2, "N")])
    new.iloc[:10, 0] = np.nan
    directory = hd.validate("model.npz", new, outcome="y", harmonize=True, strata=strata, recalibrate=True).write("v")
    recalibrated = hd.load(next(directory.glob("*.npz")))
    expected = predict(recalibrated, new, harmonize=True)
    np.testing.assert_allclose(predict(recalibrated, new), expected)
    np.testing.assert_allclose(predict(recalibrated, new.iloc[[50]]), expected[50])


def test_read_harmonize_gives_each_stratum_pooled_moments(sites):
    X = read_sites(sites, harmonize=True).X
    by_site = X[GENES].groupby(sites["site"])
    pooled_stds = np.sqrt(sites.groupby("site")[GENES].var().mean())
    np.testing.assert_allclose(by_site.mean(), np.tile(sites[GENES].mean(), (3, 1)))
    np.testing.assert_allclose(by_site.std(), np.tile(pooled_stds, (3, 1)))
    pd.testing.assert_frame_equal(X.drop(columns=GENES), read_sites(sites).X.drop(columns=GENES))


def test_read_harmonize_small_stratum_raises(sites):
    with pytest.raises(hd.InputError, match="in each site, but C has 6"):
        read_sites(sites.head(86), harmonize=True)


def test_read_harmonize_without_strata_changes_nothing_and_says_so(training):
    dataset = hd.read(training, outcome="y", harmonize=True)
    pd.testing.assert_frame_equal(dataset.X, hd.read(training, outcome="y").X)
    assert "changed no value" in dataset.notes[-1].text


@pytest.mark.parametrize("prepare", ["none", "log2"])
@pytest.mark.parametrize("test_rows", [np.arange(0, 120, 4), np.arange(80, 120)], ids=["random", "site"])
def test_split_harmonized_dataset_equals_reading_training_rows_and_predicting(sites, test_rows, prepare):
    table = sites.drop(columns=["sex", "mutated"])
    if prepare == "log2":
        table[GENES] = 2 ** table[GENES]
    else:
        table.iloc[::7, 1] = np.nan
    train_rows = np.setdiff1d(np.arange(120), test_rows)
    training, X_test = read_sites(table, harmonize=True, prepare=prepare).split(train_rows, test_rows)
    expected = read_sites(table.iloc[train_rows], harmonize=True, prepare=prepare)
    pd.testing.assert_frame_equal(training.X, expected.X)

    model = save_ridge_model(expected)
    new = table.iloc[test_rows]
    is_new_site = new["site"].nunique() == 1
    linear_predictor = X_test[model.variables] @ model.coef + model.intercept
    expected_predictions = model.baselines.add_offsets(linear_predictor, model.baselines.get_indices(new["site"]))
    np.testing.assert_allclose(predict(model, new, harmonize=is_new_site), expected_predictions)


def test_predict_harmonized_model_single_sample_of_known_site_matches_training(sites):
    model = save_ridge_model(read_sites(sites, harmonize=True))
    np.testing.assert_allclose(predict(model, sites.iloc[[50]].assign(site="b")), predict(model, sites)[50])


@pytest.mark.parametrize("labels", [{}, {"site": "N"}], ids=["no_column", "new_site"])
def test_predict_harmonized_model_on_other_cohort_says_what_it_needs(sites, other_platform, labels):
    model = save_ridge_model(read_sites(sites, harmonize=True))
    with pytest.raises(hd.InputError, match=r"site of training \(A, B and C\), or harmonize=True and at least 10"):
        model.predict(other_platform.assign(**labels))


def test_validate_harmonized_model_recognizes_training_samples(sites):
    save_ridge_model(read_sites(sites, harmonize=True))
    with pytest.raises(hd.InputError, match="120 of the 120 samples"):
        hd.validate("model.npz", sites, outcome="y")


@pytest.mark.parametrize("options", [{"strata": "site"}, {}], ids=["strata", "hold_out_alone"])
def test_analyse_harmonize_hold_out_is_invariant_to_platform(sites, options):
    sites.iloc[::7, 3] = np.nan
    dataset = hd.read(sites, outcome="y", covariates="age", harmonize=True, **options)
    result = hd.analyse(dataset, hd.Marginal(), hold_out="site", jobs=1)
    assert result.analysis.cross_validation.scores.compute_interval().value > 0.6
    pd.testing.assert_frame_equal(result.dataset.X, read_sites(sites, harmonize=True).X)
    assert [note.kind for note in result.notes].count("harmonized") == 1


def test_analyse_harmonized_subset_is_standardized_again(sites):
    rows = np.arange(0, 120, 2)
    dataset = read_sites(sites, harmonize=True).take(rows)
    result = hd.analyse(replace(dataset, X=dataset.X.drop(columns="g5")), hd.Marginal(), jobs=1)
    expected = read_sites(sites.iloc[rows].drop(columns="g5"), harmonize=True)
    pd.testing.assert_frame_equal(result.dataset.X, expected.X)


@pytest.mark.slow
def test_spls_harmonize_takes_logarithms_before_standardizing(sites):
    dataset = read_sites(sites.assign(g0=np.exp(sites["g0"] / 4)), harmonize=True)
    result = hd.analyse(dataset, "spls", log=["g0"], jobs=1)
    np.testing.assert_allclose(result.dataset.X["g0"], read_sites(sites, harmonize=True).X["g0"] / 4)


@pytest.mark.slow
def test_commands_harmonize_carry_classifier_to_third_platform(sites, hdselect):
    for name, table in {"training": sites, "new": make_cohort(6, 200, 20, 5, "N")}.items():
        table.assign(y=np.where(table["y"] > 3.2, "case", "control")).to_csv(f"{name}.csv")
    hdselect(
        "analyse training.csv --outcome y --positive case --strata site --harmonize --no-rankings --out o --jobs 1"
    )
    assert "--harmonize" in hdselect("predict o new.csv", status=1)
    assert "like case mix" in " ".join(hdselect("predict o new.csv --harmonize").split())
    hdselect("validate o new.csv --harmonize --out v")
    predictions = pd.read_csv("o/predictions.csv")
    assert (predictions["prediction"] == pd.read_csv("new.csv")["y"]).mean() > 0.8
    np.testing.assert_allclose(pd.read_csv("v/scored_samples.csv")["probability"], predictions["probability_case"])


def test_predict_saved_moments_with_sentinel_value_raises(sites):
    model = save_ridge_model(read_sites(sites, harmonize=True))
    new = make_cohort(5, 40, 8, 4, "B")
    new.iloc[3, new.columns.get_loc(GENES[0])] = -999
    with pytest.raises(hd.InputError, match=f"{GENES[0]} holds -999"):
        predict(model, new)


def test_predict_saved_moments_on_other_scale_says_that_range_is_standardized(sites):
    model = save_ridge_model(read_sites(sites, harmonize=True))
    with pytest.raises(hd.InputError, match="standardised by the saved moments, it runs from"):
        predict(model, make_cohort(5, 40, 500, 4, "B"))
