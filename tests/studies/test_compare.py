import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from benchmarks.adversarial_designs import make_single_factor
from benchmarks.study_designs import make_study
from hdselect import HiLasso, metrics, read
from hdselect.baselines import Lasso, RelaxedLasso, StochasticLasso
from hdselect.cli import main
from hdselect.datasets import make_blocks, make_sparse, simulate
from hdselect.registry import create_estimators_by_label
from hdselect.report.comparison import build_comparison_part
from hdselect.results.methods import ComparisonResult
from hdselect.studies import METHODS, compare
from hdselect.studies.comparison import rank_methods
from hdselect.studies.comparison_cases import create_cases
from hdselect.studies.plasmode import SIGNAL_TYPES, simulate_plasmodes
from hdselect.studies.similarity import compute_similarity_weights

FAST_SETTINGS = {"n_subsamples": 2, "n_plantings": 2, "n_shuffles": 1, "random_state": 0, "n_jobs": 1}
FAST_OPTIONS = ["--subsamples", "2", "--plantings", "2", "--shuffles", "1"]


def make_fit_data(X, y, groups=None, **settings):
    return Lasso(**settings)._read_problem(X, y, groups=groups)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (make_blocks("III", random_state=0), "groups"),
        (make_sparse(random_state=0), "lone"),
    ],
)
def test_compare_known_truth_recommends_method_with_best_f1(data, expected):
    methods = {"groups": StochasticLasso(r=15, l1_ratio=(0, 1)), "lone": RelaxedLasso(2, rule="1se")}
    comparison = compare(data.X, data.y, methods, **FAST_SETTINGS | {"n_plantings": 6})
    true_f1 = comparison.selections.apply(lambda selected: metrics.f1(data.support, selected))
    assert comparison.recommended == true_f1.idxmax() == expected
    assert np.ptp(true_f1) > 0.2


def find_nearest_simulation(X, y):
    return min(
        simulate_plasmodes(make_fit_data(X, y), 2, 0), key=lambda simulated_outcome: simulated_outcome.profile_distance
    )


def test_plant_signals_block_design_uses_correlated_groups():
    data = make_blocks("III", random_state=0)
    simulated_outcomes = list(simulate_plasmodes(make_fit_data(data.X, data.y), 3, 0))
    assert [simulated_outcome.signal_type for simulated_outcome in simulated_outcomes] == ["lone"] * 3 + [
        "groups"
    ] * 3 + ["dense"] * 3
    for simulated_outcome in simulated_outcomes[3:6]:
        assert (simulated_outcome.simulation.support & data.support).sum() >= 15
        assert simulated_outcome.group_correlation > 0.85
        assert simulated_outcome.simulation.snr == pytest.approx(simulated_outcome.snr)


@pytest.mark.slow
def test_plant_signals_nearest_simulation_matches_true_support_size():
    X, y = make_single_factor(np.random.default_rng(0))[:2]
    assert find_nearest_simulation(X, y).simulation.support.sum() > 50
    y_sparse = X[:, 300] - X[:, 301] + 0.3 * np.random.default_rng(1).normal(size=80)
    assert find_nearest_simulation(X, y_sparse).simulation.support.sum() < 8


def build_report_part(comparison, data):
    method = ComparisonResult.from_comparison(comparison, SIGNAL_TYPES)
    dataset = read(pd.DataFrame(data.X).add_prefix("x").assign(y=data.y), outcome="y")
    return build_comparison_part(SimpleNamespace(method=method, dataset=dataset, signal=None))


@pytest.mark.slow
def test_compare_dense_signal_estimates_true_f1():
    rng = np.random.default_rng(0)
    data = simulate(rng.normal(size=(80, 300)), rng.normal(size=300) * (np.arange(300) < 120), snr=5, random_state=0)
    comparison = compare(data.X, data.y, ["lasso", "lasso-1se"], **FAST_SETTINGS | {"n_plantings": 4})
    true_f1 = metrics.f1(data.support, comparison.selections[comparison.recommended])
    assert comparison.methods["planted_f1"].iloc[0] == pytest.approx(true_f1, abs=0.25)
    part = build_report_part(comparison, data)
    assert "controls false selections" not in " ".join(part.methods)
    displayed_selections = next(section for section in part.sections if section.title.startswith("Which")).blocks[1]
    assert (displayed_selections == "yes").equals(
        comparison.selections.loc[displayed_selections.index].rename_axis("Variable")
    )


def test_create_cases_preserves_outcome_type_groups_and_covariates():
    data = make_sparse(60, 20, random_state=0).survival(0.4, 0)
    patients = np.arange(60) // 2
    y = data.y[patients]
    cases = create_cases(make_fit_data(data.X, y, patients, covariates=[0]), 5, 2, 2, 0)
    for case in cases:
        assert case.y["event"].sum() == y["event"].sum()
        if case.kind == "subsample":
            np.testing.assert_array_equal(case.held_out_mask[::2], case.held_out_mask[1::2])
        elif case.kind == "shuffled":
            np.testing.assert_array_equal(case.y[::2], case.y[1::2])
            assert sorted(case.y["time"]) == sorted(y["time"])
            assert (case.y != y).any()
        elif case.simulated_outcome:
            assert len(case.simulated_outcome.simulation.coef) == 19
    assert (sum(case.held_out_mask for case in cases if case.kind == "subsample") == 1).all()


@pytest.mark.parametrize("design", ["paired_replicates", "matched", "sites"])
def test_create_cases_binary_design_keeps_units_and_cases_per_block(design):
    study = make_study(np.random.default_rng(0), design, "binary", 1.0, feature_count=20)
    fit_data = Lasso(logistic=True)._read_problem(study.X, study.y, **study.fit_arguments)
    blocks = fit_data.design.blocks
    for case in create_cases(fit_data, 2, 2, 2, 0):
        np.testing.assert_array_equal(np.bincount(blocks, case.y), np.bincount(blocks, study.y))
        if case.held_out_mask is None:
            refitted = Lasso(logistic=True)._read_problem(study.X, case.y, **case.fit_arguments)
            assert refitted.units.X.shape == fit_data.units.X.shape
            np.testing.assert_array_equal(refitted.design.blocks, blocks)
        elif fit_data.design.is_matched:
            assert set(blocks[case.held_out_mask]).isdisjoint(blocks[case.training_rows])


@pytest.mark.parametrize(("kind", "chance_score"), [("continuous", 0), ("binary", 0.5), ("survival", 0.5)])
def test_compare_constant_added_per_stratum_changes_no_result(kind, chance_score):
    study = make_study(np.random.default_rng(0), "sites", kind, 1.0, feature_count=20)
    levels = 5 * np.random.default_rng(1).normal(size=(4, 20))[study.fit_arguments["strata"]]
    options = FAST_SETTINGS | study.fit_arguments | {"logistic": study.logistic}
    expected, shifted = (compare(X, study.y, ["lasso-1se"], **options).methods for X in (study.X, study.X + levels))
    assert expected["held_out_score"].iloc[0] > chance_score + 0.1
    pd.testing.assert_frame_equal(shifted.drop(columns="seconds"), expected.drop(columns="seconds"), rtol=1e-3)


def test_compare_pairs_real_outcome_reproduces_direct_fit():
    study = make_study(np.random.default_rng(0), "paired_replicates", "binary", 1.0, feature_count=20)
    comparison = compare(study.X, study.y, ["lasso"], logistic=True, **FAST_SETTINGS, **study.fit_arguments)
    expected = Lasso(logistic=True, random_state=0).fit(study.X, study.y, **study.fit_arguments)
    np.testing.assert_array_equal(comparison.estimators["LASSO (min)"].cv_mean_, expected.cv_mean_)


@pytest.mark.parametrize(
    ("uncontrolled_f1", "expected"), [([0.9, 0.6, 0.9, 0.6], "controlled"), ([0.9, 0.8, 0.9, 0.8], "uncontrolled")]
)
def test_rank_methods_without_error_control_requires_significant_lead(uncontrolled_f1, expected):
    runs = pd.DataFrame(
        {
            "method": ["uncontrolled"] * 4 + ["controlled"] * 4,
            "trial": [0, 1, 2, 3] * 2,
            "f1": uncontrolled_f1 + [0.7] * 4,
        }
    )
    controls_errors = pd.Series({"uncontrolled": False, "controlled": True})
    method_table = pd.DataFrame({"planted_f1": runs.groupby("method")["f1"].mean(), "controls_errors": controls_errors})
    assert rank_methods(method_table, runs.assign(kind="lone", weight=0.25)).index[0] == expected


def test_simulation_weights_most_similar_simulation_has_largest_weight():
    masks = np.random.default_rng(0).random((5, 3, 40)) < 0.3
    weights = compute_similarity_weights(masks[2], masks, np.zeros(5))
    assert weights.argmax() == 2
    assert weights.sum() == pytest.approx(1)
    assert compute_similarity_weights(masks[2], masks, 100.0 * (np.arange(5) != 4)).argmax() == 4


def test_compare_real_outcome_matches_standalone_fit():
    data = make_sparse(60, 30, 3, random_state=0)
    X = pd.DataFrame(data.X).add_prefix("g")
    comparison = compare(X, data.y, ["lasso", "lasso-1se"], covariates=["g0"], **FAST_SETTINGS)
    expected = Lasso(covariates=["g0"], random_state=0).fit(X, data.y)
    assert comparison.selections["LASSO (min)"].to_dict() == expected.summary()["selected"].to_dict()
    assert comparison.agreement.loc["LASSO (min)", "LASSO (min)"] == expected.selected_.sum()
    runs = comparison.runs.query("method == 'LASSO (min)'").dropna(subset="weight")
    assert comparison.methods.loc["LASSO (min)", "planted_f1"] == pytest.approx(runs["f1"] @ runs["weight"])


def test_compare_unsupported_method_is_excluded_with_reason():
    data = make_sparse(60, 30, 3, random_state=0)
    binary = compare(data.X, data.binary().y, ["precision-lasso", "lasso"], logistic=True, **FAST_SETTINGS)
    assert binary.left_out == {"Precision LASSO": "PrecisionLasso cannot take a binary outcome."}
    assert list(binary.methods.index) == ["LASSO (min)"]
    with pytest.raises(ValueError, match=r"No method can be compared.*cannot take sample weights"):
        compare(data.X, data.y, "precision-lasso", sample_weight=np.arange(60), **FAST_SETTINGS)


def test_compare_report_only_uncontrolled_method_selects_warns():
    data = make_sparse(60, 30, 0, random_state=0)
    methods = {"Uncontrolled": Lasso(lambdas=[0.02]), "Hi-LASSO": HiLasso()}
    comparison = compare(data.X, data.y, methods, **FAST_SETTINGS)
    reordered = replace(comparison, methods=comparison.methods.loc[list(methods)])
    warnings = " ".join(build_report_part(reordered, data).warnings)
    assert "what Uncontrolled selects may be noise" in warnings
    assert "when the outcome is shuffled" in warnings


def test_registry_every_method_name_creates_estimator():
    assert len(create_estimators_by_label(METHODS)) == len(METHODS)


@pytest.fixture
def true_variables(tmp_path, monkeypatch):
    """Write data.csv, and return the names of the true variables."""
    monkeypatch.chdir(tmp_path)
    data = make_sparse(60, 30, 3, snr=10, random_state=0)
    frame = pd.DataFrame(data.X).add_prefix("<b>g")
    survival = data.survival(random_state=0).y
    frame.assign(y=data.y, ill=data.binary().y, months=survival["time"], dead=survival["event"]).to_csv(
        "data.csv", index=False
    )
    return frame.columns[data.support]


@pytest.mark.slow
@pytest.mark.parametrize(
    "outcome", ["y --exclude ill,months,dead", "ill --exclude y,months,dead", "months --event dead --exclude y,ill"]
)
def test_compare_command_each_outcome_type_writes_comparison(true_variables, outcome, tmp_path, capsys):
    methods = ["--methods", "spikeslab,hilasso,lasso"]
    assert main(["compare", "data.csv", "--outcome", *outcome.split(), *methods, *FAST_OPTIONS]) == 0
    output_directory = tmp_path / "compare-results"
    result = json.loads((output_directory / "run.json").read_text())["result"]
    variables = pd.read_csv(output_directory / "variables.csv")
    assert result["recommended"] == pd.read_csv(output_directory / "methods.csv")["method"][0]
    assert f"On your own outcome, {result['recommended']} selects" in capsys.readouterr().out
    assert not result["left_out"]
    assert variables["selected"].equals(variables[result["recommended"]])
    assert variables["variable"][0] in set(true_variables)
    page = (output_directory / "report.html").read_text()
    assert "Planted signals" in page
    assert "<b>g" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--methods", "lassoo"], "must be one of"), (["--plantings", "1"], "at least 2"), (["--cv", "5"], "already")],
)
def test_compare_command_invalid_option_prints_error(true_variables, options, message, tmp_path, capsys):
    assert main(["compare", "data.csv", "--outcome", "y", *options]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "compare-results").exists()
