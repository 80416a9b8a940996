"""The six statistics of the signal test, for many outcomes at once. X is read in blocks of columns."""

from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core.association_data import AssociationData
from hdselect.core.threads import map_in_order, resolve_thread_count
from hdselect.kernels.global_test.max_t import update_max_squared_t
from hdselect.stats.decomposition import decompose_gram
from hdselect.stats.outliers import compute_robust_weights
from hdselect.stats.residualization import compute_row_norms

# Values of permuted outcomes per call of `GlobalStatistics.compute_statistics`: 16 MiB of float64.
MAX_BATCH_VALUES = 2**21

# docs/methods/associations.md describes the next four constants, which are heuristics.
# A sample above this variance ratio is down-weighted as well as rescaled.
_MAX_VARIANCE_RATIO = 6
# One quadratic statistic per value t, with eigenvalues D / (1 + t D). A large t emphasises low-variance components.
_RIDGE_FACTORS = np.array([0, 10, 1e3, 1e5])
# Whitening scales a principal component with eigenvalue D by (1 + strength * D) ** -0.5.
_WHITENING_STRENGTH = 10
# The number of leading components that are whitened.
_MAX_WHITENED_COMPONENTS = 32

# The next constants trade memory for speed; all are heuristics.
# A standardised X up to this size (32 MiB of float32) is cached between passes.
_MAX_CACHED_VALUES = 2**23
# Values per block of columns, at least: 4 MiB of float64.
_BLOCK_VALUES = 2**19
# Blocks that one thread holds at a time, as estimated for the memory bound.
_BLOCKS_PER_THREAD = 6
# Values that all threads together may hold: 2 GiB of float64.
_MAX_VALUES_IN_THREADS = 2**28
# The most rows whose Gram matrix is decomposed exactly; larger data are sketched.
_MAX_GRAM_ROWS = 2048
# The target size of a sketch: 128 MiB of float64.
_SKETCH_VALUES = 2**24
# The minimum and maximum number of columns of a sketch.
_SKETCH_WIDTH_RANGE = (32, 1024)
# Column-outcome pairs that are scored at once, so that the scores stay in the processor's cache.
_SCORES_PER_BLOCK = 2**17
# Columns that are scored at once, at least. Matrix products with fewer are inefficient.
_MIN_SCORED_COLUMNS = 256

# Eigenvalues below this fraction of the largest are treated as rounding error in float64.
_MIN_EIGENVALUE_FLOAT64 = 1e-9
# The same fraction for blocks in float32.
_MIN_EIGENVALUE_FLOAT32 = 1e-6
# The lower bound of denominators and eigenvalues.
_EPSILON = 1e-12


class GlobalStatistics:
    """The maximum t over columns, the maximum score after partial whitening, and four quadratic forms.

    Each sample is first divided by its own standard deviation, so that neither an outlier nor a noisier class
    dominates. Each statistic is divided by a heteroscedasticity-robust standard error.
    """

    def __init__(
        self, association_data: AssociationData, weights: Array, rng: np.random.Generator, n_jobs: int | None = 1
    ) -> None:
        self._association_data = association_data
        self._n_threads = _choose_thread_count(
            association_data.n_rows, len(association_data.fit_data.candidate_indices), resolve_thread_count(n_jobs)
        )
        variance_ratios = association_data.compute_variance_ratios()
        self._variance_equalizer = association_data.create_residualizer(
            weights * compute_robust_weights(variance_ratios, _MAX_VARIANCE_RATIO) / variance_ratios
        )
        self._residualizer = association_data.create_residualizer(weights)
        is_small = association_data.n_rows * len(association_data.fit_data.candidate_indices) <= _MAX_CACHED_VALUES
        self._cached_blocks: list[Array] | None = [] if is_small else None
        eigenvalues, self._components = self._compute_principal_components(rng)
        self.has_columns = bool(len(eigenvalues))
        if not self.has_columns:
            return

        n_leading = min(_MAX_WHITENED_COMPONENTS, len(eigenvalues))
        self._leading_components = self._components[:n_leading].astype(np.float32)
        retained_fractions = np.sqrt(
            (1 + _WHITENING_STRENGTH * eigenvalues[n_leading - 1]) / (1 + _WHITENING_STRENGTH * eigenvalues[:n_leading])
        )
        self._damping = (1 - retained_fractions).astype(np.float32)

        # K = components' diag(gains) components - offset * P, where P projects out the covariates, has trace 0.
        gains = eigenvalues / (1 + _RIDGE_FACTORS[:, None] * eigenvalues)
        self._gains = gains / gains.max(axis=1, keepdims=True)
        residual_diagonal = np.maximum(1 - self._residualizer.leverages, 1e-6)
        offsets = self._gains.sum(axis=1, keepdims=True) / residual_diagonal.sum()
        squares = self._components**2
        diagonal = self._gains @ squares - offsets * residual_diagonal
        self._diagonal_weights = offsets + diagonal / residual_diagonal
        squared_row_norms = (self._gains * (self._gains - 2 * offsets)) @ squares + offsets**2 * residual_diagonal
        self._variance_weights = np.maximum(squared_row_norms - diagonal**2 / residual_diagonal, 0)

    def compute_statistics(self, outcomes: Array) -> Array:
        """Return the statistics, of shape (6, n_outcomes), of `outcomes`, of shape (n_outputs, n_outcomes, n_rows)."""
        n_outputs, n_outcomes, n_rows = outcomes.shape
        y = self._residualizer.project_out(outcomes.reshape(-1, n_rows))
        squares = y * y
        sums = (self._gains @ (self._components @ y.T) ** 2 - self._diagonal_weights @ squares.T).reshape(
            -1, n_outputs, n_outcomes
        )
        variances = (self._variance_weights @ squares.T).reshape(-1, n_outputs, n_outcomes).sum(axis=1)
        quadratic_statistics = (
            sums.sum(axis=1)
            * np.sqrt(self._variance_weights.sum(axis=1, keepdims=True))
            / np.maximum(variances, 1e-300)
        )

        normalized = _normalize_rows(y.astype(np.float32, order="C"))
        whitened = self._whiten_rows(normalized)
        squared = whitened * whitened
        block_size = max(_MIN_SCORED_COLUMNS, _SCORES_PER_BLOCK // len(y))
        # Between classes it is the variable whose variance may differ, as in Welch's test.
        is_outcome_predictor = self._association_data.outcome.has_classes

        def compute_block_maxima(block: Array) -> Array:
            maxima = np.zeros((2, len(y)), dtype=np.float32)
            for start in range(0, len(block), block_size):
                z = _normalize_rows(np.ascontiguousarray(block[start : start + block_size], dtype=np.float32))
                update_max_squared_t(maxima[0], z @ normalized.T, z, normalized, is_outcome_predictor)
                np.maximum(maxima[1], _compute_max_score(self._whiten_rows(z), whitened, squared), out=maxima[1])
            return maxima

        maxima = reduce(
            np.maximum,
            map(compute_block_maxima, self._cached_blocks)
            if self._cached_blocks
            else self._map_blocks(compute_block_maxima),
        )
        return np.vstack([maxima.reshape(2, n_outputs, n_outcomes).max(axis=1), quadratic_statistics])

    def _whiten_rows(self, rows: Array) -> Array:
        """Return `rows` with the leading principal components shrunk."""
        return np.asarray(rows - (rows @ self._leading_components.T * self._damping) @ self._leading_components)

    def _map_blocks(self, function: Callable[[Array], Array]) -> Iterator[Array]:
        """Yield `function(block)` for each standardised block of candidates, then for the reference levels."""
        association_data = self._association_data
        readers = [
            partial(association_data.get_candidates, selection)
            for selection in association_data.iter_block_slices(_get_block_size(association_data.n_rows))
        ]
        readers += (
            [partial(association_data.get_reference_indicators)] if association_data.fit_data.category_indices else []
        )

        def process_block(read_block: Callable[[], Array]) -> Array:
            standardized = self._variance_equalizer.compute_residuals(read_block(), scale=True)
            return function(self._residualizer.project_out(standardized))

        return map_in_order(process_block, readers, self._n_threads)

    def _map_and_cache_blocks(self, function: Callable[[Array], Array]) -> Iterator[Array]:
        """Call `_map_blocks`, and cache the blocks in float32 if X is small."""

        def cache_and_apply(block: Array) -> Array:
            block_float32 = block.astype(np.float32)
            if self._cached_blocks is not None:  # There is then only one thread.
                self._cached_blocks.append(block_float32)
            # Large data use float32, which loses the smallest components but is faster.
            return function(block_float32 if self._cached_blocks is None else block)

        return self._map_blocks(cache_and_apply)

    def _compute_principal_components(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the non-zero eigenvalues of Z'Z / n_columns, descending, and eigenvectors (n_components, n_rows)."""
        n_rows = self._association_data.n_rows
        n_columns = len(self._association_data.fit_data.candidate_indices) + len(
            self._association_data.fit_data.category_indices
        )
        if n_rows <= min(n_columns, _MAX_GRAM_ROWS):
            gram = np.zeros((n_rows, n_rows))
            columns = None
            for products in self._map_and_cache_blocks(lambda block: block.T @ block):
                gram += products
        else:
            columns = self._compute_sketch(_count_components(n_rows, n_columns), rng)
            gram = columns @ columns.T
        min_ratio = _MIN_EIGENVALUE_FLOAT64 if self._cached_blocks else _MIN_EIGENVALUE_FLOAT32
        pairs = decompose_gram(gram, min_ratio, _EPSILON).take_leading()
        return pairs.values / n_columns, (pairs if columns is None else pairs.to_dual(columns)).vectors

    def _compute_sketch(self, width: int, rng: np.random.Generator) -> Array:
        """Return `width` sums of columns under random signs (a CountSketch), which preserve the leading components."""
        columns = np.zeros((width, self._association_data.n_rows))
        start = 0
        for block in self._map_and_cache_blocks(np.asarray):
            block_indices = np.arange(len(block))
            targets, rows = np.unique((start + block_indices) % width, return_inverse=True)
            columns[targets] += sparse.csr_array((rng.choice([-1.0, 1.0], len(block)), (rows, block_indices))) @ block
            start += len(block)
        return columns


def _count_components(n_rows: int, n_columns: int) -> int:
    """Return the maximum number of principal components that are computed for a matrix of this shape."""
    return (
        n_rows
        if n_rows <= min(n_columns, _MAX_GRAM_ROWS)
        else min(n_columns, int(np.clip(_SKETCH_VALUES // n_rows, *_SKETCH_WIDTH_RANGE)))
    )


def _get_block_size(n_rows: int) -> int:
    """Return the values per block. Updating the Gram matrix is efficient only for hundreds of columns at a time."""
    return max(_BLOCK_VALUES, min(n_rows, _MAX_GRAM_ROWS) ** 2 // 2)


def _choose_thread_count(n_rows: int, n_columns: int, max_requested: int) -> int:
    """Return 1 if X is cached, and otherwise as many threads as fit in `_MAX_VALUES_IN_THREADS`."""
    max_threads = _MAX_VALUES_IN_THREADS // (_BLOCKS_PER_THREAD * _get_block_size(n_rows))
    return 1 if n_rows * n_columns <= _MAX_CACHED_VALUES else max(1, min(max_requested, max_threads))


def estimate_statistics_memory(n_rows: int, n_columns: int, n_threads: int = 1) -> int:
    """Return the approximate peak bytes of `GlobalStatistics`, which are bounded as `n_columns` grows."""
    cache_bytes = 4 * n_rows * n_columns * (n_rows * n_columns <= _MAX_CACHED_VALUES)
    cache_bytes += (
        8 * _BLOCKS_PER_THREAD * _get_block_size(n_rows) * (_choose_thread_count(n_rows, n_columns, n_threads) - 1)
    )
    return cache_bytes + 8 * (
        4 * n_rows * _count_components(n_rows, n_columns)
        + 4 * min(n_rows * n_columns, _BLOCK_VALUES)
        + 4 * min(1000 * n_rows, MAX_BATCH_VALUES)
    )


def _normalize_rows(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(compute_row_norms(rows), _EPSILON)[:, None])


def _compute_max_score(columns: Array, outcomes: Array, squared_outcomes: Array) -> Array:
    """Return per outcome the maximum over `columns` of the squared score divided by the sum of its squared terms."""
    scores = columns @ outcomes.T
    variances = (columns * columns) @ squared_outcomes.T
    scores *= scores
    variances += np.float32(_EPSILON)
    scores /= variances
    return np.asarray(scores.max(axis=0))
