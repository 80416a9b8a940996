"""Check that assay transforms remove technical effects, keep real ones and do not leak. Needs the real data sets."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score, root_mean_squared_error

import hdselect
from benchmarks import raw_data
from benchmarks.harness import SHARED, format_mean_and_error, print_header, print_row
from hdselect.baselines.reference_models import Ridge
from hdselect.core.folds import create_splitter
from hdselect.preprocessing import Counts, Intensities, Microbiome

RAW_DIRECTORY = SHARED / "data" / "raw"
_N_SPIKED_GENES = 10


def _fit_marginal(data):
    return hdselect.Marginal(logistic=bool(data.classes), random_state=0, n_jobs=1).fit(
        data.X, data.y, groups=data.groups
    )


def _cross_validate_ridge(data):
    """Return the mean AUC or correlation of ridge over five folds, with the transform refitted in each fold."""
    scores = []
    is_binary = bool(data.classes)
    folds = create_splitter(5, 0, stratified=is_binary, grouped=data.groups is not None)
    for train, test in folds.split(data.X, data.y, data.groups):
        training, X_test = data.split(train, test)
        model = Ridge(logistic=is_binary).fit(training.X, training.y, groups=training.groups)
        predicted = X_test.to_numpy() @ model.coef_
        y_test = data.y.iloc[test]
        correlation = np.corrcoef(predicted, y_test)[0, 1] if np.ptp(predicted) else 0
        scores.append(roc_auc_score(y_test, predicted) if is_binary else correlation)
    return np.mean(scores)


def report_thinned_counts(n_repetitions=100):
    """Print error rates and power on real counts of equal depth, after thinning a random half of the samples."""
    counts = pd.read_csv(RAW_DIRECTORY / "depth_only" / "counts.csv", index_col=0).T
    was_thinned = pd.read_csv(RAW_DIRECTORY / "depth_only" / "samples.csv")["label"].eq("case").to_numpy()
    rng = np.random.default_rng(1)
    equalized_counts = rng.binomial(counts, np.where(was_thinned, 1, 0.6)[:, None])
    print_header("Depth of the cases", "Sets", "Stopped", "Signal", "Any gene", "Held-out AUC", "Planted genes found")
    for depth, n_datasets in (0.6, n_repetitions), (0.2, n_repetitions // 4):
        rows = []
        for _ in range(n_datasets):
            y = rng.permutation(len(equalized_counts)) < len(equalized_counts) / 2
            table = pd.DataFrame(
                rng.binomial(equalized_counts, np.where(y, depth, 1)[:, None]), counts.index, counts.columns
            )
            outcome = pd.DataFrame({"y": y}, counts.index)
            try:
                is_rejected = not hdselect.read(table, outcome, outcome="y")
            except hdselect.InputError:
                is_rejected = True
            data = hdselect.read(table, outcome, outcome="y", prepare="counts")
            null_model = _fit_marginal(data)
            spiked_genes = rng.choice(
                counts.columns[equalized_counts.mean(axis=0) > 50], _N_SPIKED_GENES, replace=False
            )
            table.loc[~y, spiked_genes] = rng.binomial(table.loc[~y, spiked_genes], 0.25)
            recovered = _fit_marginal(
                hdselect.read(table, outcome, outcome="y", prepare="counts")
            ).get_feature_names_out()
            has_signal = null_model.global_p_value_ <= 0.05
            rows.append(
                [
                    is_rejected,
                    has_signal,
                    null_model.selected_.any(),
                    _cross_validate_ridge(data),
                    np.isin(spiked_genes, recovered).mean(),
                ]
            )
        rejected, signal, any_gene, auc, recovered = np.array(rows).T
        proportions = [f"{values.mean():.0%}" for values in (rejected, signal, any_gene)]
        print_row(depth, n_datasets, *proportions, format_mean_and_error(auc), f"{recovered.mean():.0%}")


def report_technical_confounding(n_repetitions=30):
    """Print false positive rates when classes differ only in depth or loading, without and with the correction."""

    def compute_centered_log_ratios(X):
        logs = np.log(X.loc[:, (X > 0).mean() >= 0.1] + 0.5)
        return logs.sub(logs.mean(axis=1), axis=0)

    def make_proportions(seed):
        X, y = raw_data.make_microbiome_counts(seed, n_samples=100, depth=0.2)
        return X.div(X.sum(axis=1), axis=0), y

    designs = [
        (
            "Counts, a fifth of the depth",
            partial(raw_data.make_counts, n_samples=100, n_features=1500, depth=0.2),
            Counts,
            None,
        ),
        (
            "Taxa, a fifth of the depth",
            partial(raw_data.make_microbiome_counts, n_samples=100, depth=0.2),
            Microbiome,
            compute_centered_log_ratios,
        ),
        (
            "The same as proportions",
            make_proportions,
            Microbiome,
            lambda X: compute_centered_log_ratios(X / X[X > 0].min(axis=None)),
        ),
        (
            "Intensities, half the loading",
            partial(raw_data.make_intensities, n_samples=40, n_features=1000, loading=-1),
            Intensities,
            None,
        ),
    ]
    print_header("Signal found", "Sets", "Normalised only", "As prepared")
    for label, make_data, transformer_class, normalize in designs:
        has_signal = [
            [
                hdselect.Marginal(logistic=True, random_state=0, n_jobs=1).fit(values, y).global_p_value_ <= 0.05
                for values in (
                    (normalize or transformer_class().fit_transform)(X),
                    transformer_class().fit_transform(X, y),
                )
            ]
            for X, y in map(make_data, range(100, 100 + n_repetitions))
        ]
        print_row(label, n_repetitions, *(f"{proportion:.0%}" for proportion in np.mean(has_signal, axis=0)))


def _iter_assays():
    """Yield (the value of `prepare`, a real table, an outcome) for each assay transform."""

    def read_transposed(path, **options):
        return pd.read_csv(RAW_DIRECTORY / path, index_col=0, **options).T

    otus = pd.read_csv(RAW_DIRECTORY / "colorectal" / "otus.shared", sep="\t").filter(like="Otu0").iloc[::4]
    corn = pd.read_csv(RAW_DIRECTORY / "spectra" / "corn_oil_train.csv")
    cervical = read_transposed("cervical/cervical.txt", sep="\t")
    yield "counts", cervical, np.arange(58) < 29
    yield "log2", cervical, np.arange(58) < 29
    yield "microbiome", otus, np.arange(len(otus)) % 2 == 0
    yield "intensities", read_transposed("ubiquitin/log2.csv"), np.arange(12) < 6
    yield "spectra", corn.drop(columns="y"), corn["y"].to_numpy()


def report_permuted_outcomes(n_repetitions=40):
    """Print the false positive rate and held-out score of each assay transform with permuted outcomes."""
    rng = np.random.default_rng(2)
    print_header("Preparation", "Permutations", "Signal", "Held-out AUC (spectra: correlation)")
    for name, table, y in _iter_assays():
        rows = []
        for _ in range(n_repetitions):
            data = hdselect.read(table.assign(y=rng.permutation(y)), outcome="y", prepare=name, independent=True)
            rows.append([_fit_marginal(data).global_p_value_ <= 0.05, _cross_validate_ridge(data)])
        signal, scores = np.array(rows).T
        print_row(name, n_repetitions, f"{signal.mean():.0%}", format_mean_and_error(scores))


def report_spectra_errors():
    """Print the test error of models fitted to raw and to preprocessed spectra."""
    print_header("Test error", "Preparation", "spls", "analyse: full model", "analyse: panel")
    for name in "corn_oil", "tecator_fat":
        test = pd.read_csv(RAW_DIRECTORY / "spectra" / f"{name}_test.csv")
        for prepare in "none", "spectra":
            data = hdselect.read(RAW_DIRECTORY / "spectra" / f"{name}_train.csv", outcome="y", prepare=prepare)
            spls_result = hdselect.analyse(data, "spls", jobs=1)
            default_result = hdselect.analyse(data, jobs=1, rankings=False)
            models = (
                spls_result.model,
                hdselect.SavedModel.from_estimator(default_result.analysis.reference_models["full"], data),
                default_result.model,
            )
            predictions = (model.predict(test) for model in models)
            print_row(name, prepare, *(root_mean_squared_error(test["y"], values) for values in predictions))


def main():
    for section in report_thinned_counts, report_technical_confounding, report_permuted_outcomes, report_spectra_errors:
        section()
        print()


if __name__ == "__main__":
    main()
