"""Right-censored survival times."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hdselect.arrays import Array
from hdselect.core.outcomes.base import Outcome
from hdselect.errors import InputError
from hdselect.stats.baselines import compute_block_means
from hdselect.stats.likelihoods import CoxLikelihood
from hdselect.stats.permutations import BlockPermuter, sample_survival_permutation
from hdselect.stats.risk_sets import RiskSets
from hdselect.stats.scores import Score, compute_concordance, count_trials

# The fewest events for which a Cox model is fitted; a heuristic.
MIN_EVENTS = 5


@dataclass(frozen=True)
class Survival(Outcome):
    """Right-censored times: `values` is 1 for an event and 0 for a censored row."""

    times: Array
    is_competing: Array | None = field(default=None, kw_only=True)
    """Whether a competing event ended each row's follow-up. Fits treat it as censoring, and are so cause-specific."""
    name = "survival"
    family = "cox"
    description = "a survival outcome"
    effect_quantity = "hazard"
    ratio_name = "Hazard ratio"
    prediction_name = "risk_score"
    latent_variance = np.pi**2 / 6
    has_intercept = False

    @classmethod
    def to_comparable_scale(cls, linear_predictor: Array, train_predictions: Array) -> Array:
        """Return the quantile of each risk score among `train_predictions`."""
        ordered = np.sort(train_predictions)
        n_below, n_at_most = (np.searchsorted(ordered, linear_predictor, side) for side in ("left", "right"))
        return np.asarray((n_below + n_at_most) / (2 * len(ordered)))

    @property
    def has_competing_events(self) -> bool:
        """Whether any row has one. A cohort read with training's status codes has `is_competing` even without any."""
        return self.is_competing is not None and bool(self.is_competing.any())

    @property
    def is_censored(self) -> Array:
        """Whether each row's follow-up ended without an event of any kind."""
        has_no_event: Array = self.values == 0
        return has_no_event if self.is_competing is None else has_no_event & ~self.is_competing

    def build_risk_sets(self) -> RiskSets:
        return RiskSets(self.times, self.values, self.weights, self.blocks)

    def build_likelihood(self, case_class: int, use_efron: bool) -> CoxLikelihood:
        return CoxLikelihood(replace(self.build_risk_sets(), weights=self.normalized_weights), use_efron)

    def get_limiting_count(self) -> tuple[int, str]:
        return int(self.values[self.weights > 0].sum()), "events"

    def to_y(self) -> Any:
        return np.asarray(np.rec.fromarrays([self.values > 0, self.times], dtype=[("event", bool), ("time", float)]))

    def check_informative(self) -> None:
        n_events = self.get_limiting_count()[0]
        if n_events < MIN_EVENTS:
            raise InputError(f"Too few events: {n_events}, and a Cox model needs at least {MIN_EVENTS}.")

    def compute_scores(self, predictions: Array) -> dict[str, Score]:
        index = compute_concordance(self.build_risk_sets(), predictions)
        interpretation = "0.5 is chance, 1 is perfect"
        return {"concordance": Score("concordance index", interpretation, *index, "proportion", self._count_trials())}

    def _count_trials(self) -> int:
        """Return `n_effective` for the concordance. Within blocks, an event counts only if some sample outlives it."""
        if self.blocks is None:
            return 2 * self.get_limiting_count()[0]
        last_times = np.zeros(self.blocks.max() + 1)
        np.maximum.at(last_times, self.blocks, np.where(self.weights > 0, self.times, 0))
        is_compared = (self.values * self.weights > 0) & (self.times < last_times[self.blocks])
        return count_trials(np.bincount(self.blocks, is_compared), self.blocks)

    def compute_normalized_score(self, predictions: Array) -> Score:
        index, influence = compute_concordance(self.build_risk_sets(), predictions)
        return Score("Somers' D", "0 is chance, 1 is perfect", 2 * index - 1, 2 * influence, "unbounded")

    def fit_block_offsets(self, linear_predictor: Array) -> Array:
        """Give every block the same mean risk score. The rest of its baseline is a hazard function."""
        assert self.blocks is not None
        block_means = compute_block_means(linear_predictor, self.blocks, self.weights)
        return np.asarray(np.average(linear_predictor, weights=self.weights) - block_means)

    def score(self, linear_predictor: Array) -> float:
        """Return Harrell's concordance index of a risk score; tied scores count one half."""
        return compute_concordance(self.build_risk_sets(), linear_predictor)[0]

    def take(self, rows: Array) -> Self:
        is_competing = None if self.is_competing is None else self.is_competing[rows]
        return replace(super().take(rows), times=self.times[rows], is_competing=is_competing)

    def encode_values(self) -> Array:
        return np.asarray(np.where(self.values == 1, self.times, -1 - self.times))

    def get_solver_order(self) -> Array:
        order = self.build_risk_sets().order
        return np.asarray(order[self.weights[order] != 0])

    def get_tie_indicators(self) -> Array:
        return np.asarray(np.diff(self.build_risk_sets().time_indices, prepend=-1) == 0, dtype=np.float64)

    def get_scoring_weights(self, is_test: Array) -> Array:
        return self.normalized_weights

    def compute_fold_loss(
        self, is_test: Array, scored_deviance: Array, training_deviance: Array
    ) -> tuple[Array, float]:
        """Return the deviance that the test rows add to the training rows', under weights of mean 1 as in glmnet."""
        return scored_deviance - training_deviance * np.count_nonzero(~is_test), float(
            self.weights @ (self.values * is_test)
        )

    def sample_null_outcomes(self, n_outcomes: int, covariates: Array, permuter: BlockPermuter) -> list[Self]:
        """Permute the observed times according to the covariate-only Cox model."""
        log_risks = self._compute_log_risks(covariates)
        if permuter.is_ungrouped:
            risk_sets = self.build_risk_sets()
            sources = [sample_survival_permutation(risk_sets, log_risks, permuter.rng) for _ in range(n_outcomes)]
        else:
            hazards = self._compute_cumulative_hazards(log_risks)
            sources = list(permuter.sample_by_likelihood(n_outcomes, self.values, hazards, log_risks))
        return [self._permute_rows(rows) for rows in sources]

    def get_numeric_response(self, covariates: Array) -> Array:
        """Return the martingale residuals of the covariate-only model."""
        log_risks = self._compute_log_risks(covariates)
        return np.asarray(self.values - self._compute_cumulative_hazards(log_risks) * np.exp(log_risks))

    def _compute_cumulative_hazards(self, log_risks: Array) -> Array:
        """Return Breslow's cumulative baseline hazard at each row's time."""
        risk_sets = self.build_risk_sets()
        return np.asarray(risk_sets.estimate_cumulative_hazard(np.exp(log_risks))[risk_sets.time_indices])
