"""The signal test and the outlier limits under replicates, strata and weights."""

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.design_matrix import build_fit_data, measure_rate
from benchmarks.study_designs import OUTCOME_KINDS, make_study
from hdselect.core.design import check_blocks_informative
from hdselect.errors import InputError
from hdselect.resampling.global_test import run_signal_test


@pytest.mark.parametrize(
    ("design", "kind"),
    [
        ("paired_replicates", "binary"),
        ("unequal_groups", "binary"),
        ("matched", "binary"),
        ("sites", "survival"),
        ("case_control_weights", "continuous"),
    ],
)
def test_signal_test_study_design_keeps_level_and_finds_signal(design, kind):
    assert measure_rate("signal", design, kind, 0, range(60), 100) * 60 <= binom.ppf(0.999, 60, 0.05)
    assert measure_rate("signal", design, kind, 2, range(5), 100) == 1


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_signal_test_copied_rows_give_same_p_value(kind):
    rng = np.random.default_rng(0)
    study = make_study(rng, "independent", kind, 0.3)
    rows = np.repeat(np.arange(60), rng.integers(1, 5, 60))
    copied = study._replace(X=study.X[rows], y=study.y[rows], fit_arguments={"groups": rows})
    assert run_signal_test(build_fit_data(copied), 0) == run_signal_test(build_fit_data(study), 0)


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_signal_test_constant_per_stratum_gives_same_p_value(kind):
    rng = np.random.default_rng(0)
    study = make_study(rng, "sites", kind, 0.2)
    study.X[3, 7] += 40
    shifted = study._replace(X=study.X + 100 * rng.normal(size=(4, 100))[study.fit_arguments["strata"]])
    assert run_signal_test(build_fit_data(shifted), 0) == run_signal_test(build_fit_data(study), 0)


def test_outlier_limits_with_strata_clip_value_that_only_its_stratum_reveals():
    study = make_study(np.random.default_rng(0), "sites", "binary", 0)
    study.X[:] += 100 * study.fit_arguments["strata"][:, None]
    study.X[3, 7] += 40
    fit_data = build_fit_data(study).winsorized
    assert fit_data.find_clipped_cells(fit_data.limits).tolist() == []
    changed_cells = np.argwhere(fit_data.get_columns(np.arange(100)) != study.X)
    assert changed_cells.tolist() == [[3, 7]]


def test_check_blocks_informative_strata_that_determine_outcome_raise():
    study = make_study(np.random.default_rng(0), "independent", "binary", 0)
    fit_data = build_fit_data(study._replace(fit_arguments={"strata": 2 * study.y + np.arange(60) % 2}))
    with pytest.raises(InputError, match="cannot be separated"):
        check_blocks_informative(fit_data.outcome)
