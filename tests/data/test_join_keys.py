"""A join never guesses: either the keys agree, or an error names the option to set."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hdselect
from hdselect import SPLS, HiLasso
from hdselect.baselines import Lasso
from hdselect.core.fit_data import FitData

R_OBJECTS = Path(__file__).parents[1] / "reference" / "r" / "objects.RData"
PERMUTATION = np.random.default_rng(0).permutation(40)


def assert_rows_matched(dataset, cohort):
    assert dict(zip(dataset.X["TP53"], dataset.y, strict=True)) == dict(zip(cohort["TP53"], cohort["y"], strict=True))
    assert dataset.n_variables == 6


def test_join_conflicting_keys_raises_and_names_id_option(cohort, read):
    cohort.drop(columns="y").set_axis(range(1, 41)).to_csv("genes.csv", index_label="sample")
    pd.DataFrame({"subject": PERMUTATION + 1, "lab_id": range(1, 41), "y": cohort["y"]}).to_csv(
        "clinic.csv", index=False
    )
    with pytest.raises(ValueError, match=r"two ways.*--id sample=lab_id"):
        read("genes.csv", "clinic.csv")
    dataset = read("genes.csv", "clinic.csv", id="sample=lab_id")
    assert_rows_matched(dataset, cohort)
    assert "in sample of genes.csv and lab_id of clinic.csv" in str(dataset)


def test_join_shared_group_column_prefers_sample_key(cohort, read):
    table = cohort.set_axis(pd.RangeIndex(1, 41, name="sample")).assign(plate_id=PERMUTATION % 3)
    table.drop(columns="y").to_csv("genes.csv")
    table[["plate_id", "y"]].to_csv("clinic.csv")
    assert_rows_matched(read("genes.csv", "clinic.csv"), cohort)


def test_join_run_order_column_is_not_key(cohort, read):
    cohort.drop(columns="y").set_axis(range(1, 41)).to_csv("genes.csv", index_label="sample")
    cohort[["y"]].set_axis(PERMUTATION + 1).to_csv("clinic.csv", index_label="Injection order")
    assert_rows_matched(read("genes.csv", "clinic.csv"), cohort)


def test_join_ambiguous_key_forbids_row_order(cohort, read):
    cohort.drop(columns="y").set_axis(range(1, 41)).to_csv("genes.csv", index_label="sample")
    cohort[["y"]].assign(tag=range(1, 41)).iloc[PERMUTATION].to_csv("clinic.csv", index=False)
    with pytest.raises(ValueError, match=r"--id sample=tag.*--by-order"):
        read("genes.csv", "clinic.csv")
    assert_rows_matched(read("genes.csv", "clinic.csv", id="sample=tag"), cohort)


def test_join_unrelated_ids_requires_by_order(cohort, read):
    cohort.drop(columns="y").to_csv("genes.csv")
    cohort[["y"]].rename("other {}".format).to_csv("clinic.csv")
    with pytest.raises(ValueError, match="--by-order"):
        read("genes.csv", "clinic.csv")
    assert_rows_matched(read("genes.csv", "clinic.csv", by_order=True), cohort)


def test_join_dataframe_index_is_key(cohort):
    unindexed = cohort.reset_index(drop=True)
    assert_rows_matched(
        hdselect.read(unindexed.drop(columns="y"), unindexed["y"].iloc[PERMUTATION], outcome="y"), cohort
    )


def test_join_numeric_header_under_unknown_label_matches_ids(cohort, read):
    ids = 5000 + 37 * PERMUTATION
    counts = (cohort.drop(columns="y") * 1000 + 5000).round().astype(int).set_axis(ids)
    counts.T.to_csv("genes.csv", index_label="Target")
    cohort[["y"]].set_axis(ids).sort_index().to_csv("clinic.csv", index_label="sample")
    assert_rows_matched(read("genes.csv", "clinic.csv"), counts.assign(y=cohort["y"].to_numpy()))


@pytest.mark.parametrize(
    "objects", [("sparse", "outcome"), ("named_vector",), ("id_columns",), ("numbered", "reordered")]
)
def test_join_r_objects_matches_by_row_names(objects, read):
    dataset = read(*(f"{R_OBJECTS}::{name}" for name in objects))
    assert dataset.X.columns.tolist() == ["g1", "g2", "g3", "g4"]
    np.testing.assert_allclose(dataset.y - dataset.X["g1"], np.arange(1, 21) / 100)


def test_read_r_factors_and_labels_preserves_declared_levels(read):
    assert read(f"{R_OBJECTS}::clinic", outcome="dx").classes == ["well", "ill"]
    assert read(f"{R_OBJECTS}::clinic", outcome="grade").y.tolist()[:3] == [1, 2, 3]
    dataset = read(f"{R_OBJECTS}::clinic", outcome="status")
    assert dataset.classes == ["CN", "AD"]
    assert dataset.n_samples == 19
    assert not dataset.X.filter(like="seen").shape[1]


@pytest.mark.parametrize("estimator", [HiLasso(), SPLS()])
def test_fit_misordered_index_raises(estimator, cohort):
    with pytest.raises(ValueError, match=r"different orders.*y.loc\[X.index\]"):
        estimator.fit(cohort.drop(columns="y"), cohort["y"].iloc[PERMUTATION])


def test_grid_search_over_pipeline_routes_groups(cohort, monkeypatch):
    recorded_groups = []
    with_design = FitData.with_design

    def record_groups(fit_data, groups, strata):
        recorded_groups.append(groups)
        return with_design(fit_data, groups, strata)

    monkeypatch.setattr(FitData, "with_design", record_groups)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), Lasso())
        search = GridSearchCV(pipeline, {"standardscaler__with_std": [True]}, cv=GroupKFold(2), scoring="r2")
        search.fit(cohort.drop(columns="y"), cohort["y"], groups=np.arange(40) // 2)
    assert [len(groups) for groups in recorded_groups] == [20, 20, 40]
