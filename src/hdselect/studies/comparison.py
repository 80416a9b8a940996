"""Compare methods on one data set, on subsamples of it, and on simulated and permuted outcomes."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hdselect import metrics
from hdselect.arrays import Array
from hdselect.baselines import Lasso
from hdselect.core import inputs
from hdselect.core.fit_data import FitData
from hdselect.core.matrices import as_column_indexable
from hdselect.core.outcomes import Outcome
from hdselect.core.selector import Selector, get_feature_names
from hdselect.core.threads import ProgressCallback, resolve_thread_count
from hdselect.data.winsorization import clip_columns
from hdselect.errors import InputError, describe_cause
from hdselect.registry import clone_with_params, create_estimators_by_label, get_method_spec
from hdselect.studies.comparison_cases import ComparisonCase, create_cases
from hdselect.studies.plasmode import SIGNAL_TYPES
from hdselect.studies.similarity import compute_similarity_weights
from hdselect.studies.study import iter_with_progress, score_selection, summarize_runs

DEFAULT_METHODS = (
    "spikeslab",
    "hilasso",
    "stochastic-lasso",
    "lasso",
    "elastic-net",
    "adaptive-lasso",
    "relaxed-lasso",
)

type FoldPreparer = Callable[[Array, Array], tuple[pd.DataFrame, pd.DataFrame]]


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    methods : DataFrame
        One row per method: the recommended one, then by `planted_f1`, the mean F1 over the simulations weighted by
        their similarity to the real outcome. A column `X_se` holds the standard error of column `X`.
    selections, frequencies : DataFrames, variable by method
        What each method selects on the real outcome, and each variable's selection frequency in subsamples.
    runs : DataFrame
        One row per fit, with any warning that it gave.
    estimators : dict
        Each method, fitted to the real outcome.
    left_out : dict
        The methods that do not support these data, with the reason.
    """

    methods: pd.DataFrame
    selections: pd.DataFrame
    frequencies: pd.DataFrame
    runs: pd.DataFrame
    estimators: dict[str, Selector]
    left_out: dict[str, str]

    @property
    def recommended(self) -> str:
        """The best method on the simulated outcomes, or one with error control whose F1 is not significantly lower."""
        return str(self.methods.index[0])

    @property
    def as_good(self) -> list[str]:
        """The other methods whose F1, paired by simulation, is at most two standard errors below the recommended."""
        return _find_tied_methods(self.runs, list(self.methods.index))

    @property
    def agreement(self) -> pd.DataFrame:
        """The number of variables that each pair of methods both select."""
        return self.selections.T.astype(int) @ self.selections.astype(int)


def _get_simulation_scores(runs: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """Return the F1 scores, of shape (n_simulations, n_methods), and the weight of each simulation."""
    simulated = runs[runs["kind"].isin(SIGNAL_TYPES)]
    scores = simulated.pivot(index="trial", columns="method", values="f1")[simulated["method"].unique()]
    return scores, simulated.groupby("trial")["weight"].first().to_numpy()


def _compute_weighted_means(scores: pd.DataFrame, weights: Array) -> tuple[pd.Series, pd.Series]:
    """Return the mean of each column of `scores` under `weights`, which sum to 1, and its standard error."""
    mean = weights @ scores
    sum_squared_weights = weights @ weights
    return mean, np.sqrt(weights @ (scores - mean) ** 2 * sum_squared_weights / (1 - sum_squared_weights))


def _find_tied_methods(runs: pd.DataFrame, ranking: list[str]) -> list[str]:
    """Return the methods whose paired F1 is at most two standard errors below that of `ranking[0]`."""
    scores, weights = _get_simulation_scores(runs)
    differences, standard_errors = _compute_weighted_means(scores.rsub(scores[ranking[0]], axis=0), weights)
    return [method for method in ranking[1:] if differences[method] <= 2 * standard_errors[method]]


def rank_methods(table: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Sort `table` by F1, but put first the best method with error control if it ties with the best overall."""
    ranking = list(table.sort_values("planted_f1", ascending=False, kind="stable").index)
    tied = [ranking[0], *_find_tied_methods(runs, ranking)]
    recommended = next((method for method in tied if table.loc[method, "controls_errors"]), ranking[0])
    return table.loc[[recommended, *(method for method in ranking if method != recommended)]]


def _get_column_settings(
    estimator: Selector, input_validator: Selector, categories: inputs.Categories
) -> dict[str, Any]:
    """Return the column indices of the comparison's and the estimator's covariates, and of the categories."""
    column_count = input_validator.n_features_in_
    names = getattr(input_validator, "feature_names_in_", None)
    estimator_covariates = inputs.resolve_covariate_indices(getattr(estimator, "covariates", None), column_count, names)
    indicators = inputs.resolve_category_indices(
        getattr(estimator, "categories", None) or categories, column_count, names
    )
    return {
        "covariates": np.union1d(estimator_covariates, input_validator.covariate_indices_).tolist() or None,
        "categories": [columns.tolist() for columns in indicators] or None,
    }


def _reindex_settings(settings: dict[str, Any], fold_indices: Array) -> dict[str, Any]:
    """Translate column indices of X to those of a fold. `fold_indices` is -1 for a column that the fold lacks."""

    def reindex_columns(columns: list[int]) -> list[int]:
        return [index for index in fold_indices[columns].tolist() if index >= 0]

    covariates = settings["covariates"]
    categories = settings["categories"]
    return settings | {
        "covariates": covariates and reindex_columns(covariates),
        "categories": categories and list(map(reindex_columns, categories)),
    }


def _get_case_matrices(case: ComparisonCase, X: Any, prepare_fold: FoldPreparer | None) -> tuple[Any, Any, Array]:
    """Return the training matrix, the held-out matrix or None, and the index in them of each column of X."""
    matrix = case.fit_data.X
    column_indices = np.arange(matrix.shape[1])
    if case.held_out_mask is None:  # The fits that are returned get the data as given, with their names.
        return X if case.kind == "real" else matrix[case.training_rows], None, column_indices
    if prepare_fold is None:
        return matrix[case.training_rows], matrix[case.held_out_mask], column_indices
    X_train, X_test = prepare_fold(np.flatnonzero(case.training_rows), np.flatnonzero(case.held_out_mask))
    return X_train.to_numpy(), X_test.to_numpy(), X_train.columns.get_indexer(X.columns)


def _winsorize_training_data(X_train: Any, y_train: Any, case: ComparisonCase) -> tuple[Any, Any]:
    """Return a case's training data with gross outliers winsorised, so that every method gets the same values."""
    outcome = case.fit_data.outcome.take(case.training_rows)
    original = FitData(
        as_column_indexable(X_train), outcome, np.arange(0), case.fit_data.design.take(case.training_rows)
    )
    if original.outcome.is_least_squares:  # A case may have its own outcome.
        original = replace(original, outcome=replace(original.outcome, values=np.asarray(y_train, np.float64).ravel()))
    winsorized = original.winsorized
    X_train = clip_columns(X_train, winsorized.limits)
    return X_train, y_train if winsorized.outcome is original.outcome else winsorized.outcome.values


def _fit_estimator(estimator: Selector, case: ComparisonCase, X: Any, y: Any, settings: dict[str, Any]) -> Selector:
    """Fit a clone of `estimator` with `settings`. Raise `InputError` if it does not support the data of `case`."""
    unsupported_input = get_method_spec(estimator).describe_unsupported_input(
        type(case.fit_data.outcome), case.fit_arguments
    )
    if unsupported_input:
        raise InputError(f"{type(estimator).__name__} cannot take {unsupported_input}.")
    fitted: Selector = clone_with_params(estimator, random_state=case.seed, **settings)
    fitted.fit(X, y, **case.fit_arguments)
    return fitted


def _compute_fit_metrics(fitted: Selector, case: ComparisonCase, selected: Array, X_test: Any) -> dict[str, Any]:
    """Return the metrics of one fit for `Comparison.runs`. `selected` is a mask over the candidate features."""
    fit_metrics: dict[str, Any] = {"selected": int(selected.sum())}
    simulated = case.simulated_outcome
    if simulated is not None:
        fit_metrics |= score_selection(simulated.simulation.support, selected)
        fit_metrics |= {"snr": simulated.snr, "group_correlation": simulated.group_correlation}
        fit_metrics |= {"n_true": int(simulated.simulation.support.sum()), "distance": simulated.profile_distance}
    if case.held_out_mask is not None:
        rows = case.held_out_mask & (case.fit_data.outcome.weights > 0)
        held_out = case.fit_data.outcome.take(np.flatnonzero(rows))
        fit_metrics["held_out_score"] = _score_held_out(fitted, X_test[rows[case.held_out_mask]], held_out)
    return fit_metrics


def _score_held_out(fitted: Selector, X_test: Any, held_out: Outcome) -> float:
    """Return the estimator's own score or, if `held_out` has blocks, the primary score within them."""
    if held_out.blocks is None:
        return fitted.score(X_test, held_out.to_y(), held_out.weights)
    return next(iter(held_out.compute_scores(fitted._compute_linear_predictor(X_test)).values())).value


def _summarize_runs(runs: pd.DataFrame, subsamples: Mapping[str, Array]) -> pd.DataFrame:
    """Return `Comparison.methods`. `subsamples` has each method's masks, of shape (n_subsamples, n_candidates)."""

    def select_runs(kind: str) -> pd.DataFrame:
        return runs[runs["kind"] == kind]

    stability = [metrics.nogueira(selections)[:3] for selections in subsamples.values()]
    permuted_runs = select_runs("shuffled").assign(any=lambda table: table["selected"] > 0).groupby("method")
    column_blocks = [
        select_runs("real").set_index("method")[["selected", "seconds"]],
        pd.concat(_compute_weighted_means(*_get_simulation_scores(runs)), axis=1, keys=["planted_f1", "planted_f1_se"]),
        *(
            summarize_runs(select_runs(kind), ["method"], ["f1", "recall", "false_share"]).add_prefix(f"{kind}_")
            for kind in SIGNAL_TYPES
        ),
        permuted_runs[["selected", "any"]].mean().add_prefix("shuffled_"),
        pd.DataFrame(stability, list(subsamples), ["stability", "stability_lower", "stability_upper"]),
        summarize_runs(select_runs("subsample"), ["method"], ["held_out_score"]),
    ]
    return pd.concat(column_blocks, axis=1).rename_axis("method")


def compare(
    X: Any,
    y: Any,
    methods: Iterable[str] | Mapping[str, Selector] = DEFAULT_METHODS,
    *,
    logistic: bool = False,
    covariates: inputs.Covariates = None,
    categories: inputs.Categories = None,
    groups: Any = None,
    strata: Any = None,
    sample_weight: Any = None,
    prepare_fold: FoldPreparer | None = None,
    keep_wild: bool = False,
    n_subsamples: int = 10,
    n_plantings: int = 6,
    n_shuffles: int = 5,
    random_state: inputs.RandomState = None,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> Comparison:
    """Run several methods on one data set, and find out which to trust on it.

    Parameters
    ----------
    X, y, logistic, covariates, categories, groups, strata, sample_weight
        As for the estimators. A method that cannot take them is left out, with the reason.
    methods : names from `studies.METHODS`, or a dict of estimators by label
        An estimator keeps its own covariates, beside those given here, and its own categories.
    prepare_fold : function, optional
        Called with a subsample's training and held-out row indices. It returns the two DataFrames, imputed and
        prepared from the training rows alone; X must then be a DataFrame too. `hdselect.analyse` supplies it.
    keep_wild : bool
        Fit the data as they are. By default gross outliers are winsorised in each training set, never in held-out rows.
    n_subsamples : int
        Refits on four fifths of the rows, which give the stability and the held-out score. With strata or matched
        sets, that is R squared, the area under the ROC curve or the concordance within them.
    n_plantings : int
        Simulated outcomes of each kind (isolated variables, correlated groups, dense) on the columns of X. Of many
        candidates, these most resemble y.
    n_shuffles : int
        Refits on permutations of the outcome, where every selection is false.
    random_state : int, generator or None
    n_jobs : int or None
        Threads for each fit. None uses every core, unlike scikit-learn.
    progress : function or None
        Called with the number of completed data sets and their total.

    Returns
    -------
    Comparison
    """
    active_methods = dict(methods) if isinstance(methods, Mapping) else create_estimators_by_label(methods)
    input_validator = Lasso(logistic=logistic, covariates=covariates)
    fit_data = input_validator._read_problem(X, y, sample_weight, groups, strata)
    cases = create_cases(
        fit_data,
        inputs.check_count("n_subsamples", n_subsamples, minimum=2),
        inputs.check_count("n_plantings", n_plantings, minimum=2),
        inputs.check_count("n_shuffles", n_shuffles),
        inputs.resolve_seed(random_state),
    )
    resolve_thread_count(n_jobs)  # Validates n_jobs here, so that the error is not attributed to a method.
    shared_settings = {"logistic": logistic, "keep_wild": True} | ({} if n_jobs is None else {"n_jobs": n_jobs})
    settings = {
        method: shared_settings | _get_column_settings(estimator, input_validator, categories)
        for method, estimator in active_methods.items()
    }
    estimators: dict[str, Selector] = {}
    selections: dict[str, list[Array]] = {method: [] for method in active_methods}
    left_out = {}
    rows = []
    for case_index, case in enumerate(iter_with_progress(cases, progress)):
        X_train, X_test, column_indices = _get_case_matrices(case, X, prepare_fold)
        y_train = y if case.kind == "real" else case.y[case.training_rows]
        if not keep_wild:
            X_train, y_train = _winsorize_training_data(X_train, y_train, case)
        for method, estimator in list(active_methods.items()):
            start_time = time.perf_counter()
            try:
                with warnings.catch_warnings(record=True, action="always") as caught_warnings:
                    case_settings = _reindex_settings(settings[method], column_indices)
                    fitted = _fit_estimator(estimator, case, X_train, y_train, case_settings)
            except Exception as error:  # One method's failure must not discard the others' results.
                cause = str(error) if isinstance(error, InputError) else describe_cause(error)
                left_out[method] = cause if case.kind == "real" else f"On {case.description}: {cause}"
                del active_methods[method], selections[method]
                continue
            row = {
                "trial": case_index,
                "kind": case.kind,
                "method": method,
                "seconds": time.perf_counter() - start_time,
            }
            selected = (fitted.selected_[column_indices] & (column_indices >= 0))[fit_data.candidate_indices]
            selections[method].append(selected)
            row |= _compute_fit_metrics(fitted, case, selected, X_test)
            rows.append(row | {"warning": str(caught_warnings[0].message) if caught_warnings else ""})
            estimators.setdefault(method, fitted)
        if not active_methods:
            raise InputError(f"No method can be compared on these data. {' '.join(dict.fromkeys(left_out.values()))}")

    masks = np.stack(list(selections.values()), axis=1)  # (n_cases, n_methods, n_candidates)
    kinds = np.array([case.kind for case in cases])
    simulated_indices = np.flatnonzero(np.isin(kinds, SIGNAL_TYPES))
    runs = pd.DataFrame([row for row in rows if row["method"] in active_methods])
    distances = np.array(
        [case.simulated_outcome.profile_distance for case in cases if case.simulated_outcome is not None]
    )
    runs["weight"] = runs["trial"].map(
        pd.Series(compute_similarity_weights(masks[0], masks[simulated_indices], distances), simulated_indices)
    )
    subsamples = dict(zip(active_methods, masks[kinds == "subsample"].swapaxes(0, 1), strict=True))
    has_error_control = pd.Series(
        {method: get_method_spec(estimator).controls_errors for method, estimator in active_methods.items()}
    )
    table = rank_methods(_summarize_runs(runs, subsamples).assign(controls_errors=has_error_control), runs)
    variables = pd.Index(get_feature_names(input_validator)[fit_data.candidate_indices], name="variable")
    return Comparison(
        methods=table,
        selections=pd.DataFrame({method: selections[method][0] for method in table.index}, variables),
        frequencies=pd.DataFrame({method: np.mean(subsamples[method], axis=0) for method in table.index}, variables),
        runs=runs,
        estimators={method: estimators[method] for method in table.index},
        left_out=left_out,
    )
