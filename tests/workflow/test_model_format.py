"""The keys of saved files are independent of attribute names, and every earlier format migrates."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hdselect as hd
from hdselect.io.messages import NOTE_KEYS, DataMessage
from hdselect.workflow import model_format
from hdselect.workflow.persistence import serialize_model
from hdselect.workflow.saved_model import SavedModel

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "reference" / "saved"


def read_header(path):
    with np.load(path) as archive:
        return json.loads(archive["header"].item())


@pytest.mark.parametrize(
    ("saved_class", "keys"),
    [
        (SavedModel, model_format.MODEL_KEYS),
        (model_format.FeaturePipeline, model_format.PIPELINE_KEYS),
        (model_format.ReaderOptions, model_format.READER_OPTIONS_KEYS),
        (model_format.CategoryEncoding, model_format.CATEGORY_KEYS),
        (model_format.FittedAssayTransformer, model_format.TRANSFORMER_KEYS),
        (model_format.ColumnOrigins, model_format.COLUMN_ORIGINS_KEYS),
        (model_format.SampleHashes, model_format.SAMPLE_HASHES_KEYS),
        (model_format.Harmonization, model_format.HARMONIZATION_KEYS),
        (model_format.ApplicabilityDomain, model_format.DOMAIN_KEYS),
        (model_format.CompetingHazard, model_format.COMPETING_HAZARD_KEYS),
        (DataMessage, NOTE_KEYS),
    ],
)
def test_key_table_covers_every_field(saved_class, keys):
    assert set(keys.values()) == {field.name for field in fields(saved_class)}


def test_note_record_has_released_keys():
    assert DataMessage("a", "b", [1], True).to_record() == {"kind": "a", "text": "b", "items": [1], "warning": True}


@pytest.mark.parametrize("directory", sorted(FIXTURE_DIRECTORY.iterdir()), ids=lambda path: path.name)
def test_saved_model_rewritten_in_current_format_predicts_identically(directory):
    Path("model.npz").write_bytes(serialize_model(hd.load(directory)))
    predictions = hd.load("model.npz").predict_table(directory / "new_samples.csv", notes=[])
    expected = pd.read_csv(directory / "predictions.csv", index_col=0)
    np.testing.assert_allclose(predictions.select_dtypes(float), expected.select_dtypes(float), rtol=1e-12)
    assert read_header("model.npz")["format_version"] == model_format.FORMAT_VERSION
    assert read_header("model.npz")["preparation"].keys() >= read_header(directory / "model.npz")["preparation"].keys()


def test_validate_format_3_fixture_recognises_its_training_samples():
    directory = FIXTURE_DIRECTORY / "format_3_counts"
    with pytest.raises(hd.InputError, match="40 of the 40 samples"):
        hd.validate(directory, directory / "training_samples.csv", outcome="y")
