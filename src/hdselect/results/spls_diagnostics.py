"""The results of the all-possible SPLS paper's preliminary steps: collinearity and the influence screen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from hdselect import diagnostics
from hdselect.data.dataset import Dataset
from hdselect.stats.baselines import center_within_blocks

# A column is involved in severe collinearity above this proportion of its variance, as in Belsley et al. (1980).
_MIN_VARIANCE_PROPORTION = 0.5
# The probability that any residual of normal data exceeds the screen's limit, by Bonferroni's bound; a heuristic.
_RESIDUAL_ALPHA = 0.01


class CollinearityMeasures(NamedTuple):
    """The collinearity of one data set. The condition numbers are infinite unless the samples outnumber the columns."""

    n_samples: int
    samples_per_predictor: float
    raw_condition_number: float
    centered_condition_number: float
    collinear_columns: list[str]
    """The columns that are most involved in the severe dependencies of the centred data."""


@dataclass(frozen=True, eq=False)
class Collinearity:
    """The collinearity of all samples and of each cohort."""

    pooled: CollinearityMeasures
    by_cohort: Mapping[str, CollinearityMeasures]

    @classmethod
    def from_datasets(cls, dataset: Dataset, cohorts: Mapping[str, Dataset]) -> Self:
        """Measure the pooled `dataset` and each of `cohorts`."""
        by_cohort = {name: _measure_collinearity(cohort) for name, cohort in cohorts.items()}
        return cls(_measure_collinearity(dataset), by_cohort)

    @property
    def table(self) -> pd.DataFrame:
        """The content of diagnostics.csv."""
        rows = [self.pooled, *self.by_cohort.values()]
        columns = {
            "n_samples": [row.n_samples for row in rows],
            "samples_per_predictor": [row.samples_per_predictor for row in rows],
            "condition_number_raw": [row.raw_condition_number for row in rows],
            "condition_number_centred": [row.centered_condition_number for row in rows],
        }
        return pd.DataFrame(columns, pd.Index(["all samples", *self.by_cohort], name="cohort"))


def _measure_collinearity(dataset: Dataset) -> CollinearityMeasures:
    """Return the measures of the non-constant columns of `dataset`, which are centred within any blocks."""
    X = _drop_constant_columns(dataset.X)
    samples_per_predictor = diagnostics.samples_per_predictor(X)
    if X.shape[1] >= len(X):
        return CollinearityMeasures(len(X), samples_per_predictor, np.inf, np.inf, [])
    raw = diagnostics.collinearity(X)
    if (blocks := dataset.design.blocks) is not None:
        deviations = center_within_blocks(X.to_numpy(np.float64), blocks, np.ones(len(X)))
        X = _drop_constant_columns(pd.DataFrame(deviations, columns=X.columns))
    centered = diagnostics.collinearity(X, center=True)
    is_severe = centered.condition_indices > diagnostics.SEVERE_CONDITION_NUMBER
    proportions = centered.variance_shares[is_severe].sum().iloc[1:]
    collinear = proportions[proportions > _MIN_VARIANCE_PROPORTION].sort_values(ascending=False).index.tolist()
    return CollinearityMeasures(
        len(X), samples_per_predictor, raw.condition_number, centered.condition_number, collinear
    )


def _drop_constant_columns(X: pd.DataFrame) -> pd.DataFrame:
    return X.loc[:, np.ptp(X.to_numpy(), axis=0) > 0]


def _count_contrasts(dataset: Dataset) -> int:
    """Return the number of samples less one per intercept."""
    blocks = dataset.design.blocks
    return dataset.n_samples - (1 if blocks is None else len(np.unique(blocks)))


@dataclass(frozen=True, eq=False)
class InfluenceScreen:
    """The samples whose studentised residual on some variable exceeds `threshold`."""

    threshold: float
    is_removed: bool
    chance_limit: float
    """The largest absolute residual that normal noise plausibly gives in data of this size."""
    table: pd.DataFrame
    """One row per flagged sample: the content of influential.csv."""

    @classmethod
    def from_flagged(
        cls, flagged: pd.DataFrame, threshold: float, is_removed: bool, dataset: Dataset, cohorts: Mapping[str, Dataset]
    ) -> Self:
        """Compare the residuals of the `flagged` samples with the limit for `dataset` and its smallest cohort."""
        min_contrast_count = min(map(_count_contrasts, (dataset, *cohorts.values())))
        limit = -stdtrit(max(min_contrast_count - 2, 1), _RESIDUAL_ALPHA / 2 / dataset.X.size)
        table = flagged.drop(columns="row").assign(removed=is_removed, beyond_chance=flagged["residual"].abs() > limit)
        return cls(threshold, is_removed, limit, table)
