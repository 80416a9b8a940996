"""The inputs, state and trace of the sampler.

The outcome has one or more *outputs*: one latent normal value per row, or one per class for a multiclass outcome. Each
output is stored in a basis of *directions*: the principal directions of X, padded to whole vectors, then those of the
intercept and the covariates. In this basis the background and the noise have diagonal covariance.

A *term* is a column in the model. Its *code* is `2 * column + (sign < 0)`.
"""

from typing import NamedTuple

from hdselect.arrays import Array

# Components of the noise mixture. Component 0 is the base noise; the seven others add extra noise to a row.
N_NOISE_COMPONENTS = 8

# Indices into the summary of a sweep.
LOG_LIKELIHOOD = 0  # The log density of the latent outcome, given the effects
SPARSE_VARIANCE = 1  # The variance that the effects explain, per row
BACKGROUND_VARIANCE = 2  # The variance that the background explains, per row
CONDITIONAL_VARIANCE = 3  # s^2
NOISE_VARIANCE = 4  # sigma^2
N_SUMMARIES = 5


class SamplerInput(NamedTuple):
    """The columns, prior settings and proposal distribution, which all chains share."""

    X: Array
    """The columns in the principal directions, of shape (n_columns, n_directions)."""
    X_unrotated: Array
    """The same columns, of shape (n_columns, n_rows); empty if collapsed moves are disabled."""
    spectrum: Array
    """The proportion of the variance of X in each principal direction."""
    log_spectrum: Array
    n_fixed: int
    """The number of fixed effects: the intercept and the covariates."""
    residual_dof: int
    """The number of rows minus `n_fixed`."""
    efficiency: float
    """The information of an observed row about an effect, relative to that of its latent value."""
    effective_sample_size: float
    """The number of Gaussian observations that would support an equally large model."""
    slab_tail: tuple[float, float]
    """The mean square above which the prior of the slab decays, and the exponent of that decay."""
    background_prior_mode: float
    """The prior mode of log t."""
    background_prior_lower_scale: float
    """Below the mode, the prior density of log t falls by a factor of e over this distance."""
    max_background_dof: float
    """The limit on the background's degrees of freedom."""
    max_model_size: int
    n_exchange_steps: int
    row_stride: int
    """A sweep samples the latent value of one row in this many; none if it is 0."""
    bounds: Array
    """Lower and upper bounds, of shape (N_HYPERPARAMETERS, 2). Equal bounds fix a hyperparameter."""
    proposal_codes: Array
    """Codes repeated in proportion to their proposal probability, concatenated over the outputs."""
    proposal_starts: Array
    """The start of each output in `proposal_codes`, followed by its length."""
    proposal_probabilities: Array
    """The probability of proposing each code, of shape (n_outputs, n_codes)."""


class RowData(NamedTuple):
    """The constraints on each row's latent value, the noise model, and the rotation from rows to directions.

    The noise has the precision matrix (diag(d) - the sum over clusters u of cluster_couplings[u] d_u d_u') / sigma^2,
    where d is `precisions`. These clusters are groups of dependent rows, unlike the `Clusters` of columns.
    """

    loadings: Array
    """Of shape (n_rows, n_directions)."""
    lower: Array
    upper: Array
    classes: Array
    """With several outputs, the index of each row's largest; `lower` and `upper` are then unused."""
    precisions: Array
    cluster_ids: Array
    cluster_couplings: Array
    variances: Array
    """Each row's noise variance, divided by s^2."""
    component_variances: Array
    """The extra variance of each noise component, relative to the row's own."""
    component_probabilities: Array
    """The probability of each noise component, given that it is not component 0."""


class ChainState(NamedTuple):
    """The current state of a chain. The first axis of each array runs over the outputs."""

    model_sizes: Array
    codes: Array
    hyperparameters: Array
    latent: Array
    denoised: Array
    """The latent values without their extra noise."""
    rotated: Array
    """`denoised`, in the basis of directions."""
    noise_components: Array
    """Each row's component of the noise mixture."""
    standardized_residuals: Array
    """Each latent value's standardised leave-one-out residual, when it was last sampled."""
    gradients: Array
    """The last sweep's gradient of the log likelihood in the fitted values, per direction."""
    weights: Array
    """The last sweep's precision of each direction."""


class ChainWorkspace(NamedTuple):
    """Temporary arrays for the output that is being sampled."""

    hyperparameters: Array
    cluster_counts: Array
    """Per cluster: the numbers of positive and of negative terms, and the product of their numbers of copies."""
    is_included: Array
    odds_table: Array
    """See `tabulate_odds`."""
    noise_fractions: Array
    """Per direction, the noise variance divided by the variance that the effects leave unexplained."""
    fitted: Array
    residual: Array
    row_cluster_sums: Array
    """Per cluster of rows, the precision-weighted sum of the denoised latent values."""
    scratch: Array
    row_buffers: Array
    """Per-row arrays of the collapsed moves; see collapsed_moves.py."""


class ChainTrace(NamedTuple):
    """Consecutive sweeps of one chain. The three arrays of terms are flattened over sweeps, outputs and terms."""

    model_sizes: Array
    """Of shape (n_sweeps, n_outputs)."""
    codes: Array
    effects: Array
    log_bayes_factors: Array
    """The log Bayes factor of each term, given the others."""
    summaries: Array
    """Of shape (n_sweeps, n_outputs, N_SUMMARIES)."""
    fixed_effects: Array
    """Sampled in the directions of the intercept and the covariates, of shape (n_sweeps, n_outputs, n_fixed)."""
    background_mean_sums: Array
    """Per output and direction, the posterior mean of the background and fixed effects, summed over the sweeps."""
    background_variance_sums: Array
    """The same sums of their posterior variance."""
