"""The checks that precede an all-possible SPLS analysis: influence, collinearity, sample size and the cohort table."""

from collections.abc import Collection, Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils import check_X_y

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.inputs import check_array, generate_feature_names
from hdselect.errors import InputError, convert_to_input_error
from hdselect.stats.residualization import Residualizer, compute_row_norms

__all__ = ["Collinearity", "Influence", "cohort_table", "collinearity", "influence_screen", "samples_per_predictor"]

SEVERE_CONDITION_NUMBER = 100
"""The condition number above which the all-possible SPLS paper calls collinearity severe."""

# Shapiro-Wilk level below which `test="auto"` uses a rank test. A heuristic: Welch's test tolerates mild non-normality.
_NORMALITY_ALPHA = 0.01
# Sample size up to which SciPy documents the Shapiro-Wilk p-value as accurate.
_MAX_SHAPIRO_SAMPLES = 5000
# Expected cell count below which the chi-square test is marked as unreliable: the conventional rule.
_MIN_EXPECTED_COUNT = 5


class Influence(NamedTuple):
    """The result of `influence_screen`.

    `residuals` has shape (samples, predictors). `flagged` has one line per flagged row: its `row` index, its largest
    `residual`, the `variable` that gave it, and the `n_variables` for which the row exceeds the threshold.
    """

    residuals: pd.DataFrame
    flagged: pd.DataFrame
    keep: Array


class Collinearity(NamedTuple):
    """Belsley's condition indices, ascending, and each coefficient's (columns) variance proportion on each (rows)."""

    condition_number: float
    condition_indices: Array
    variance_shares: pd.DataFrame


def _get_feature_names(X: Any, n_features: int) -> list[Any]:
    """Return the column names of X, or generated names if it has none."""
    return list(getattr(X, "columns", generate_feature_names(n_features)))


def influence_screen(X: Any, y: Any, threshold: float = 2.5, *, strata: Any = None) -> Influence:
    """Regress y on each predictor alone, and flag rows with an externally studentised residual beyond `threshold`.

    The screen also flags clean rows: over 1% with one predictor, and more with many. Look before removing any.

    Parameters
    ----------
    X : array or table of shape (samples, predictors)
    y : array of shape (samples,)
    threshold : float
        The size of residual beyond which a row is flagged.
    strata : array of shape (samples,), optional
        The site or matched set of each row. Each gets its own intercept.

    Returns
    -------
    Influence
        Its `keep` is True for each row that was not flagged.
    """
    if not isinstance(threshold, Real) or not float(threshold) > 0:
        raise InputError(f"threshold must be a positive number, such as 2.5; got {threshold!r}.")
    values, outcome = convert_to_input_error()(check_X_y)(X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=4)
    n_samples = len(values)
    blocks = None if strata is None else inputs.encode_groups(strata, n_samples, "strata")
    residualizer = Residualizer(np.empty((0, n_samples)), n_samples, blocks=blocks)
    x = residualizer.residualize_columns(values.T, scale=True)
    response = residualizer.residualize_columns(outcome[None].astype(np.float64), scale=True)
    if not response.has_variance[0]:
        raise InputError("y is constant, so no row can be influential.")
    ols_residuals = response.values - (x.values @ response.values.T) * x.values / (n_samples - 1)
    one_minus_leverage = 1 - residualizer.leverages - x.values**2 / (n_samples - 1)
    sse = compute_row_norms(ols_residuals)[:, None] ** 2
    degrees_of_freedom = residualizer.degrees_of_freedom - 1 - x.has_variance[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        studentized = ols_residuals / np.sqrt(
            np.maximum(one_minus_leverage * sse - ols_residuals**2, 0) / degrees_of_freedom
        )
    # The studentised residual is undefined, up to rounding, for a sample of leverage 1 and for a perfect fit.
    studentized[(one_minus_leverage < 1e-12) | (sse < 1e-24 * n_samples) | (degrees_of_freedom < 1)] = 0

    index = X.index if isinstance(X, pd.DataFrame) else None
    residuals = pd.DataFrame(studentized.T, index=index, columns=_get_feature_names(X, values.shape[1]))
    exceedance_counts = (np.abs(studentized) > threshold).sum(axis=0)
    flagged_indices = np.flatnonzero(exceedance_counts)
    worst_features = np.abs(studentized[:, flagged_indices]).argmax(axis=0)
    flagged = pd.DataFrame(
        {
            "row": flagged_indices,
            "residual": studentized[worst_features, flagged_indices],
            "variable": residuals.columns[worst_features],
            "n_variables": exceedance_counts[flagged_indices],
        },
        index=residuals.index[flagged_indices],
    )
    return Influence(residuals, flagged.sort_values("residual", key=np.abs, ascending=False), exceedance_counts == 0)


def collinearity(X: Any, *, center: bool = False) -> Collinearity:
    """Compute Belsley's diagnostics of X with an intercept, each column at unit length.

    On raw columns, as in SAS, nearness to the intercept counts as collinearity; with `center=True` it does not. The
    condition number is infinite if some column is an exact combination of others, as always with as many columns as
    rows; there are then only as many indices as rows.

    Parameters
    ----------
    X : array or table of shape (samples, predictors)
    center : bool
        Whether to subtract each column's mean first.

    Returns
    -------
    Collinearity
    """
    values = check_array(X, dtype=np.float64, ensure_min_samples=2)
    n_samples, n_features = values.shape
    columns = (
        Residualizer(np.empty((0, n_samples)), n_samples).residualize_columns(values.T, scale=False).values
        if center
        else values.T
    )
    design = np.vstack([np.ones(n_samples), columns])
    norms = compute_row_norms(design)
    left_vectors, singular_values, _ = np.linalg.svd(
        design / np.where(norms > 0, norms, 1)[:, None], full_matrices=False
    )
    rank_tolerance = singular_values[0] * max(n_samples, n_features) * np.finfo(float).eps
    clipped_singular_values = np.maximum(singular_values, rank_tolerance)
    condition_indices = np.where(singular_values > rank_tolerance, singular_values[0] / clipped_singular_values, np.inf)
    variances = (left_vectors / clipped_singular_values).T ** 2
    proportions = variances / np.maximum(variances.sum(axis=0), np.finfo(float).tiny)
    table = pd.DataFrame(
        proportions,
        index=pd.Index(condition_indices, name="condition_index"),
        columns=["intercept", *_get_feature_names(X, n_features)],
    )
    return Collinearity(float(condition_indices[-1]) if n_features < n_samples else np.inf, condition_indices, table)


def samples_per_predictor(X: Any) -> float:
    """Return the number of rows of X divided by its number of columns.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (samples, predictors)

    Returns
    -------
    float
    """
    n_samples, n_features = check_array(X, dtype=None, ensure_all_finite=False, accept_sparse=True).shape
    return float(n_samples / n_features)


def cohort_table(
    table: pd.DataFrame, by: Any, *, categorical: Collection[str] = (), test: str = "auto"
) -> pd.DataFrame:
    """Describe each column of `table` in each cohort, and test for a difference.

    Parameters
    ----------
    table : DataFrame
        Missing values are left out, column by column.
    by : column name, or one label per row
    categorical : names of numeric columns that hold categories
        Text columns and those with two values always do. They get n (%) and Pearson's chi-square test, with Yates'
        correction on 2 x 2 tables. Other columns get mean (SD) and `test`.
    test : "auto", "welch", "pooled" or "kruskal"
        "auto" is Kruskal-Wallis if Shapiro-Wilk rejects normality at 0.01 in any cohort, and otherwise Welch's test.
        With more than two cohorts the t-tests become Alexander-Govern's test and one-way ANOVA.

    Returns
    -------
    DataFrame indexed by (variable, level), with a column of text per cohort, then `test` and `p_value`.
    """
    inputs.check_choice("test", test, ("auto", "welch", "pooled", "kruskal"))
    requested_columns = [*categorical, *([by] if np.ndim(by) == 0 else [])]
    missing_columns = [name for name in requested_columns if name not in table.columns]
    if missing_columns:
        raise InputError(f"The table has no column {missing_columns[0]!r}.")
    if np.ndim(by) == 0:
        column_name = by
        by = table[column_name]
        table = table.drop(columns=column_name)
    inputs.check_length("by", by, len(table))
    codes, cohorts = pd.factorize(pd.Series(by), sort=True)
    if len(cohorts) < 2:
        raise InputError(f"by must define at least two cohorts; got {len(cohorts)}.")
    cohort_masks = [codes == code for code in range(len(cohorts))]
    records: list[list[Any]] = [["n", "", *(str(mask.sum()) for mask in cohort_masks), "", np.nan]]
    for name, column in table.items():
        samples = [column[mask].dropna() for mask in cohort_masks]
        if name in categorical or not pd.api.types.is_numeric_dtype(column) or column.nunique() <= 2:
            records.extend([name, *record] for record in _iter_level_records(samples))
        else:
            numeric_samples = [sample.to_numpy(dtype=np.float64) for sample in samples]
            records.append(
                [name, "mean (SD)", *map(_format_mean_and_sd, numeric_samples), *_test_location(numeric_samples, test)]
            )
    index = pd.MultiIndex.from_tuples([tuple(record[:2]) for record in records], names=["variable", "level"])
    return pd.DataFrame(
        [record[2:] for record in records], index=index, columns=[*map(str, cohorts), "test", "p_value"]
    )


def _iter_level_records(samples: list[pd.Series]) -> Iterator[list[Any]]:
    """Yield [level, count per cohort..., test, p-value] for each level; only the first record has the test."""
    counts = pd.concat([sample.astype(object).value_counts() for sample in samples], axis=1).fillna(0)
    counts = counts.sort_index(key=lambda levels: levels.astype(str))
    totals = counts.sum().to_numpy()
    observed = counts.to_numpy()[:, totals > 0]
    test_cells: list[Any] = ["", np.nan]
    if min(observed.shape) > 1:
        result = stats.chi2_contingency(observed, correction=True)
        test_name = "chi-square (Yates)" if observed.shape == (2, 2) else "chi-square"
        warning_suffix = ", small counts" if result.expected_freq.min() < _MIN_EXPECTED_COUNT else ""
        test_cells = [test_name + warning_suffix, float(result.pvalue)]
    for level, row in zip(counts.index, counts.to_numpy(), strict=True):
        cells = [f"{count:.0f} ({100 * count / max(total, 1):.1f}%)" for count, total in zip(row, totals, strict=True)]
        yield [f"{level:g}" if isinstance(level, float) else str(level), *cells, *test_cells]
        test_cells = ["", np.nan]


def _format_mean_and_sd(sample: Array) -> str:
    """Return "mean (SD)", with the SD to three significant digits; for fewer than two values, the value or ""."""
    if len(sample) < 2:
        return f"{sample[0]:g}" if len(sample) else ""
    mean = sample.mean()
    sd = sample.std(ddof=1)
    decimals = int(np.clip(2 - np.floor(np.log10(sd or abs(mean) or 1)), 0, 12))
    return f"{mean:.{decimals}f} ({sd:.{decimals}f})"


def _test_location(samples: list[Array], test: str) -> tuple[str, float]:
    """Return the name and p-value of `test` across the cohorts' `samples`, or ("", NaN) if none applies."""
    samples = [sample for sample in samples if len(sample)]
    if len(samples) < 2 or np.ptp(np.concatenate(samples)) == 0:
        return "", np.nan
    if test == "auto":
        test = "welch" if all(map(_is_plausibly_normal, samples)) else "kruskal"
    if test == "kruskal":
        return "Kruskal-Wallis", float(stats.kruskal(*samples).pvalue)
    if len(samples) == 2:
        result = stats.ttest_ind(*samples, equal_var=test == "pooled")
        return "t (pooled)" if test == "pooled" else "t (Welch)", float(result.pvalue)
    if test == "pooled":
        return "ANOVA", float(stats.f_oneway(*samples).pvalue)
    return "Alexander-Govern", float(stats.alexandergovern(*samples).pvalue)


def _is_plausibly_normal(sample: Array) -> bool:
    """Return whether the Shapiro-Wilk test applies to `sample` and does not reject normality."""
    subsample = sample[:: 1 + len(sample) // _MAX_SHAPIRO_SAMPLES]
    return len(sample) > 2 and bool(np.ptp(subsample) > 0 and stats.shapiro(subsample).pvalue > _NORMALITY_ALPHA)
