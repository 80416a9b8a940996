"""Cross-validation folds. A group is never split between training and test rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn import model_selection

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Outcome
from hdselect.errors import InputError, convert_to_input_error, format_parameter_name
from hdselect.stats.baselines import center_within_blocks

# Keyed by (stratified, grouped).
_SPLITTERS = {
    (False, False): model_selection.KFold,
    (False, True): model_selection.GroupKFold,
    (True, False): model_selection.StratifiedKFold,
    (True, True): model_selection.StratifiedGroupKFold,
}


class Fold(NamedTuple):
    """The indices of the test rows, and those of the training rows unless they are the complement."""

    test: Array
    train: Array | None = None

    def count_training_rows(self, n_rows: int) -> int:
        return n_rows - len(self.test) if self.train is None else len(self.train)

    def get_training_rows(self, n_rows: int) -> Array:
        return np.delete(np.arange(n_rows), self.test) if self.train is None else self.train


class FoldPredictions(NamedTuple):
    """The row indices of one fold, and its model's linear predictor on the training and the test rows."""

    train: Array
    test: Array
    train_predictions: Array
    test_predictions: Array


def concatenate_in_row_order(folds: Sequence[FoldPredictions], fold_values: Sequence[Array]) -> Array:
    """Concatenate `fold_values`, one array per fold over its test rows, in the original row order."""
    return np.concatenate(fold_values)[np.argsort(np.concatenate([fold.test for fold in folds]))]


def pool_predictions(outcome: Outcome, folds: Sequence[FoldPredictions]) -> Array:
    """Return each row's out-of-fold prediction in the form that `outcome.compute_scores` takes."""
    if outcome.blocks is None:
        values = [outcome.to_comparable_scale(fold.test_predictions, fold.train_predictions) for fold in folds]
    else:
        values = [center_fold(fold, outcome.blocks).test_predictions for fold in folds]
    return concatenate_in_row_order(folds, values)


def center_fold(fold: FoldPredictions, blocks: Array) -> FoldPredictions:
    """Return `fold` less each block's mean prediction on its training rows or, if it has none, on its test rows.

    Each fold's model gives a block another level, which would otherwise decide how rows of different folds rank. The
    outcome is not used: a training mean of it falls as the held-out mean rises, and would score below chance.
    """
    codes = np.unique(blocks[np.concatenate([fold.train, fold.test])], return_inverse=True)[1]
    n_train = len(fold.train)
    predictions = np.concatenate([fold.train_predictions, fold.test_predictions])
    centered = center_within_blocks(predictions, codes, np.arange(len(codes)) < n_train)
    return fold._replace(train_predictions=centered[:n_train], test_predictions=centered[n_train:])


@contextmanager
def name_fold_in_errors(fold_name: str, n_folds: int) -> Iterator[None]:
    """Prefix an `InputError` with the held-out `fold_name`, such as "fold 2": it describes a training set only."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Without {fold_name} of {n_folds}: {error}") from None


def get_min_training_size(folds: Sequence[Fold], n_rows: int) -> int:
    return min(fold.count_training_rows(n_rows) for fold in folds)


def assign_folds(fit_data: FitData, n_folds: int, rng: np.random.Generator) -> Array:
    """Return a random fold index per row of X, balanced over classes or events and then over strata."""
    cluster_labels = fit_data.get_cluster_stratification_labels(fit_data.outcome.take(fit_data.row_indices))
    folds = np.empty(len(cluster_labels), dtype=np.int64)
    sort_keys = [rng.random(len(cluster_labels)), cluster_labels]
    if fit_data.design.strata is not None:
        strata = fit_data.design.strata
        cluster_strata = np.empty(len(cluster_labels), dtype=np.int64)
        # The strata are shuffled, because each may be a single cluster.
        cluster_strata[fit_data.cluster_ids] = rng.permutation(strata.max() + 1)[strata[fit_data.row_indices]]
        sort_keys.insert(1, cluster_strata)
    folds[np.lexsort(sort_keys)] = np.arange(len(cluster_labels)) % n_folds
    row_folds = np.zeros(fit_data.X.shape[0], dtype=np.int64)
    row_folds[fit_data.row_indices] = folds[fit_data.cluster_ids]
    if fit_data.design.clusters is None:
        return row_folds
    # A row of zero weight belongs to no cluster, but must still follow its group.
    group_folds = np.zeros(fit_data.design.clusters.max() + 1, dtype=np.int64)
    group_folds[fit_data.design.clusters[fit_data.row_indices]] = row_folds[fit_data.row_indices]
    return np.asarray(group_folds[fit_data.design.clusters])


def create_splitter(n_folds: int, seed: int | None, *, stratified: bool, grouped: bool) -> Any:
    """Return a scikit-learn K-fold splitter, which shuffles unless `seed` is None."""
    shuffle_options = {} if seed is None else {"shuffle": True, "random_state": seed % 2**32}
    return _SPLITTERS[stratified, grouped](n_folds, **shuffle_options)


def check_fold_count(n_folds: Any, fit_data: FitData, name: str = "cv") -> int:
    """Return `n_folds`; raise `InputError` unless it is between 2 and the number of samples or groups."""
    n_folds = inputs.check_count(name, n_folds, minimum=2)
    if n_folds > fit_data.n_clusters:
        available = f"{fit_data.n_clusters} {fit_data.cluster_noun}"
        raise InputError(f"{format_parameter_name(name)} asks for {n_folds} folds, but there are only {available}.")
    return int(n_folds)


def resolve_folds(cv: Any, fit_data: FitData, rng: np.random.Generator | None = None) -> list[Fold]:
    """Return the folds for `cv`: "loo", a count, a label per row, a scikit-learn splitter or (train, test) pairs.

    For a count, rows are assigned at random if `rng` is given, and otherwise consecutively.
    """
    n_rows = fit_data.X.shape[0]
    groups = fit_data.design.clusters
    if isinstance(cv, str):
        if cv != "loo":
            raise InputError(f'cv must be "loo", a number of folds, labels or a scikit-learn splitter; got {cv!r}.')
        cv = np.arange(n_rows) if groups is None else groups
    elif isinstance(cv, Integral | float) or cv is None:
        if rng is None:
            cv = create_splitter(check_fold_count(cv, fit_data), None, stratified=False, grouped=groups is not None)
        else:
            cv = assign_folds(fit_data, inputs.check_count("cv", cv, minimum=2), rng)
    if not hasattr(cv, "split") and hasattr(cv, "__len__") and np.isscalar(next(iter(cv), None)):
        folds = _build_folds_from_labels(cv, n_rows)
    else:
        folds = _build_folds_from_splits(cv, fit_data)
    if groups is not None and any(
        np.isin(groups[fold.test], groups[fold.get_training_rows(n_rows)]).any() for fold in folds
    ):
        raise InputError("cv puts samples of one group in different folds. Give a number of folds, or a GroupKFold.")
    return folds


def resolve_unit_folds(cv: Any, fit_data: FitData, rng: np.random.Generator | None = None) -> list[Fold]:
    """Return `resolve_folds` as row indices of `fit_data.units`. Labels and splits in `cv` refer to the rows of X."""
    unit_ids = fit_data.design.unit_ids
    if unit_ids is None or isinstance(cv, str | Integral | float | None):
        return resolve_folds(cv, fit_data.units, rng)
    return [
        Fold(np.unique(unit_ids[fold.test]), None if fold.train is None else np.unique(unit_ids[fold.train]))
        for fold in resolve_folds(cv, fit_data, rng)
    ]


def _build_folds_from_labels(labels: Any, n_rows: int) -> list[Fold]:
    """Return one fold per distinct value of `labels`."""
    inputs.check_length("cv", labels, n_rows)
    fold_ids = np.unique(np.asarray(labels), return_inverse=True)[1]
    if not fold_ids.any():
        raise InputError("Cross-validation needs at least two folds, but all samples are in one group or fold.")
    return [Fold(rows) for rows in np.split(np.argsort(fold_ids, kind="stable"), np.bincount(fold_ids).cumsum()[:-1])]


def _build_folds_from_splits(cv: Any, fit_data: FitData) -> list[Fold]:
    """Return the folds of a scikit-learn splitter or of an iterable of (train, test) pairs."""
    rows = np.arange(fit_data.X.shape[0])
    outcome = fit_data.outcome
    folds = []
    with convert_to_input_error():
        y = outcome.stratification_labels if outcome.is_stratified else outcome.values
        splits = list(model_selection.check_cv(cv).split(fit_data.X, y, fit_data.design.clusters))
    for train, test in ((rows[train], rows[test]) for train, test in splits):
        if not len(train) or not len(test):
            raise InputError("Every fold of cv needs both training and held-out samples.")
        is_partition = (np.bincount(np.concatenate([train, test]), minlength=len(rows)) == 1).all()
        folds.append(Fold(test, None if is_partition else train))
    if not folds:
        raise InputError("cv gave no folds. A generator is used up after one fit: pass the splitter, or a list.")
    return folds


def get_fold_ids(folds: Sequence[Fold], n_rows: int) -> Array:
    """Return for each row the index of the fold that tests it; raise `InputError` unless there is exactly one."""
    test_indices = [fold.test for fold in folds]
    if not np.array_equal(np.sort(np.concatenate(test_indices)), np.arange(n_rows)):
        raise InputError("cv must hold out every row exactly once, as KFold does.")
    return np.repeat(np.arange(len(test_indices)), list(map(len, test_indices)))[
        np.argsort(np.concatenate(test_indices))
    ]
