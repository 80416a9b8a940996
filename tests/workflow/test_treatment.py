"""Whole analyses of two-arm trials, from the table to the answer, the files and the saved model."""

import json

import numpy as np
import pandas as pd
import pytest

import hdselect
from hdselect import cli
from hdselect.errors import InputError

SAMPLE_COUNT = 240


def make_trial(interaction=2.0, seed=0):
    """Return a 1:1 trial in which g0 is only prognostic, and g1 only modifies the treatment effect."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(SAMPLE_COUNT, 20))).add_prefix("g")
    is_treated = rng.permutation(np.arange(SAMPLE_COUNT) % 2)
    y = table["g0"] + (is_treated - 0.5) * (0.5 + interaction * table["g1"]) + rng.normal(size=SAMPLE_COUNT)
    return table.assign(arm=np.where(is_treated, "drug", "placebo"), y=y)


def analyse_trial(table, cv=0, **options):
    data = hdselect.read(table, outcome="y", treatment="arm", **options)
    return hdselect.analyse(data, cv=cv, rankings=False, jobs=1)


def get_answer(result):
    return result.content.answers[5].text


def get_modifiers(result):
    return result.table["interaction_discovery"].dropna().index.tolist()


@pytest.fixture(scope="module")
def result():
    return analyse_trial(make_trial(), cv=3)


def test_analyse_treatment_separates_modifier_from_prognostic_variable(result):
    table = result.table
    assert get_modifiers(result) == ["g1"]
    assert table.index[table["interaction_q_value"] < 0.05].tolist() == ["g1"]
    assert table.index[table["associated"]].tolist() == ["g0"]
    assert table.loc["g1", "interaction_probability"] > 0.99
    assert "1 discovery: g1." in get_answer(result)


def test_analyse_treatment_placebo_is_reference_arm(result):
    assert result.dataset.covariates == ["arm=drug"]
    assert result.table.loc["g1", "interaction_effect"] == pytest.approx(2, abs=0.4)
    assert "arm = drug against placebo" in get_answer(result)


@pytest.mark.parametrize("arms", [(1, 2), (5, 10), (-0.5, 0.5), ("E", "F"), ("Control", "Aspirin"), ("no", "Drug")])
def test_read_treatment_names_reference_arm(arms):
    data = hdselect.read(make_trial().assign(arm=arms * (SAMPLE_COUNT // 2)), outcome="y", treatment="arm")
    assert data.X[f"arm={arms[1]}"][:2].tolist() == [0, 1]
    assert f"against the reference arm {arms[0]} (120)" in data.notes[-1].text


def test_analyse_treatment_thirds_equal_differences_of_means(result):
    samples = result.csv_tables["treatment_out_of_fold.csv"].assign(y=result.dataset.y)
    means = samples.pivot_table("y", "third", "arm")
    thirds = result.csv_tables["treatment_thirds.csv"]
    np.testing.assert_allclose(thirds["effect"], (means["drug"] - means["placebo"])[thirds.index])
    assert (thirds["n_reference"] + thirds["n_treated"]).tolist() == [80, 80, 80]
    assert (thirds["effect_upper"].to_numpy()[:-1] < thirds["effect_lower"].to_numpy()[1:]).all()


def test_analyse_treatment_prediction_ignores_own_fold_outcomes(result):
    predictions = result.csv_tables["treatment_out_of_fold.csv"]
    is_held_out = predictions["fold"].to_numpy() == 1
    table = make_trial()
    table.loc[is_held_out, "y"] *= -1
    changed = analyse_trial(table, cv=3).csv_tables["treatment_out_of_fold.csv"]
    is_equal = changed["relative_effect"] == predictions["relative_effect"]
    assert is_equal.tolist() == is_held_out.tolist()


def test_saved_model_treatment_has_one_effect_for_all_samples(result):
    new = make_trial(seed=1).drop(columns="y")
    treated, untreated = (np.asarray(result.model.predict(new.assign(arm=arm))) for arm in ("drug", "placebo"))
    np.testing.assert_allclose(treated - untreated, result.csv_tables["panel.csv"].loc["arm=drug", "coefficient"])


def test_analyse_treatment_without_interaction_names_nothing():
    result = analyse_trial(make_trial(interaction=0))
    assert get_modifiers(result) == []
    assert get_answer(result).startswith("None was found")
    assert "treatment_thirds.csv" not in result.csv_tables


def test_analyse_treatment_predictable_arm_says_not_comparable(result):
    table = make_trial()
    table["g5"] += 1.5 * (table["arm"] == "drug")
    assert get_answer(analyse_trial(table)).startswith("The arms are not comparable")
    assert "not comparable" not in get_answer(result)


def test_analyse_treatment_keyword_equals_read_keyword(result):
    data = hdselect.read(make_trial(), outcome="y")
    table = hdselect.analyse(data, treatment="arm", cv=3, rankings=False, jobs=1).table
    pd.testing.assert_frame_equal(table, result.table)


@pytest.mark.parametrize("kind", ["binary", "survival"])
def test_analyse_treatment_ratio_outcome_reports_modifier(kind):
    table = make_trial(interaction=3)
    if kind == "binary":
        result = analyse_trial(table.assign(y=(table["y"] > 0).astype(int)), cv=2)
    else:
        result = analyse_trial(table.assign(y=np.exp(-table["y"]), died=table["g9"] < 1), cv=2, event="died")
    assert get_modifiers(result) == ["g1"]
    assert "The ratio of the" in get_answer(result)
    assert result.csv_tables["treatment_thirds.csv"].loc["lowest", "effect_upper"] < 0


def test_analyse_treatment_stratum_levels_change_no_interaction():
    table = make_trial().assign(site=np.repeat(["A", "B", "C"], 80))
    table["y"] += 2 * (table["site"] == "C") * (table["arm"] == "drug")
    shifted = table.assign(g7=table["g7"] + 10 * (table["site"] == "C"))
    expected, actual = (analyse_trial(frame, strata="site") for frame in (table, shifted))
    assert get_modifiers(actual) == ["g1"]
    assert actual.table.loc["g7", "interaction_p_value"] == pytest.approx(
        expected.table.loc["g7", "interaction_p_value"], rel=1e-4
    )


def test_analyse_treatment_replicates_count_once(result):
    table = make_trial().assign(patient=[f"P{index}" for index in range(SAMPLE_COUNT)])
    replicated = analyse_trial(pd.concat([table, table], ignore_index=True), cv=2, groups="patient")
    p_values = replicated.table["interaction_p_value"]
    np.testing.assert_allclose(p_values[result.table.index], result.table["interaction_p_value"], rtol=1e-3)
    assert replicated.csv_tables["treatment_thirds.csv"][["n_reference", "n_treated"]].sum().sum() == SAMPLE_COUNT


def test_analyse_treatment_zero_weights_equal_dropped_rows():
    table = make_trial()
    weighted = analyse_trial(table.assign(w=(table.index >= 40).astype(float)), cv=2, weights="w")
    expected = analyse_trial(table[40:]).table["interaction_effect"]
    np.testing.assert_allclose(weighted.table["interaction_effect"][expected.index], expected, rtol=1e-4)


def test_analyse_treatment_crossover_finds_subject_level_modifier(rng):
    subjects = make_trial()[:60].assign(patient=[f"P{index}" for index in range(60)])
    table = pd.concat([subjects.assign(arm=arm) for arm in ("drug", "placebo")], ignore_index=True)
    table["y"] += (table["arm"] == "drug") * table["g3"] + 0.5 * rng.normal(size=120)
    result = analyse_trial(table, cv=2, groups="patient")
    assert get_modifiers(result) == ["g3"]
    assert result.table.loc["g3", "interaction_q_value"] < 0.001


def test_analyse_treatment_column_named_like_site_stays_treatment():
    data = hdselect.read(make_trial().rename(columns={"arm": "cohort"}), outcome="y", treatment="cohort")
    assert get_modifiers(hdselect.analyse(data, cv=0, rankings=False)) == ["g1"]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"arm": np.arange(SAMPLE_COUNT) % 3}, {}, r"has 3: .* where='arm=0,1'"),
        ({"arm": "drug"}, {}, "needs two arms"),
        ({"arm": (np.arange(SAMPLE_COUNT) < 3).astype(int)}, {}, "arm = 1 has too few samples: 3"),
        ({"y": np.tile(["a", "b", "c"], 80)}, {}, "treatment cannot take"),
        ({"site": lambda table: table["arm"].str.upper()}, {"strata": "site"}, "constant within each stratum"),
        ({"dose": lambda table: 10 * (table["arm"] == "drug")}, {"covariates": "dose"}, "follows from the covariates"),
        (
            {"patient": np.arange(SAMPLE_COUNT) // 2, "y": np.arange(SAMPLE_COUNT) // 2 % 2},
            {"groups": "patient"},
            "in both arms of arm. Such rows are not replicates",
        ),
    ],
)
def test_analyse_treatment_unusable_design_raises(columns, options, message):
    with pytest.raises(InputError, match=message):
        analyse_trial(make_trial().assign(**columns), **options)


def test_analyse_treatment_with_other_method_raises():
    with pytest.raises(InputError, match="needs the default analysis"):
        hdselect.analyse(hdselect.read(make_trial(), outcome="y"), hdselect.Marginal(), treatment="arm")


def test_analyse_command_two_of_three_arms_writes_answer_and_files(tmp_path, capsys):
    table = make_trial()
    table["arm"] = np.where(table.index < 30, 2, table["arm"] == "drug")
    table.to_csv(tmp_path / "data.csv", index=False)
    options = ["--outcome", "y", "--treatment", "arm", "--where", "arm=0,1", "--cv", "2", "--no-rankings"]
    cli.main(["analyse", str(tmp_path / "data.csv"), *options, "--out", str(tmp_path / "out")])
    record = json.loads((tmp_path / "out/run.json").read_text())["result"]["treatment"]
    assert "Which variables modify the treatment effect?" in capsys.readouterr().out
    assert (record["reference_arm"], record["treated_arm"]) == ("0", "1")
    assert record["discoveries"][0]["variable"] == ["g1"]
    assert "Highest third" in (tmp_path / "out/report.html").read_text("utf-8")
    assert (tmp_path / "out/figures/treatment_thirds.svg").is_file()
