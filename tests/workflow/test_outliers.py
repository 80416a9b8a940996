import numpy as np
import pandas as pd
import pytest

import hdselect
from hdselect.data.winsorization import clip_columns
from hdselect.resampling import global_test
from hdselect.stats.outliers import ColumnLimits

TRUE_VARIABLES = {"g0", "g1", "g2"}


def make_cohort(seed=0, mistyped_column=None, factor=10):
    rng = np.random.default_rng(seed)
    index = pd.Index([f"s{k}" for k in range(60)], name="id")
    table = pd.DataFrame(rng.normal(8, 1, size=(60, 30)), index).add_prefix("g")
    table["y"] = 2 * table.iloc[:, :3].sum(axis=1) + rng.normal(size=60)
    if mistyped_column:
        table.loc["s7", mistyped_column] *= factor
    return table


def run_analysis(table, method=None, keep_wild=None, **options):
    dataset = hdselect.read(table, outcome="y", keep_wild=keep_wild)
    return hdselect.analyse(dataset, method, jobs=1, report=False, **options)


def score_on_clean_cohort(model):
    table = make_cohort(seed=1)
    return 1 - np.mean((table["y"] - model.predict(table.drop(columns="y"))) ** 2) / table["y"].var()


@pytest.mark.slow
@pytest.mark.parametrize("mistyped_column", ["y", "g0"])
@pytest.mark.parametrize("method", [None, "hilasso", "spls", "spikeslab", "lasso", "marginal"])
def test_analyse_mistyped_value_keeps_data_and_finds_signal(method, mistyped_column):
    table = make_cohort(mistyped_column=mistyped_column)
    result = run_analysis(table, method)
    pd.testing.assert_frame_equal(result.dataset.X.assign(y=result.dataset.y), table, check_names=False)
    assert set(result.selected) >= TRUE_VARIABLES
    assert score_on_clean_cohort(result.estimator) > 0.7
    assert any("s7" in note.text for note in result.notes if note.kind.endswith("_outliers"))
    assert "winsorised" in " ".join(result.content.methods)


@pytest.mark.slow
@pytest.mark.parametrize("mistyped_column", ["y", "g0"])
def test_cross_validation_mistyped_value_scores_every_sample(mistyped_column):
    table = make_cohort(mistyped_column=mistyped_column)
    result = run_analysis(table, rankings=False)
    errors = table["y"] - result.csv_tables["out_of_fold.csv"]["predicted"]
    assert errors.notna().all()
    assert errors.abs().idxmax() == "s7"
    record = result.record["result"]["prediction"]
    assert record["score"] == pytest.approx(1 - np.mean(errors**2) / table["y"].var(ddof=0))
    assert record["score"] < 0.2
    assert record["without_outliers"]["samples"] == ["s7"]
    assert record["without_outliers"]["score"] > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("mistyped_column", ["y", "g0"])
def test_panel_mistyped_value_contains_true_variables(mistyped_column):
    table = make_cohort(mistyped_column=mistyped_column)
    panel = hdselect.Panel(random_state=0, n_jobs=1).fit(table.drop(columns="y"), table["y"])
    assert set(panel.get_feature_names_out()) >= TRUE_VARIABLES


@pytest.mark.slow
def test_analyse_sample_in_another_unit_keeps_sample_and_finds_signal():
    table = make_cohort()
    table.loc["s3", :"g29"] *= 1000
    result = run_analysis(table, rankings=False)
    assert result.dataset.n_samples == 60
    assert set(result.selected) >= TRUE_VARIABLES
    assert score_on_clean_cohort(result.estimator) > 0.7


def test_marginal_mistyped_lowest_value_keeps_strong_association():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(8, 1, size=(60, 30))
        y = X[:, 0] + 0.7 * rng.normal(size=60)
        X[X[:, 0].argmin(), 0] *= 10
        assert hdselect.Marginal(random_state=0, n_jobs=1).fit(X, y).p_values_[0] < 1e-6


def test_marginal_mistyped_covariate_still_removes_confounding():
    rng = np.random.default_rng(0)
    age = rng.normal(50, 10, size=200)
    X = np.c_[age, 0.1 * age[:, None] + rng.normal(size=(200, 30))]
    y = 0.1 * age + rng.normal(size=200)
    X[0, 0] *= 100
    model = hdselect.Marginal(covariates=[0], random_state=0, n_jobs=1).fit(X, y)
    assert not model.selected_.any()
    assert np.abs(model.effects_[1:].mean()) < 0.1
    assert model.limited_[1:].all()


def test_analyse_amplified_gene_keeps_ordinary_effect_and_names_samples():
    table = make_cohort()
    table["y"] = np.random.default_rng(2).normal(size=60)
    table.loc[["s5", "s50"], "g9"] += 12
    table.loc[["s5", "s50"], "y"] = 4.5
    result = run_analysis(table, rankings=False, cv=0)
    assert result.table.loc["g9", "effect"] == pytest.approx(np.polyfit(table["g9"], table["y"], 1)[0])
    assert "g9" in result.table.index[:3]
    assert result.table.loc["g9", "influential_samples"] == "s5 and s50"
    assert "g9 (s5 and s50)" in repr(result)


def test_analyse_selected_variable_with_two_carriers_names_samples():
    table = make_cohort().assign(mutation=(np.arange(60) < 2) * 1.0)
    table["y"] += 10 * table["mutation"]
    result = run_analysis(table, "lasso")
    assert "mutation" in result.selected
    assert "is lost without them: mutation (s0 and s1)" in repr(result)


def test_analyse_clean_data_names_no_outlier():
    result = run_analysis(make_cohort(), "lasso")
    assert "influential_samples" not in result.table
    assert not any(note.warning or note.kind.endswith("_outliers") for note in result.notes)


@pytest.mark.parametrize("method", ["lasso", "marginal", "spikeslab"])
def test_analyse_keep_wild_fits_unmodified_data(method):
    table = make_cohort(mistyped_column="g0")
    fitted = run_analysis(table, method, keep_wild=True).estimator
    refitted = type(fitted)(**fitted.get_params()).fit(table.drop(columns="y"), table["y"])
    np.testing.assert_allclose(fitted.coef_, refitted.coef_)
    assert abs(fitted.coef_[0]) < 0.3
    assert run_analysis(table, method).estimator.coef_[0] > 1


@pytest.mark.slow
def test_compare_mistyped_predictor_winsorizes_unless_keep_wild():
    table = make_cohort(mistyped_column="g0")
    options = {"n_subsamples": 2, "n_plantings": 2, "n_shuffles": 1, "random_state": 0, "n_jobs": 1}
    for keep_wild in False, True:
        comparison = hdselect.studies.compare(
            table.drop(columns="y"), table["y"], "lasso", keep_wild=keep_wild, **options
        )
        (model,) = comparison.estimators.values()
        assert (model.coef_[0] < 0.3) == keep_wild


def test_spls_influence_screen_names_only_significant_samples():
    table = make_cohort()
    clean_result = run_analysis(table, "spls")
    assert not clean_result.csv_tables["influential.csv"]["beyond_chance"].any()
    assert not any(
        sample in " ".join(clean_result.content.sentences)
        for sample in clean_result.csv_tables["influential.csv"].index
    )
    table.loc["s7", "y"] = table["y"].mean() + 6 * table["y"].std()
    assert "s7" in " ".join(run_analysis(table, "spls").content.sentences)


@pytest.mark.slow
def test_analyse_runs_signal_test_once_per_training_set(monkeypatch):
    cluster_counts = []
    run_test = global_test._run_uncached_test
    monkeypatch.setattr(
        global_test,
        "_run_uncached_test",
        lambda fit_data, *arguments: cluster_counts.append(fit_data.n_clusters) or run_test(fit_data, *arguments),
    )
    for _ in range(2):
        run_analysis(make_cohort(), cv=2)
    assert cluster_counts == [60, 30, 30] * 2


def test_hold_out_outlier_with_repeated_id_keeps_every_sample():
    table = make_cohort(mistyped_column="y").assign(site=np.repeat(list("abc"), 20))
    table.index = pd.Index(np.repeat([f"p{k}" for k in range(30)], 2), name="id")
    result = run_analysis(table, "marginal", hold_out="site")
    assert result.dataset.n_samples == 60
    assert result.record["result"]["prediction"]["folds"] == 3
    assert "prediction" not in hdselect.analyse(result.dataset, "marginal", jobs=1).record["result"]


def test_marginal_zero_weight_rows_hide_no_outcome_outlier():
    table = make_cohort(mistyped_column="y")
    X = table.drop(columns="y")
    y = table["y"].mask(np.arange(60) < 3, -9999)
    weighted = hdselect.Marginal(n_jobs=1, random_state=0).fit(X, y, sample_weight=(np.arange(60) >= 3) * 1.0)
    np.testing.assert_allclose(weighted.coef_, hdselect.Marginal(n_jobs=1, random_state=0).fit(X[3:], y[3:]).coef_)


def test_clip_columns_sparse_table_stays_sparse():
    X = make_cohort(mistyped_column="g0").drop(columns="y").astype(pd.SparseDtype(float, 0))
    clipped = clip_columns(X, ColumnLimits(np.array([0]), np.array([0.0]), np.array([20.0])))
    assert clipped.sparse.to_coo().max() == 20
    assert X.sparse.to_coo().max() > 20


def test_analyse_reading_option_points_to_read():
    with pytest.raises(hdselect.InputError, match=r"keep_wild.*hdselect\.read"):
        hdselect.analyse(hdselect.read(make_cohort(), outcome="y"), "lasso", keep_wild=True)
