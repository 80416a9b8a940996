"""Moves between models, with the coefficients and the background integrated out."""

import math

from numpy.random import Generator

from hdselect.kernels.jit import inner
from hdselect.kernels.slab.model import CoefficientPosterior, add_term, evaluate_candidate, remove_term
from hdselect.kernels.slab.prior import (
    Clusters,
    compute_pattern_weight,
    compute_slab_parameters,
    get_subset_probability,
    sample_joint_size,
)
from hdselect.kernels.slab.state import ChainWorkspace, SamplerInput
from hdselect.kernels.vectors.rows import fill
from hdselect.kernels.vectors.simd import (
    PADDING,
    count_lanes,
    exp,
    get_pointer,
    load,
    log,
    offset_pointer,
    reduce_sum,
    splat,
    store,
)

# Steps that propose no column, per step that proposes one. A heuristic: it affects mixing, not the posterior.
_EMPTY_PROPOSAL_RATIO = 0.5
# Bounds the mean number of columns in a sweep's cluster move. A heuristic: cost against mixing.
_MAX_MEAN_CLUSTER_MOVE_SIZE = 12


@inner
def update_counts(workspace: ChainWorkspace, clusters: Clusters, code: int, change: int) -> None:
    """Record that the term `code` was added (`change` = 1) or removed (-1)."""
    counts = workspace.cluster_counts[clusters.labels[code >> 1]]
    n_copies = clusters.n_copies[code >> 1]
    counts[code & 1] += change
    counts[2] = counts[2] * n_copies if change > 0 else counts[2] / n_copies
    workspace.is_included[code >> 1] += change


@inner
def count_cluster_terms(workspace: ChainWorkspace, cluster: int) -> int:
    return int(workspace.cluster_counts[cluster, 0] + workspace.cluster_counts[cluster, 1])


@inner
def compute_prior_odds(workspace: ChainWorkspace, clusters: Clusters, code: int, is_counted: int) -> float:
    """Return the prior odds of `code` given the other terms. `is_counted` is 1 if the workspace's counts include it."""
    cluster = clusters.labels[code >> 1]
    is_negative = code & 1
    n_copies = clusters.n_copies[code >> 1]
    counts = workspace.cluster_counts[cluster]
    n_positive = int(counts[0]) - is_counted * (1 - is_negative)
    n_negative = int(counts[1]) - is_counted * is_negative
    copy_product = counts[2] / n_copies if is_counted else counts[2]
    weight_with_term = compute_pattern_weight(
        clusters,
        workspace.odds_table,
        cluster,
        n_positive + 1 - is_negative,
        n_negative + is_negative,
        copy_product * n_copies,
    )
    return weight_with_term / compute_pattern_weight(
        clusters, workspace.odds_table, cluster, n_positive, n_negative, copy_product
    )


@inner
def exchange_terms(
    target: SamplerInput,
    clusters: Clusters,
    workspace: ChainWorkspace,
    model: CoefficientPosterior,
    n_terms: int,
    output: int,
    rng: Generator,
) -> int:
    """Run birth, swap and death steps, and return the new `n_terms`.

    Each step proposes a column or none, then samples exactly among keeping all terms and removing any one. The proposal
    is an auxiliary variable, so a removal is weighted by that column's proposal probability.
    """
    slab_mean, slab_precision = compute_slab_parameters(workspace.hyperparameters)
    variances = get_pointer(workspace.scratch[0])
    factors = get_pointer(workspace.scratch[1])
    weights = get_pointer(workspace.scratch[2])
    means, projections = get_pointer(model.mean), get_pointer(model.projection)
    proposal_codes = target.proposal_codes[target.proposal_starts[output] : target.proposal_starts[output + 1]]
    proposal_probabilities = target.proposal_probabilities[output]
    n_cached = 0  # Leading terms whose variances and factors are current.
    for _ in range(target.n_exchange_steps):
        proposal_index = int(rng.random() * (1 + _EMPTY_PROPOSAL_RATIO) * len(proposal_codes))
        n_proposed = int(proposal_index < len(proposal_codes))
        code = 0
        precision = math.inf
        mean = 0.0
        has_cluster_terms = False
        if n_proposed:
            code = proposal_codes[proposal_index]
            if workspace.is_included[code >> 1]:
                continue
            precision, score = evaluate_candidate(model, target.X[code >> 1], n_terms, slab_precision)
            mean = (score + (1 - 2 * (code & 1)) * slab_mean * slab_precision) / precision
            model.codes[n_terms] = code
            model.mean[n_terms] = 0.0
            model.covariance[n_terms, n_terms] = 0.0
            model.projection[n_terms] = -1.0
            has_cluster_terms = count_cluster_terms(workspace, clusters.labels[code >> 1]) > 0
            update_counts(workspace, clusters, code, 1)
        n_total = n_terms + n_proposed
        for term in range(0 if has_cluster_terms else n_cached, n_total):
            variances[term] = model.covariance[term, term]
            term_code = model.codes[term]
            factors[term] = proposal_probabilities[term_code] / compute_prior_odds(workspace, clusters, term_code, 1)
        fill(offset_pointer(variances, n_total), 1.0, PADDING)
        fill(offset_pointer(factors, n_total), 0.0, PADDING)
        n_cached = 0 if has_cluster_terms else n_terms

        # Savage-Dickey ratio: the Bayes factor against a term is its posterior over its prior density at zero.
        lane_sums = splat(weights, 0)
        for term in range(0, n_total, count_lanes(weights)):
            projection = load(projections, term)
            variance = load(variances, term) + projection * projection * (1 / precision)
            estimate = load(means, term) - projection * mean
            twice_log_ratio = (
                slab_mean * slab_mean * slab_precision - estimate * estimate / variance - log(variance * slab_precision)
            )
            store(weights, term, load(factors, term) * exp(0.5 * twice_log_ratio))
            lane_sums += load(weights, term)
        keep_weight = _EMPTY_PROPOSAL_RATIO if n_total <= target.max_model_size else 0.0
        remaining_weight = rng.random() * (reduce_sum(lane_sums) + keep_weight) - keep_weight
        dropped = n_total
        while remaining_weight >= 0 and dropped > 0:
            dropped -= 1
            remaining_weight -= weights[dropped]

        if dropped < n_total:
            update_counts(workspace, clusters, model.codes[dropped], -1)
        if dropped != n_terms:
            if n_proposed:
                add_term(model, n_terms, code, precision, mean)
            if dropped < n_total:
                remove_term(model, n_total, dropped)
            n_terms = n_total - (dropped < n_total)
            n_cached = 0
    return n_terms


@inner
def _evaluate_both_signs(
    target: SamplerInput,
    clusters: Clusters,
    workspace: ChainWorkspace,
    model: CoefficientPosterior,
    n_terms: int,
    column: int,
    rng: Generator,
) -> tuple[float, bool, float, float]:
    """Return (log posterior odds of including `column`, whether a sampled sign is negative, precision, score)."""
    slab_mean, slab_precision = compute_slab_parameters(workspace.hyperparameters)
    prior_score = slab_mean * slab_precision
    precision, score = evaluate_candidate(model, target.X[column], n_terms, slab_precision)
    log_scale = abs(score) * prior_score / precision
    positive_odds = compute_prior_odds(workspace, clusters, 2 * column, 0) * math.exp(
        score * prior_score / precision - log_scale
    )
    negative_odds = compute_prior_odds(workspace, clusters, 2 * column + 1, 0) * math.exp(
        -score * prior_score / precision - log_scale
    )
    log_odds = log_scale + math.log((positive_odds + negative_odds) * math.sqrt(slab_precision / precision))
    log_odds += 0.5 * ((score * score + prior_score * prior_score) / precision - slab_mean * prior_score)
    return log_odds, rng.random() * (positive_odds + negative_odds) < negative_odds, precision, score


@inner
def include_candidate(
    workspace: ChainWorkspace,
    clusters: Clusters,
    model: CoefficientPosterior,
    n_terms: int,
    code: int,
    precision: float,
    score: float,
) -> None:
    """Append the last evaluated candidate to `model` as `code`, and update the workspace's counts."""
    slab_mean, slab_precision = compute_slab_parameters(workspace.hyperparameters)
    add_term(model, n_terms, code, precision, (score + (1 - 2 * (code & 1)) * slab_mean * slab_precision) / precision)
    update_counts(workspace, clusters, code, 1)


@inner
def _remove_cluster_terms(
    workspace: ChainWorkspace, clusters: Clusters, model: CoefficientPosterior, n_terms: int, cluster: int
) -> int:
    """Remove every term of `cluster` from `model`, and return the new `n_terms`."""
    for term in range(n_terms - 1, -1, -1):
        if clusters.labels[model.codes[term] >> 1] == cluster:
            update_counts(workspace, clusters, model.codes[term], -1)
            remove_term(model, n_terms, term)
            n_terms -= 1
    return n_terms


@inner
def _sample_gumbel(rng: Generator) -> float:
    """Return Gumbel noise. The argmax of log weights plus this noise is a sample in proportion to the weights."""
    return -math.log(-math.log(1 - rng.random()))


@inner
def resample_cluster(
    target: SamplerInput,
    clusters: Clusters,
    workspace: ChainWorkspace,
    model: CoefficientPosterior,
    n_terms: int,
    cluster: int,
    rng: Generator,
) -> int:
    """Sample among no term of `cluster`, any single member, and a subset; return the new `n_terms`.

    The subset is the current one if that has several members, and otherwise random. The move finds effects that cancel
    marginally, and lets one column replace several of its proxies.
    """
    members = clusters.members[clusters.starts[cluster] : clusters.starts[cluster + 1]]
    n_cluster_terms = count_cluster_terms(workspace, cluster)
    size = len(members)
    previous_signs = workspace.scratch[0]
    if n_terms - n_cluster_terms + size > target.max_model_size:
        return n_terms
    for index in range(size):
        previous_signs[index] = 0
        for term in range(n_terms * workspace.is_included[members[index]]):
            previous_signs[index] += (model.codes[term] >> 1 == members[index]) * (1 - 2 * (model.codes[term] & 1))
    n_terms = _remove_cluster_terms(workspace, clusters, model, n_terms, cluster)

    best_score = _sample_gumbel(rng)
    best_code = -1
    for column in members:
        log_odds, is_negative, _, _ = _evaluate_both_signs(target, clusters, workspace, model, n_terms, column, rng)
        log_odds += _sample_gumbel(rng)
        if log_odds > best_score:
            best_score = log_odds
            best_code = 2 * column + is_negative

    n_remaining = n_cluster_terms if n_cluster_terms > 1 else sample_joint_size(size, rng)
    # Divide by the probability of proposing the subset.
    subset_score = _sample_gumbel(rng) - math.log(get_subset_probability(clusters, size, n_remaining))
    for index in range(size):
        is_chosen = (
            (previous_signs[index] != 0) if n_cluster_terms > 1 else (rng.random() * (size - index) < n_remaining)
        )
        if is_chosen:
            log_odds, is_negative, precision, score = _evaluate_both_signs(
                target, clusters, workspace, model, n_terms, members[index], rng
            )
            code = 2 * members[index] + (previous_signs[index] < 0 if n_cluster_terms > 1 else is_negative)
            include_candidate(workspace, clusters, model, n_terms, code, precision, score)
            subset_score += log_odds
            n_terms += 1
            n_remaining -= 1
    if subset_score > best_score:
        return n_terms
    n_terms = _remove_cluster_terms(workspace, clusters, model, n_terms, cluster)
    if best_code >= 0:
        precision, score = evaluate_candidate(
            model, target.X[best_code >> 1], n_terms, compute_slab_parameters(workspace.hyperparameters)[1]
        )
        include_candidate(workspace, clusters, model, n_terms, best_code, precision, score)
    return n_terms + (best_code >= 0)


@inner
def sample_cluster(target: SamplerInput, clusters: Clusters, output: int, rng: Generator) -> int:
    """Return a random cluster of several columns, or -1 for none. Large ones cost more and are returned less often."""
    start, stop = target.proposal_starts[output], target.proposal_starts[output + 1]
    n_multicolumn = len(clusters.starts) - 1 - clusters.size_counts[1]
    cluster = clusters.labels[target.proposal_codes[start + int(rng.random() * (stop - start))] >> 1]
    if cluster >= n_multicolumn:
        cluster = int(rng.random() * n_multicolumn)
    size = clusters.starts[cluster + 1] - clusters.starts[cluster]
    return int(cluster) if size > 1 and rng.random() * size < _MAX_MEAN_CLUSTER_MOVE_SIZE else -1
