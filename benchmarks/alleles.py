"""Count how often a new cohort's alleles are harmonised, rejected or misread. Needs the extra `plink`."""

import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import hdselect
from benchmarks.harness import print_header, print_row

_ALLELE_PAIRS = ["AG", "CT", "GA", "TC", "AC", "GT", "AG", "CT", "CA", "TG", "AT", "CG"]
_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_N_MARKERS = 300
_N_SAMPLES = 200
_N_CAUSAL_MARKERS = 10
_FLIP_PROPORTIONS = {"As in training": 0, "All opposite": 1, "Half opposite": 0.5}


def _write_bed(path, dosages, pairs):
    """Write `dosages`, of shape (n_samples, n_markers), and the allele `pairs` as PLINK files. Return `path`."""
    import bed_reader

    ids = [f"n{i}" for i in range(len(dosages))]
    markers = [f"rs{j}" for j in range(len(pairs))]
    alleles = {"allele_1": [pair[0] for pair in pairs], "allele_2": [pair[1] for pair in pairs]}
    bed_reader.to_bed(path, dosages.astype(float), {"fid": ids, "iid": ids, "sid": markers, **alleles}, num_threads=1)
    return path


def _evaluate_cohorts(seed, directory):
    """Fit one model, and yield (Fst, strands, status) for new cohorts in which half of the alleles are swapped."""
    rng = np.random.default_rng(seed)
    frequencies = rng.uniform(0.05, 0.95, _N_MARKERS)
    pairs = rng.choice(_ALLELE_PAIRS, _N_MARKERS)
    dosages = rng.binomial(2, frequencies, (_N_SAMPLES, _N_MARKERS))
    outcome = pd.DataFrame(
        {"IID": [f"n{i}" for i in range(_N_SAMPLES)], "y": dosages[:, :_N_CAUSAL_MARKERS].sum(axis=1) + 0.5}
    )
    data = hdselect.read(_write_bed(directory / "training.bed", dosages, pairs), outcome, outcome="y")
    model = hdselect.SavedModel.from_estimator(hdselect.Marginal(n_jobs=1, random_state=0).fit(data.X, data.y), data)
    for fst, (strands, proportion) in product((0.005, 0.15), _FLIP_PROPORTIONS.items()):
        concentration = 1 / fst - 1
        new_dosages = rng.binomial(
            2, rng.beta(concentration * frequencies, concentration * (1 - frequencies)), dosages.shape
        )
        is_swapped = rng.random(_N_MARKERS) < 0.5
        is_flipped = rng.random(_N_MARKERS) < proportion
        new_pairs = [pair[::-1] if swap else pair for pair, swap in zip(pairs, is_swapped, strict=True)]
        new_pairs = [
            pair.translate(_COMPLEMENT) if flip else pair for pair, flip in zip(new_pairs, is_flipped, strict=True)
        ]
        try:
            predicted = model.predict(
                _write_bed(directory / "new.bed", np.where(is_swapped, 2 - new_dosages, new_dosages), new_pairs)
            )
        except hdselect.InputError:
            yield fst, strands, "rejected"
        else:
            is_correct = np.allclose(predicted, new_dosages[:, model.feature_indices] @ model.coef + model.intercept)
            yield fst, strands, "correct" if is_correct else "misread"


def main(n_repetitions=200):
    with tempfile.TemporaryDirectory() as directory:
        counts = Counter(status for seed in range(n_repetitions) for status in _evaluate_cohorts(seed, Path(directory)))
    print_header("Fst", "Strands", "Right", "Stopped", "Wrong")
    for fst, strands in product((0.005, 0.15), _FLIP_PROPORTIONS):
        print_row(str(fst), strands, *(counts[fst, strands, status] for status in ("correct", "rejected", "misread")))


if __name__ == "__main__":
    main()
