"""Count the real samples that are flagged as unlike the training samples, although they come from the same study."""

import numpy as np
import pandas as pd

import hdselect
from benchmarks.harness import SHARED, print_header, print_row, read_study
from benchmarks.new_cohorts import read_with_samples
from hdselect.baselines.reference_models import Ridge

RAW_DIRECTORY = SHARED / "data" / "raw"
STUDY_NAMES = ("alon", "singh", "riboflavin", "eye", "dlbcl", "ov_purity", "wheat", "gtex", "gasoline")
FOLD_COUNT = 3


def count_flags(training, new, prepare):
    """Return how many rows of `new` are flagged by a model of `training`, whose outcome is the column y."""
    dataset = hdselect.read(training, outcome="y", prepare=prepare, independent=True)
    model = hdselect.SavedModel.from_estimator(Ridge().fit(dataset.X, dataset.y), dataset)
    return int(model.predict_table(new, extrapolate=True, notes=[])["unlike_training"].sum())


def iter_tables():
    """Yield the label, predictors and preparation of each real data set that is split into folds."""
    for name in STUDY_NAMES:
        yield name, pd.DataFrame(read_study(name)[0][:, :1000]).add_prefix("v"), "none"
    X, samples = read_with_samples("crc5_species", "crc5_samples")
    yield "crc5, species of one study", X[samples["study"] == samples["study"].mode()[0]], "microbiome"
    X, samples = read_with_samples("breast3_all", "breast3_samples")
    yield "breast3, one cohort", X[samples["cohort"] == "nki"], "none"


def main():
    print_header("Data", "New samples", "Flagged", "Share")
    for name in ("corn_oil", "tecator_fat"):
        training, new = (pd.read_csv(RAW_DIRECTORY / "spectra" / f"{name}_{part}.csv") for part in ("train", "test"))
        flag_count = count_flags(training, new, "spectra")
        print_row(f"{name}, test file", len(new), flag_count, f"{flag_count / len(new):.1%}")
    rng = np.random.default_rng(0)
    for label, X, prepare in iter_tables():
        table = X.copy().assign(y=rng.normal(size=len(X)))  # The flags do not depend on the outcome.
        folds = rng.permutation(len(X)) % FOLD_COUNT
        flag_count = sum(count_flags(table[folds != fold], table[folds == fold], prepare) for fold in range(FOLD_COUNT))
        print_row(label, len(X), flag_count, f"{flag_count / len(X):.1%}")


if __name__ == "__main__":
    main()
