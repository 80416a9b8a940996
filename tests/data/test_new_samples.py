"""`predict` and `validate` parse each file once, and need only the columns that the model uses."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import hdselect as hd
from hdselect.baselines import Lasso
from hdselect.data import sources


def make_tables(seed):
    rng = np.random.default_rng(seed)
    index = pd.Index([f"s{seed}_{row}" for row in range(60)], name="sample")
    data = pd.DataFrame(rng.normal(size=(60, 30)), index).add_prefix("g")
    y = 3 * data["g0"] + rng.normal(size=60)
    samples = pd.DataFrame({"y": y, "litter": np.arange(60) // 2 + 500, "precision": rng.uniform(0.5, 2, 60)})
    return data, samples


@pytest.fixture
def model():
    dataset = hd.read(*make_tables(0), outcome="y", groups="litter", weights="precision")
    return hd.analyse(dataset, Lasso(), cv=3, out="out", report=False).model


@pytest.fixture
def parsed_paths(monkeypatch):
    paths = []
    parse_source = sources.parse_source

    def record_and_parse(source, *arguments):
        paths.append(source)
        return parse_source(source, *arguments)

    monkeypatch.setattr(sources, "parse_source", record_and_parse)
    return paths


@pytest.mark.parametrize("role_columns", [[], ["litter"], ["precision"], ["litter", "precision"]])
def test_validate_without_optional_columns_parses_each_file_once(model, parsed_paths, role_columns):
    data, samples = make_tables(1)
    data[model.columns].to_csv("data.csv")
    samples[["y", *role_columns]].to_csv("samples.csv")
    validation = hd.validate("out", "data.csv", "samples.csv")
    weights = samples["precision"] if "precision" in role_columns else None
    assert sorted(parsed_paths) == [Path("data.csv"), Path("samples.csv")]
    assert validation.score == pytest.approx(r2_score(samples["y"], model.predict(data), sample_weight=weights))
    assert (validation.result.scores.groups is not None) == ("litter" in role_columns)


@pytest.mark.usefixtures("model")
def test_validate_sample_table_with_only_training_groups_is_joined():
    data, samples = make_tables(1)
    validation = hd.validate("out", data.assign(y=samples["y"]), samples[["litter"]])
    assert len(set(validation.result.scores.groups)) == 30


@pytest.mark.usefixtures("model")
def test_validate_invalid_weights_of_training_column_raises():
    data, samples = make_tables(1)
    with pytest.raises(hd.InputError, match="Weights must not be negative"):
        hd.validate("out", data, samples.assign(precision=-samples["precision"]))


@pytest.mark.parametrize("rows", [slice(None), slice(20)])
def test_predict_unneeded_sample_table_is_skipped_with_note(model, rows):
    data, samples = make_tables(1)
    notes = []
    predictions = model.predict_table(data, samples[rows], notes=notes)
    np.testing.assert_allclose(predictions["prediction"], model.predict(data))
    assert [note.kind for note in notes] == ["unused_table"]


def test_read_sample_table_without_requested_column_raises():
    data, samples = make_tables(0)
    with pytest.raises(hd.InputError, match="none of the columns that are needed"):
        hd.read(data.assign(response=samples["y"]), samples, outcome="response")
