"""Whole analyses of studies with replicates, pairs and sites, from the table to the report and the saved model."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hdselect
from hdselect.cli import main
from hdselect.core.influence import find_influential_samples
from hdselect.errors import DataWarning
from hdselect.report.design import describe_design

SITE_OFFSETS = {"A": 0.0, "B": 5.0, "C": 10.0}


def make_features(rng, row_count):
    return pd.DataFrame(rng.normal(size=(row_count, 20))).add_prefix("g")


def make_sites(kind="binary", effect=2.0, offsets=SITE_OFFSETS, seed=0):
    """Return 50 samples per site. The outcome's level rises from site to site, and g0 follows it within each."""
    rng = np.random.default_rng(seed)
    sites = np.repeat(list(offsets), 50)
    liability = rng.normal(size=len(sites))
    level = liability + np.repeat(np.linspace(-0.7, 0.7, len(offsets)), 50)
    table = make_features(rng, len(sites))
    table["g0"] += effect * (level > 0 if kind == "binary" else liability)
    table = table.add(pd.Series(sites).map(offsets), axis=0).assign(site=sites)
    if kind == "survival":
        return table.assign(y=np.exp(-level), died=(rng.random(len(sites)) < 0.8).astype(int))
    if kind == "multiclass":
        return table.assign(y=np.array(["low", "mid", "top"])[np.digitize(level, [-0.5, 0.5])])
    return table.assign(y=(level > 0).astype(int) if kind == "binary" else 10 * level)


def make_pairs(effect=2.0, pair_count=30, replicate_count=1, seed=0):
    """Return two tissues per patient, with a large level per patient. g0 is higher in the tumour."""
    rng = np.random.default_rng(seed)
    patients = np.arange(2 * pair_count) // 2
    table = make_features(rng, len(patients)) + 5 * rng.normal(size=(pair_count, 20))[patients]
    table["g0"] += effect * np.tile([0, 1], pair_count)
    table = table.assign(patient=[f"p{code}" for code in patients], tissue=["normal", "tumour"] * pair_count)
    table = table.loc[table.index.repeat(replicate_count)].reset_index(drop=True)
    table.iloc[:, :20] += 0.3 * rng.normal(size=(len(table), 20))
    return table


def read_sites(table, **options):
    return hdselect.read(table, outcome="y", event="died" if "died" in table else None, **options)


def analyse(dataset, method=None, **options):
    return hdselect.analyse(dataset, method, jobs=1, **options, **({} if method else {"rankings": False}))


def get_prediction(result):
    return result.record["result"]["prediction"]


@pytest.fixture(scope="module")
def site_result():
    return analyse(read_sites(make_sites(), covariates="site"), hold_out="site")


@pytest.fixture(scope="module")
def pair_result():
    return analyse(hdselect.read(make_pairs(), outcome="tissue", groups="patient"))


def test_hold_out_with_site_offsets_scores_as_within_sites(site_result):
    prediction = get_prediction(site_result)
    site_scores = [site["score"] for site in prediction["strata"].values()]
    assert min(site_scores) <= prediction["score"] <= max(site_scores)
    assert prediction["lower"] > 0.75


def test_odds_ratio_with_sites_is_per_within_site_deviation(site_result):
    table = make_sites()
    deviation = np.sqrt(table.groupby("site")["g0"].var().mean())
    row = site_result.table.loc["g0"]
    assert row["odds_ratio"] == pytest.approx(np.exp(row["effect"] * deviation))


def test_panel_formula_with_site_terms_reproduces_predictions(site_result):
    table = make_sites()
    formula = site_result.csv_tables["panel.csv"]["coefficient"]
    terms = table.join(pd.get_dummies(table["site"], prefix="site", prefix_sep="=")).assign(**{"(intercept)": 1})
    expected = site_result.model.decision_function(table)
    assert (terms[formula.index].astype(float) @ formula).to_numpy() == pytest.approx(expected)


def test_notes_with_site_covariate_do_not_claim_indicator_columns(site_result):
    assert "encoded" not in [note.kind for note in site_result.notes]


def test_stratum_effects_equal_each_site_alone(site_result):
    table = make_sites().query("site == 'B'").drop(columns="site")
    expected = hdselect.Marginal(logistic=True).fit(table.drop(columns="y"), table["y"]).effects_[0]
    effects = site_result.csv_tables["stratum_effects.csv"]
    assert list(effects) == ["stratum", "effect", "effect_lower", "effect_upper"]
    assert effects.loc["g0"].set_index("stratum").loc["B", "effect"] == pytest.approx(expected, rel=1e-4)


def test_report_with_sites_has_forest_plot_and_calibration(site_result):
    files = site_result.render_files()
    assert "figures/forest.svg" in files
    assert b"Calibration within each site" in files["report.html"]


def test_opposite_effect_in_one_site_is_reported_as_heterogeneous():
    table = make_sites("continuous")
    table.loc[table["site"] == "C", "g0"] *= -0.3
    result = analyse(read_sites(table, strata="site"), "marginal")
    assert result.table.loc["g0", "heterogeneity_p_value"] < 1e-6
    assert any("differs between sites" in sentence for sentence in result.content.findings)


def test_hold_out_without_effect_within_sites_finds_nothing():
    result = analyse(read_sites(make_sites(effect=0)), hold_out="site")
    assert not result.table["associated"].any()
    assert get_prediction(result)["lower"] < 0.5


@pytest.mark.parametrize("validation", [{"hold_out": "site"}, {"cv": 3}], ids=["hold-out", "folds"])
@pytest.mark.parametrize("kind", ["continuous", "binary", "multiclass", "survival"])
def test_score_with_constant_per_site_in_features_is_unchanged(kind, validation):
    results = [
        analyse(read_sites(make_sites(kind, offsets=offsets), strata="site"), "marginal", **validation)
        for offsets in (SITE_OFFSETS, dict.fromkeys(SITE_OFFSETS, 0.0))
    ]
    shifted, expected = ([get_prediction(result)[key] for key in ("score", "lower", "upper")] for result in results)
    assert shifted == pytest.approx(expected, abs=1e-4)


def test_data_notes_with_constant_per_site_in_features_are_unchanged():
    shifted, expected = (
        read_sites(make_sites(offsets=offsets), strata="site").notes
        for offsets in (SITE_OFFSETS, dict.fromkeys(SITE_OFFSETS, 0.0))
    )
    assert shifted == expected


def test_matched_pairs_give_true_panel_without_absolute_scores(pair_result):
    prediction = get_prediction(pair_result)
    assert pair_result.selected[0] == "g0"
    assert prediction["score"] > 0.75
    assert {"brier", "accuracy"}.isdisjoint(prediction)
    assert "no absolute risk" in pair_result.content.answers[-1].text
    assert "figures/calibration.svg" not in pair_result.render_files()


def test_incomplete_pairs_give_true_panel():
    table = make_pairs().drop(index=[0, 7, 12])
    result = analyse(hdselect.read(table, outcome="tissue", groups="patient"))
    assert result.selected[0] == "g0"


def test_subject_covariate_scores_as_groups_do(pair_result):
    result = analyse(hdselect.read(make_pairs(), outcome="tissue", covariates="patient"))
    assert result.selected[0] == "g0"
    assert get_prediction(result)["score"] == pytest.approx(get_prediction(pair_result)["score"], abs=0.1)


def test_pairs_with_replicates_without_effect_find_nothing():
    table = make_pairs(effect=0, pair_count=12, replicate_count=3)
    result = analyse(hdselect.read(table, outcome="tissue", groups="patient"), cv=0)
    assert not result.table["associated"].any()
    assert result.record["result"]["global_p_value"] > 0.05
    assert "With 12 samples in the smallest class after averaging" in " ".join(result.content.caveats)


def test_repeated_patients_and_single_controls_give_signal_and_panel():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(50), [3] * 20 + [1] * 30)
    table = make_features(rng, 50).iloc[subjects].reset_index(drop=True) + 0.3 * make_features(rng, 90)
    table = table.assign(g0=table["g0"] + 2.5 * (subjects < 20), dx=1 * (subjects < 20), subject=subjects)
    result = analyse(hdselect.read(table, outcome="dx", groups="subject"))
    assert result.record["design"]["description"] == "50 subjects, 1 to 3 replicates averaged"
    assert result.selected[0] == "g0"


def test_case_control_weights_keep_true_association():
    rng = np.random.default_rng(0)
    is_case = np.arange(160) < 80
    table = make_features(rng, 160).assign(dx=1 * is_case, w=np.where(is_case, 1, 19))
    table["g0"] += is_case
    result = analyse(hdselect.read(table, outcome="dx", weights="w"), "marginal")
    assert result.table.loc["g0", "q_value"] < 1e-4


def test_total_of_two_halves_is_named_and_not_in_panel_with_both():
    rng = np.random.default_rng(0)
    table = 10 + make_features(rng, 80)
    table = table.assign(total=table["g0"] + table["g1"], age=3 * table["g0"] + table["g1"] + rng.normal(size=80))
    result = analyse(hdselect.read(table, outcome="age"), panel=4, cv=0)
    assert not {"g0", "g1", "total"} <= set(result.selected)
    assert "total = g0 + g1" in " ".join(result.content.findings)


@pytest.mark.parametrize(
    ("table", "options", "expected"),
    [
        (
            make_pairs(pair_count=12, replicate_count=3),
            {"outcome": "tissue"},
            "12 patients, 2 tissues each, 3 replicates averaged; compared within patients",
        ),
        (
            make_pairs().rename(columns={"patient": "match_id", "tissue": "dx"}).iloc[1:],
            {"outcome": "dx", "groups": "match_id"},
            "30 levels of match_id, 1 to 2 samples each; compared within levels of match_id",
        ),
        (make_sites(), {"outcome": "y", "strata": "site"}, "150 samples in 3 sites; compared within sites"),
    ],
)
def test_describe_design_uses_column_names(table, options, expected):
    assert describe_design(hdselect.read(table, **options)) == expected


@pytest.fixture(scope="module")
def site_model_directory(tmp_path_factory):
    result = analyse(read_sites(make_sites("continuous"), covariates="site"), "marginal")
    return result.write(tmp_path_factory.mktemp("model"), report=False)


def test_predict_for_known_sites_reproduces_site_means(site_model_directory):
    table = make_sites("continuous")
    errors = hdselect.load(site_model_directory).predict(table.assign(site=table["site"].str.lower())) - table["y"]
    assert errors.groupby(table["site"]).mean().to_numpy() == pytest.approx(0, abs=1e-8)


def test_predict_with_sites_in_sample_table_equals_merged_table(site_model_directory):
    table = make_sites("continuous").rename(index="s{}".format).rename_axis("sample")
    model = hdselect.load(site_model_directory)
    assert model.predict(table.drop(columns="site"), table[["site"]]) == pytest.approx(model.predict(table))


def test_predict_for_new_or_absent_site_warns_and_uses_mean_baseline(site_model_directory):
    table = make_sites("continuous")
    model = hdselect.load(site_model_directory)
    expected = table[model.variables].to_numpy() @ model.coef + model.intercept
    with pytest.warns(DataWarning, match=r"mean baseline.*\(Z\)"):
        assert model.predict(table.assign(site="Z")) == pytest.approx(expected)
    with pytest.warns(DataWarning, match="no column site"):
        assert model.predict(table.drop(columns="site")) == pytest.approx(expected)


def test_validate_at_new_sites_scores_within_them(site_model_directory):
    validations = [
        hdselect.validate(site_model_directory, make_sites("continuous", offsets=offsets, seed=1))
        for offsets in ({"E": 2.0, "F": 8.0}, {"E": 5.0, "F": 5.0})
    ]
    assert validations[0].score == pytest.approx(validations[1].score)
    assert validations[0].lower > 0.5
    assert list(validations[0].record["strata"]) == ["E", "F"]
    assert "unknown_strata" in [note.kind for note in validations[0].notes]


def test_validate_of_matched_model_ranks_within_new_pairs(pair_result, tmp_path):
    table = make_pairs(seed=1)
    validation = hdselect.validate(pair_result.write(tmp_path, report=False), table)
    scores = pair_result.model.decision_function(table)
    assert validation.score == pytest.approx(np.mean(scores[1::2] > scores[::2]))
    assert "brier" not in validation.record


def test_survival_prediction_uses_baseline_hazard_of_each_site(tmp_path):
    table = make_sites("survival", effect=1)
    directory = analyse(read_sites(table, strata="site"), "marginal", cv=0).write(tmp_path, report=False)
    predicted = hdselect.load(directory).predict_table(table, times=[1])["survival_at_1"]
    for _, site in table.groupby("site"):
        site = site.sort_values("y")
        kaplan_meier = (1 - site["died"] / np.arange(50, 0, -1))[site["y"] <= 1].prod()
        assert predicted[site.index].mean() == pytest.approx(kaplan_meier, abs=0.05)


def test_influential_sample_within_site_is_named_with_its_replicates():
    table = make_sites("continuous", effect=0).assign(subject=np.arange(150))
    table.loc[3, ["g5", "y"]] += [60, 600]
    table = table.loc[table.index.repeat(2)].reset_index(drop=True)
    dataset = read_sites(table, strata="site", groups="subject")
    rows_by_column = find_influential_samples(dataset.fit_data, np.arange(0), 0.05)
    assert {column: rows.tolist() for column, rows in rows_by_column.items()} == {5: [6, 7]}


def test_spls_with_rank_covariates_ranks_site_covariate():
    dataset = read_sites(make_sites("continuous"), covariates="site")
    result = analyse(dataset, hdselect.AllPossibleSPLS(max_components=2), rank_covariates=True)
    assert "site=B" in result.table.index


def test_spls_diagnostics_with_site_offsets_are_unchanged(tmp_path):
    tables = []
    for name, offsets in {"level": dict.fromkeys("ABC", 0.0), "shifted": {"A": 0.0, "B": 50.0, "C": 300.0}}.items():
        table = make_sites("continuous", offsets=offsets)
        table["y"] += 3 * table["site"].map(offsets)
        table.loc[7, "y"] += 60
        table.to_csv(tmp_path / "data.csv", index=False)
        options = ["--outcome", "y", "--strata", "site", "--no-report", "--jobs", "1", "--out", str(tmp_path / name)]
        main(["spls", str(tmp_path / "data.csv"), *options])
        tables.append([pd.read_csv(tmp_path / name / file) for file in ("influential.csv", "diagnostics.csv")])
    (expected_screen, expected_measures), (screen, measures) = tables
    assert screen["beyond_chance"].sum() == 1
    pd.testing.assert_frame_equal(screen, expected_screen)
    np.testing.assert_allclose(measures["condition_number_centred"], expected_measures["condition_number_centred"])


def test_predict_without_selection_limits_equal_predictions_to_one_site():
    table = make_sites(effect=0.0)
    data = hdselect.read(table, outcome="y", strata="site")
    notes = []
    hdselect.analyse(data, hdselect.Marginal(), cv=0).model.predict_table(table, notes=notes)
    assert "Nothing was selected, so every sample of one site gets the same prediction." in [
        note.text for note in notes
    ]


def test_fit_with_column_name_as_strata_raises_and_names_parameter():
    table = make_sites()
    with pytest.raises(ValueError, match="strata must hold one label per row"):
        hdselect.Marginal().fit(table.filter(like="g"), table["y"], strata="site")


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize("typo", [28.0, 1000.0])
def test_marginal_with_outlier_in_one_replicate_equals_fit_to_winsorized_rows(typo, convert):
    rng = np.random.default_rng(0)
    subjects = np.arange(120) // 4
    y = subjects % 2
    X = 10 + rng.normal(size=(30, 20))[subjects] + 0.2 * rng.normal(size=(120, 20))
    X[:, 0] += 2 * y
    X[0, 0] = X[1:, 0].max()
    expected = hdselect.Marginal(logistic=True).fit(X, y, groups=subjects)
    X[0, 0] = typo
    model = hdselect.Marginal(logistic=True).fit(convert(X), y, groups=subjects)
    np.testing.assert_allclose(model.p_values_, expected.p_values_)
    np.testing.assert_allclose(model.effects_, expected.effects_, rtol=1e-6)
    assert model.wild_values_.tolist() == [[0, 0]]
    assert model.limited_[0]
