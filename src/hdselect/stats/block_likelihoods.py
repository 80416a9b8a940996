"""Logistic likelihoods in which every block of rows has its own baseline, for many models at once.

They follow the conventions of `likelihoods`. No term is an intercept, and a block of one class contributes nothing.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import logit

from hdselect.arrays import Array
from hdselect.stats.clusters import group_rows_by_cluster_size
from hdselect.stats.likelihoods import LikelihoodDerivatives, LogisticLikelihood, compute_cross_products

_MAX_INTERCEPT_ITERATIONS = 60  # Bisection alone reaches float64 precision within this many.
_INTERCEPT_TOLERANCE = 1e-5  # Convergence is quadratic, so the error left after such a step is about its square.
_MIN_CURVATURE = 1e-200  # Replaces a block's curvature of 0, as a divisor.
_LOG_ZERO = -1e100  # The log weight of an impossible subset. Unlike -inf, it can be subtracted from itself.


class ProfileLogisticLikelihood:
    """The weighted Bernoulli likelihood, maximised over one intercept per block. The cost is linear in the rows."""

    def __init__(self, is_case: Array, weights: Array, blocks: Array) -> None:
        self.order = np.arange(len(is_case))
        case_weights = np.bincount(blocks, weights * is_case)
        control_weights = np.bincount(blocks, weights * ~is_case)
        has_both_classes = (case_weights > 0) & (control_weights > 0)
        case_proportions = np.where(has_both_classes, case_weights / (case_weights + control_weights), 0.5)
        self._null_intercepts = logit(case_proportions)[:, None]
        self._bernoulli = LogisticLikelihood(is_case, weights * has_both_classes[blocks])
        self._blocks = blocks
        self._block_sums = sparse.csr_array((np.ones(len(blocks)), (blocks, self.order)))

    def compute_derivatives(self, linear_predictor: Array, covariates: Array, x: Array) -> LikelihoodDerivatives:
        residuals, curvatures = self._compute_row_derivatives(linear_predictor)
        term_sums = np.stack([self._block_sums @ (curvatures * term) for term in (*covariates[:, :, None], x)])
        scaled_sums = (term_sums / np.sqrt(self._sum_curvatures(curvatures))).transpose(2, 0, 1)
        information = compute_cross_products(curvatures, covariates, x) - scaled_sums @ scaled_sums.mT
        return LikelihoodDerivatives(residuals, information)

    def compute_row_scores(self, linear_predictor: Array, direction: Array) -> Array:
        residuals, curvatures = self._compute_row_derivatives(linear_predictor)
        block_means = self._block_sums @ (curvatures * direction) / self._sum_curvatures(curvatures)
        return np.asarray(residuals * (direction - block_means[self._blocks]))

    def _sum_curvatures(self, curvatures: Array) -> Array:
        return np.asarray(np.maximum(self._block_sums @ curvatures, _MIN_CURVATURE))

    def _compute_row_derivatives(self, linear_predictor: Array) -> tuple[Array, Array]:
        """Return the Bernoulli derivatives at the best intercepts, found by Newton's method within a bracket."""
        radius = np.abs(linear_predictor).max(axis=0)
        lower, upper = self._null_intercepts - radius, self._null_intercepts + radius
        intercepts = (lower + upper) / 2
        has_converged = False
        for _ in range(_MAX_INTERCEPT_ITERATIONS):
            residuals, curvatures = self._bernoulli.compute_row_derivatives(linear_predictor + intercepts[self._blocks])
            if has_converged:
                break
            steps = self._block_sums @ residuals / self._sum_curvatures(curvatures)
            lower = np.where(steps > 0, intercepts, lower)
            upper = np.where(steps < 0, intercepts, upper)
            is_small = np.abs(steps) < _INTERCEPT_TOLERANCE
            is_accepted = is_small | (np.abs(steps) < upper - lower)
            intercepts = np.where(is_accepted, intercepts + steps, (lower + upper) / 2)
            has_converged = bool(is_small.all())
        return residuals, curvatures


class ConditionalLogisticLikelihood:
    """The exact likelihood of which rows are the cases, given the number of cases in each matched set.

    A set is weighted as a whole, by the harmonic mean of its `weights`: the precision of a difference within it.
    """

    def __init__(self, is_case: Array, weights: Array, blocks: Array) -> None:
        self.order = np.arange(len(is_case))
        self._set_batches = list(_iter_set_batches(is_case, weights, blocks))

    def compute_derivatives(self, linear_predictor: Array, covariates: Array, x: Array) -> LikelihoodDerivatives:
        residuals = np.zeros_like(x)
        information = np.zeros((x.shape[1], len(covariates) + 1, len(covariates) + 1))
        for batch in self._set_batches:
            distribution = batch.create_distribution(linear_predictor)
            residuals[batch.rows] = batch.compute_residuals(distribution)
            information += distribution.sum_covariances(covariates[:, batch.rows], x[batch.rows], batch.weights)
        return LikelihoodDerivatives(residuals, information)

    def compute_row_scores(self, linear_predictor: Array, direction: Array) -> Array:
        scores = np.zeros_like(direction)
        for batch in self._set_batches:
            deviations = direction[batch.rows] - direction[batch.rows].mean(axis=0)
            scores[batch.rows] = batch.compute_residuals(batch.create_distribution(linear_predictor)) * deviations
        return scores


class _SetBatch:
    """Matched sets with one size and one number of cases. `rows` has shape (size, n_sets)."""

    def __init__(self, rows: Array, is_case: Array, weights: Array) -> None:
        self.rows = rows
        self.weights = 1 / (1 / weights[rows]).mean(axis=0)[:, None]
        # The cost grows with the size of the subset, so the subset is the smaller class.
        has_fewer_cases = 2 * is_case[rows[:, 0]].sum() <= len(rows)
        self._sign = 1 if has_fewer_cases else -1
        self._is_member = (is_case[rows] == has_fewer_cases)[:, :, None]

    def create_distribution(self, linear_predictor: Array) -> _SubsetDistribution:
        return _SubsetDistribution(self._sign * linear_predictor[self.rows], int(self._is_member[:, 0].sum()))

    def compute_residuals(self, distribution: _SubsetDistribution) -> Array:
        return np.asarray(
            self._sign * self.weights * (self._is_member - distribution.compute_inclusion_probabilities())
        )


def _iter_set_batches(is_case: Array, weights: Array, blocks: Array) -> Iterator[_SetBatch]:
    for rows in group_rows_by_cluster_size(blocks):
        case_counts = is_case[rows].sum(axis=1)
        for case_count in np.setdiff1d(case_counts, [0, rows.shape[1]]):
            yield _SetBatch(rows[case_counts == case_count].T, is_case, weights)


class _SubsetDistribution:
    """Subsets of `n_members` rows per set, each with a probability proportional to the product of its rows' odds.

    `log_odds` has shape (size, n_sets, n_models). A subset is a Markov chain from the last row to the first, whose
    state is the number of members that remain to be chosen. Index i of a state axis stands for i + 1 such members.
    """

    def __init__(self, log_odds: Array, n_members: int) -> None:
        size, *batch_shape = log_odds.shape
        # The probability that a row is chosen in each state, from the elementary symmetric polynomials of the odds.
        self._choice_probabilities = np.empty((size, n_members, *batch_shape))
        log_sums = np.full((n_members + 1, *batch_shape), _LOG_ZERO)
        log_sums[0] = 0
        for row in range(size):
            log_sums_with_row = log_sums[:-1] + log_odds[row]
            log_sums[1:] = np.logaddexp(log_sums[1:], log_sums_with_row)
            self._choice_probabilities[row] = np.exp(log_sums_with_row - log_sums[1:])
        self._state_probabilities = np.zeros_like(self._choice_probabilities)
        self._state_probabilities[-1, -1] = 1
        for row in range(size - 1, 0, -1):
            chosen = self._state_probabilities[row] * self._choice_probabilities[row]
            self._state_probabilities[row - 1] = self._state_probabilities[row] - chosen
            self._state_probabilities[row - 1, :-1] += chosen[1:]

    def compute_inclusion_probabilities(self) -> Array:
        """Return the probability that each row is a member, of shape (size, n_sets, n_models)."""
        return np.asarray((self._state_probabilities * self._choice_probabilities).sum(axis=1))

    def sum_covariances(self, covariates: Array, x: Array, set_weights: Array) -> Array:
        """Return the covariance matrix of the terms' sums over the members, summed over the sets with `set_weights`.

        `covariates` has shape (n_covariates, size, n_sets), and `x` has shape (size, n_sets, n_models). Each choice
        moves the expected sums by an uncorrelated increment, so the increments' covariances add up.
        """
        n_members, n_sets, n_models = self._choice_probabilities.shape[1:]
        n_terms = len(covariates) + 1
        covariances = np.zeros((n_models, n_terms, n_terms))
        expected_sums = np.zeros((n_terms, n_members + 1, n_sets, n_models))
        for row, choices in enumerate(self._choice_probabilities):
            increments = expected_sums[:, :-1] - expected_sums[:, 1:]
            increments[:-1] += covariates[:, row, None, :, None]
            increments[-1] += x[row]
            expected_sums[:, 1:] += choices * increments
            increments *= np.sqrt(self._state_probabilities[row] * choices * (1 - choices) * set_weights)
            factors = np.ascontiguousarray(increments.reshape(n_terms, -1, n_models).transpose(2, 0, 1))
            covariances += factors @ factors.mT
        return covariances
