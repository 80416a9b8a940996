"""The checks of samples and of outcome leakage compare within strata, whichever option supplies those."""

import numpy as np
import pandas as pd
import pytest

import hdselect

SITES = np.repeat([0, 1, 2], [50, 50, 12])


@pytest.fixture
def table():
    """Return noise, in which the small third site is shifted and more variable, and the outcome follows the site."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(len(SITES), 40)) * np.array([1, 1, 3])[SITES, None] + np.array([0, 2, 40])[SITES, None]
    table = pd.DataFrame(values, pd.Index([f"s{row}" for row in range(len(SITES))], name="sample")).add_prefix("x")
    return table.assign(y=rng.normal(size=len(SITES)) + np.array([0, 2, 40])[SITES], site=np.array(list("ABC"))[SITES])


@pytest.fixture(params=["read", "analyse", "hold_out", "covariate"])
def get_notes(request):
    read_options, analyse_options = {
        "read": ({"strata": "site"}, {}),
        "analyse": ({}, {"strata": "site"}),
        "hold_out": ({}, {"hold_out": "site"}),
        "covariate": ({"covariates": "site"}, {}),
    }[request.param]

    def get_notes(table):
        dataset = hdselect.read(table, outcome="y", **read_options)
        notes = hdselect.analyse(dataset, hdselect.Marginal(), n_jobs=1, **analyse_options).notes
        return {note.kind: note for note in notes if note.kind in ("near_copy_of_outcome", "far_samples", "technical")}

    return get_notes


def test_checks_pooled_sites_report_site_differences(table):
    kinds = {note.kind for note in hdselect.read(table, outcome="y", exclude="site").notes}
    assert {"near_copy_of_outcome", "far_samples", "technical"} <= kinds


def test_checks_site_differences_alone_give_no_note(table, get_notes):
    assert get_notes(table) == {}


def test_checks_faults_within_sites_are_reported(table, get_notes):
    table["copy"] = table["y"] - 30 * SITES**2
    table.iloc[3, :40] *= 8
    notes = get_notes(table)
    assert notes["near_copy_of_outcome"].items == ["copy (r = 1.000 with y)"]
    assert notes["far_samples"].items == ["s3"]


def test_checks_level_follows_outcome_within_sites_is_reported(table, get_notes):
    table.iloc[:, :40] += (table["y"] - table.groupby("site")["y"].transform("mean")).to_numpy()[:, None]
    assert get_notes(table)["technical"].items == ["The samples' overall level"]


@pytest.mark.parametrize(("column", "is_tested"), [("x0", True), ("site", False)])
def test_checks_share_of_missing_values_counts_only_numeric_columns(table, column, is_tested):
    table.loc[table.index[:10], column] = np.nan
    tests = hdselect.read(table, outcome="y").confounding_tests
    assert ("The share of missing values" in {test.property_name for test in tests}) == is_tested
