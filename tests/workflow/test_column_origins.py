"""`predict` and `validate` take each column from the kind of table that supplied it in training."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import hdselect as hd
from hdselect.data.options import DatasetOptions


def make_tables(seed, predictor="Glucose"):
    """Return a data table and a sample table. Both have `Glucose` and `age`, with different values."""
    rng = np.random.default_rng(seed)
    index = pd.Index([f"s{seed}_{row}" for row in range(60)], name="sample")
    data = pd.DataFrame(rng.normal(5, 1, (60, 5)), index, [predictor, "m1", "m2", "m3", "age"])
    age = rng.normal(5, 1, 60)
    outcome = data[predictor] + data["m1"] + age + rng.normal(0, 0.3, 60) - 10
    return data, pd.DataFrame({"Glucose": outcome, "age": age}, index)


def train_model(data, samples, **options):
    dataset = hd.read(data, samples, outcome="Glucose", **options)
    return hd.analyse(dataset, hd.Marginal(n_jobs=1), out="out", report=False).model


def compute_predictions(model, values):
    return values[model.variables].to_numpy() @ model.coef + model.intercept


def convert_to_format_2():
    for path in Path("out").glob("*.npz"):
        with np.load(path) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop("header").item()) | {"format_version": 2}
        del header["sample_hashes"], header["preparation"]["column_origins"]
        np.savez(path, header=json.dumps(header), **arrays)


@pytest.mark.slow
@pytest.mark.parametrize("is_legacy", [False, True])
@pytest.mark.parametrize(("trained_name", "new_name"), [("Glucose",) * 2, ("glucose",) * 2, ("Glucose", "GLUCOSE")])
def test_validate_predictor_named_like_outcome_uses_data_table(trained_name, new_name, is_legacy):
    model = train_model(*make_tables(0, trained_name))
    if is_legacy:
        convert_to_format_2()
    data, samples = make_tables(1, trained_name)
    expected = compute_predictions(model, data)
    data = data.rename(columns={trained_name: new_name})
    assert trained_name in model.variables
    np.testing.assert_allclose(hd.load("out").predict(data, samples.assign(m1=data["m1"])), expected)
    assert hd.validate("out", data, samples).score == pytest.approx(r2_score(samples["Glucose"], expected))


@pytest.mark.parametrize("is_legacy", [False, True])
def test_validate_colliding_column_missing_from_its_table_raises(is_legacy):
    train_model(*make_tables(0))
    if is_legacy:
        convert_to_format_2()
    data, samples = make_tables(1)
    with pytest.raises(hd.InputError, match="came from a data file"):
        hd.validate("out", data.drop(columns="Glucose"), samples)
    with pytest.raises(hd.InputError, match="ambiguous"):
        hd.validate("out", data)


def test_predict_transposed_data_with_only_colliding_predictors_uses_data_table():
    model = train_model(*make_tables(0))
    data, samples = make_tables(1)
    data[model.variables].T.to_csv("new.csv")
    np.testing.assert_allclose(model.predict("new.csv", samples.assign(m1=0.0)), compute_predictions(model, data))


def test_predict_sample_table_gains_predictor_name_uses_data_table():
    model = train_model(*make_tables(0))
    data, samples = make_tables(1)
    samples["m1"] = data["m2"]
    np.testing.assert_allclose(model.predict(data, samples), compute_predictions(model, data))
    with pytest.raises(hd.InputError, match="'m1' came from a data file"):
        model.predict(data.drop(columns="m1"), samples)
    convert_to_format_2()
    with pytest.raises(hd.InputError, match="does not record which table"):
        hd.load("out").predict(data, samples)


def test_predict_covariate_named_like_data_column_uses_sample_table():
    model = train_model(*make_tables(0), covariates="age")
    data, samples = make_tables(1)
    expected = compute_predictions(model, data.assign(**{"age (covariate)": samples["age"]}))
    np.testing.assert_allclose(model.predict(data, samples.rename(columns={"age": "AGE"})), expected)
    for sample_table in None, samples.drop(columns="age"):
        with pytest.raises(hd.InputError, match=r"'age' in .* is ambiguous"):
            model.predict(data, sample_table)


def test_validate_outcome_from_data_table_ignores_sample_table():
    data, samples = make_tables(0, "m0")
    model = train_model(data.assign(Glucose=samples["Glucose"]), None)
    data, samples = make_tables(1, "m0")
    validation = hd.validate("out", data.assign(Glucose=samples["Glucose"]), samples.assign(Glucose=data["m3"]))
    assert validation.score == pytest.approx(r2_score(samples["Glucose"], compute_predictions(model, data)))


@pytest.mark.slow
@pytest.mark.parametrize("predictor", ["m0", "glucose"])
def test_validate_unambiguous_merged_table_matches_separate_tables(predictor):
    data, samples = make_tables(0, predictor)
    train_model(data.assign(age=samples["age"]), samples, covariates="age")
    data, samples = make_tables(1, predictor)
    data = data.drop(columns="age")
    assert hd.validate("out", data.join(samples)).score == pytest.approx(hd.validate("out", data, samples).score)


def test_validate_merged_training_table_accepts_separate_tables():
    data, samples = make_tables(0, "m0")
    train_model(data.drop(columns="age").join(samples), None)
    data, samples = make_tables(1, "m0")
    data = data.drop(columns="age")
    assert hd.validate("out", data, samples).score == pytest.approx(hd.validate("out", data.join(samples)).score)


def test_validate_outcome_option_names_predictor_raises():
    train_model(*make_tables(0))
    with pytest.raises(hd.InputError, match="both the outcome and"):
        hd.validate("out", make_tables(1)[0], outcome="m1")


def test_validate_several_data_tables_in_another_order_resolves_each_column():
    data, samples = make_tables(0)
    model = train_model({"metabolites": data, "clinic": samples.assign(bmi=data["m3"] ** 2)}, None, covariates="age")
    data, samples = make_tables(1)
    expected = compute_predictions(model, data.add_prefix("metabolites:").assign(age=samples["age"]))
    validation = hd.validate("out", {"clinic": samples, "metabolites": data})
    assert "metabolites:Glucose" in model.variables
    assert validation.score == pytest.approx(r2_score(samples["Glucose"], expected))


def test_validate_dataset_subset_with_estimator_covariate_uses_sample_table():
    data, samples = make_tables(0)
    dataset = hd.read(data, samples, outcome="Glucose").take(np.arange(45))
    model = hd.analyse(dataset, hd.Marginal(covariates="age", n_jobs=1), out="out", report=False).model
    expected = compute_predictions(model, data.assign(**{"age (covariate)": samples["age"]}))[45:]
    assert hd.validate("out", data, samples).score == pytest.approx(r2_score(samples["Glucose"][45:], expected))


@pytest.mark.slow
@pytest.mark.parametrize("is_estimator_covariate", [False, True])
@pytest.mark.parametrize("is_categorical", [False, True])
def test_analyse_predictor_named_like_covariate_keeps_both(is_estimator_covariate, is_categorical):
    def make_namesakes(seed):
        data, samples = make_tables(seed, "m0")
        samples["Glucose"] += 2 * data["age"]
        if not is_categorical:
            return data, samples, data.assign(**{"age (covariate)": samples["age"]})
        samples["age"] = np.where(samples["age"] > 5, "old", "young")
        return data, samples, data.join(pd.get_dummies(samples["age"], "age (covariate)", "=", dtype=float))

    data, samples, _ = make_namesakes(0)
    dataset = hd.read(data, samples, outcome="Glucose", covariates=() if is_estimator_covariate else "age")
    estimator = hd.Marginal(covariates="age" if is_estimator_covariate else None, n_jobs=1)
    result = hd.analyse(dataset, estimator, out="out", report=False)
    assert "age" in result.model.selected
    assert [note.items for note in result.notes if note.kind == "name_collision"] == [["age"]]
    data, samples, values = make_namesakes(1)
    expected = compute_predictions(result.model, values)
    np.testing.assert_allclose(hd.load("out").predict(data, samples), expected)
    assert hd.validate("out", data, samples).score == pytest.approx(r2_score(samples["Glucose"], expected))
    with pytest.raises(hd.InputError, match="came from a data file"):
        hd.load("out").predict(data.drop(columns="age"), samples)


@pytest.mark.parametrize("role", ["covariates", "groups", "weights", "event"])
def test_read_predictor_named_like_role_column_is_dropped_only_if_copy(role):
    data, samples = make_tables(0, "m0")
    samples["Glucose"] += 10
    samples["age"] = np.arange(60) % (2 if role == "event" else 20) + (role != "event")
    dataset = hd.read(data, samples, outcome="Glucose", **{role: "age"})
    np.testing.assert_array_equal(dataset.X["age"], data["age"])
    assert "name_collision" in [note.kind for note in dataset.notes]
    dataset = hd.read(data.assign(age=samples["age"]), samples, outcome="Glucose", **{role: "age"})
    assert dataset.n_variables == 4
    assert "name_collision" not in [note.kind for note in dataset.notes]


def test_analyse_hold_out_named_like_predictor_keeps_predictor():
    data, samples = make_tables(0, "m0")
    samples["age"] = np.tile(["young", "middle", "old"], 20)
    for given in (
        hd.read(data, samples, outcome="Glucose"),
        DatasetOptions.from_arguments(data, samples, outcome="Glucose"),
    ):
        dataset = hd.analyse(given, hd.Marginal(n_jobs=1), hold_out="age").dataset
        assert dataset.X.columns.tolist() == data.columns.tolist()
        assert dataset.sites.tolist() == samples["age"].tolist()


def test_analyse_by_named_like_predictor_keeps_predictor():
    data, samples = make_tables(0, "m0")
    samples["age"] = np.tile(["young", "old"], 30)
    dataset = hd.analyse(hd.read(data, samples, outcome="Glucose"), "spls", by="age", max_components=2, jobs=1).dataset
    np.testing.assert_array_equal(dataset.X["age"], data["age"])
    assert list(dataset.encoding) == ["age (covariate)"]
