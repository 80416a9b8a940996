"""The results of sparse PLS: the all-possible ranking, one tuned model, and the paper's other steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.methods.spls.all_possible import AllPossibleSPLS
from hdselect.methods.spls.classifier import SPLSClassifier
from hdselect.methods.spls.cv import SPLSCV
from hdselect.methods.spls.data import SPLSData
from hdselect.resampling.global_test import SignalTestResult
from hdselect.results.analysis import MethodResult, SignalResult
from hdselect.results.spls_diagnostics import Collinearity, InfluenceScreen

type TunedModel = SPLSCV | SPLSClassifier

# The number of principal components whose variance explains a large selection; a heuristic.
N_COMMON_FACTORS = 3
# A selection of fewer variables is never called large; a heuristic.
_MIN_LARGE_SELECTION = 10
# A percentage reaches a cut-point if it falls short by less than this rounding error.
_CUT_POINT_TOLERANCE = 1e-9


@dataclass(frozen=True, kw_only=True, eq=False)
class TunedResult(MethodResult):
    """One cross-validated sparse PLS model, whose selection counts only if the signal test passes."""

    model: TunedModel
    signal: SignalResult

    @classmethod
    def from_model(cls, model: TunedModel, test: SignalTestResult, alpha: float) -> Self:
        """Tabulate the fitted `model`, with nothing selected unless `test` passes at the level `alpha`."""
        variables = model.summary()
        variables["selected"] &= test.passes(alpha)  # A tuned model uses some variables even on noise.
        return cls(
            label="Sparse PLS discriminant analysis" if isinstance(model, SPLSClassifier) else "Sparse PLS",
            variables=variables,
            model=model,
            signal=SignalResult(test, alpha, bool(variables["selected"].any())),
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class RankingResult(MethodResult):
    """The ranking by all-possible SPLS, beside the traditional, tuned model."""

    model: AllPossibleSPLS
    tuned_model: TunedModel
    common_factor_proportion: float | None
    """For a large selection, the proportion of its variance in `N_COMMON_FACTORS` components; otherwise None."""

    @classmethod
    def from_models(cls, model: AllPossibleSPLS, tuned_model: TunedModel, dataset: Dataset) -> Self:
        """Tabulate two models that were fitted to `dataset`."""
        n_selected = int(model.selected_.sum())
        is_large = n_selected >= _MIN_LARGE_SELECTION and n_selected > min(dataset.n_variables / 2, dataset.n_samples)
        return cls(
            label="All-possible SPLS",
            variables=build_ranking_table(model, tuned_model, dataset),
            model=model,
            signal=SignalResult(model.signal_test_, model.alpha, n_selected > 0),
            tuned_model=tuned_model,
            common_factor_proportion=_compute_common_factor_proportion(model, dataset) if is_large else None,
        )

    @property
    def counts_by_round(self) -> list[int]:
        """The number of variables that passed in each round of the step-down test, from round 1."""
        return list(np.bincount(self.model.round_)[1:].tolist())


@dataclass(frozen=True, eq=False)
class BootstrapIntervals:
    """Descriptive intervals of the tuned model's coefficients."""

    table: pd.DataFrame
    n_resamples: int


@dataclass(frozen=True, eq=False)
class CohortResults:
    """The separate analyses of the cohorts that the column `cohort_column` defines."""

    cohort_column: str
    tables: Mapping[str, pd.DataFrame]
    """Each cohort's ranking table, in its own order."""
    combined: pd.DataFrame
    """The same tables side by side, in the order of the pooled ranking. Its columns are (cohort, name)."""
    characteristics: pd.DataFrame
    """The content of cohort_table.csv."""

    @classmethod
    def from_tables(
        cls,
        cohort_column: str,
        tables: Mapping[str, pd.DataFrame],
        pooled_order: pd.Index,
        cut_points: Sequence[float] | None,
        characteristics: pd.DataFrame,
    ) -> Self:
        """Combine the cohorts' `tables`, adding each variable's rank and its band among `cut_points`."""
        aligned = {}
        for cohort, table in tables.items():
            ranks = table["percent_chosen"].rank(method="min", ascending=False).astype(int)
            aligned[cohort] = pd.concat([ranks.rename("rank"), table], axis=1).loc[pooled_order]
            if cut_points:
                aligned[cohort]["band_no_test"] = assign_bands(aligned[cohort]["percent_chosen"], cut_points)
        return cls(cohort_column, tables, pd.concat(aligned, axis=1), characteristics)

    def get_column(self, name: str) -> pd.DataFrame:
        """Return the column `name` of every cohort, as a table of variable by cohort."""
        return self.combined.xs(name, axis=1, level=1)

    @property
    def rank_correlations(self) -> list[float]:
        """Spearman's correlation of `percent_chosen` for each pair of cohorts for which it is defined."""
        matrix = self.get_column("percent_chosen").corr(method="spearman")
        correlations = [matrix.loc[pair] for pair in combinations(self.tables, 2)]
        return [correlation for correlation in correlations if np.isfinite(correlation)]


@dataclass(frozen=True, kw_only=True, eq=False)
class SPLSResult(MethodResult):
    """The result of `hdselect spls`. Each optional step is None if it was not requested or does not apply."""

    model: AllPossibleSPLS | TunedModel
    selection: RankingResult | TunedResult
    """A ranking or, for several outcomes or classes, only a tuned model."""
    seed_experiment: pd.DataFrame | None
    bootstrap: BootstrapIntervals | None
    cut_points: Sequence[float] | None
    has_labels: bool
    cohorts: CohortResults | None
    collinearity: Collinearity
    influence_screen: InfluenceScreen | None

    @property
    def counts_by_cut_point(self) -> dict[float, int]:
        """The number of variables whose `percent_chosen` reaches each cut-point."""
        percentages = self.variables["percent_chosen"] + _CUT_POINT_TOLERANCE
        return {cut_point: int((percentages > cut_point).sum()) for cut_point in self.cut_points or ()}


def build_ranking_table(model: AllPossibleSPLS, tuned_model: TunedModel, dataset: Dataset) -> pd.DataFrame:
    """Return the paper's table: `model.summary()` with the standardised coefficients of `tuned_model`."""
    table = model.summary()
    traditional = pd.Series(tuned_model.standardized_coef_, dataset.X.columns)
    table.insert(table.columns.get_loc("mean_nonzero_estimate") + 1, "traditional_estimate", traditional)
    return table.assign(round=table["round"].astype("Int64").where(table["selected"]))


def get_tuning_metric(model: TunedModel) -> str:
    """Return the key of the metric that tuned `model`."""
    return "error_rate" if isinstance(model, SPLSClassifier) else "mspe"


def build_tuning_table(model: TunedModel) -> pd.DataFrame:
    """Return the cross-validated value of the metric that tuned `model`, by eta and K."""
    errors = model.error_rate_ if isinstance(model, SPLSClassifier) else model.mspe_
    columns = [f"K={n_components}" for n_components in model.components_]
    return pd.DataFrame(errors, pd.Index(model.etas_, name="eta"), columns)


def assign_bands(percentages: pd.Series, cut_points: Sequence[float]) -> pd.Series:
    """Return the highest of the ascending `cut_points` that each percentage reaches, as a label such as "95+"."""
    labels = np.array([f"<{cut_points[0]:g}", *(f"{cut_point:g}+" for cut_point in cut_points)], dtype=object)
    return pd.Series(labels[np.searchsorted(cut_points, percentages + _CUT_POINT_TOLERANCE)], percentages.index)


def _compute_common_factor_proportion(model: AllPossibleSPLS, dataset: Dataset) -> float:
    """Return the proportion of the selected variables' covariate-adjusted variance in their leading components."""
    columns = dataset.X.loc[:, model.selected_].to_numpy(np.float64).T
    covariates = dataset.X[dataset.covariates].to_numpy(np.float64).T
    x = (
        SPLSData(columns, np.empty((0, dataset.n_samples)), covariates, blocks=dataset.design.blocks)
        .standardize()
        .x.values
    )
    variances = np.linalg.eigvalsh(x @ x.T if len(x) < x.shape[1] else x.T @ x)
    return float(variances[-N_COMMON_FACTORS:].sum() / variances.sum())
