"""Principal axes, from the eigendecomposition of a Gram matrix."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from hdselect.arrays import Array

_MAX_BLOCK_VALUES = 2**20  # 8 MiB in float64. A heuristic: memory against the efficiency of matrix products.
# Below this many samples per feature, leverages approach 1 and need the precision of the SVD. A heuristic.
_MIN_SAMPLES_PER_FEATURE = 2


class Eigenpairs(NamedTuple):
    """Positive eigenvalues of a Gram matrix, and their orthonormal eigenvectors as the rows of `vectors`."""

    values: Array
    vectors: Array
    trace: float
    """The sum of all eigenvalues, including those that were dropped."""

    def take_leading(self, max_count: int | None = None) -> Eigenpairs:
        """Return the last `max_count` pairs in reverse order, which for ascending `values` are the largest."""
        indices = np.arange(len(self.values))[::-1][:max_count]
        return self._replace(values=self.values[indices], vectors=self.vectors[indices])

    def to_dual(self, matrix: Array) -> Eigenpairs:
        """Convert the pairs of `matrix @ matrix.T` to those of `matrix.T @ matrix`."""
        return self._replace(vectors=(self.vectors / np.sqrt(self.values)[:, None]) @ matrix)

    def compute_coordinates(self, rows: Array) -> Array:
        """Return `rows @ vectors.T`."""
        return np.asarray(rows @ self.vectors.T)

    def combine_vectors(self, coordinates: Array) -> Array:
        """Return `coordinates @ vectors`."""
        return np.asarray(coordinates @ self.vectors)

    def get_entries(self, sample_indices: Array) -> Array:
        """Return `vectors.T[sample_indices]`."""
        return np.asarray(self.vectors.T[sample_indices])


class FactoredEigenpairs(NamedTuple):
    """The `Eigenpairs` of the samples' Gram matrix, with `vectors = transform @ features` left as two factors.

    For tall data the product would cost as much as the decomposition, and take as much memory as `features` in float64.
    """

    values: Array
    transform: Array
    features: Array
    """Of shape (n_features, n_samples), in any precision."""

    @classmethod
    def from_feature_pairs(cls, pairs: Eigenpairs, features: Array) -> FactoredEigenpairs:
        """Convert the `pairs` of `features @ features.T`."""
        return cls(pairs.values, pairs.vectors / np.sqrt(pairs.values)[:, None], features)

    def compute_coordinates(self, rows: Array) -> Array:
        """Return `rows @ vectors.T`."""
        products = sum(rows[..., block] @ self.features[:, block].T for block in iter_sample_slices(self.features))
        return np.asarray(products @ self.transform.T)

    def combine_vectors(self, coordinates: Array) -> Array:
        """Return `coordinates @ vectors`."""
        coefs = coordinates @ self.transform
        combinations = np.empty((*coefs.shape[:-1], self.features.shape[1]))
        for block in iter_sample_slices(self.features):
            combinations[..., block] = coefs @ self.features[:, block]
        return combinations

    def get_entries(self, sample_indices: Array) -> Array:
        """Return `vectors.T[sample_indices]`, in the precision of `features`."""
        return np.asarray(self.features[:, sample_indices].T @ self.transform.T.astype(self.features.dtype))


type SampleAxes = Eigenpairs | FactoredEigenpairs


def iter_sample_slices(features: Array) -> Iterator[slice]:
    """Yield slices of the samples of `features` (n_features, n_samples), each of a bounded number of values."""
    n_features, n_samples = features.shape
    block_size = max(_MAX_BLOCK_VALUES // max(n_features, 1), n_features // 2)  # Thinner products are inefficient.
    return (slice(start, start + block_size) for start in range(0, n_samples, block_size))


def accumulate_gram(blocks: Iterable[Array], n_samples: int) -> Array:
    """Return the float64 Gram matrix of the samples, summed over `blocks` of shape (n_block_features, n_samples)."""
    gram = np.zeros((n_samples, n_samples))
    for block in blocks:
        values = block.astype(np.float64, copy=False)
        gram += values.T @ values
    return gram


def _count_negligible(eigenvalues: Array, min_ratio: float, min_eigenvalue: float = 0.0) -> int:
    """Return how many of the ascending `eigenvalues` are at most `min_ratio` of the largest, or `min_eigenvalue`."""
    return int(np.count_nonzero(eigenvalues <= max(min_ratio * eigenvalues[-1], min_eigenvalue)))


def decompose_gram(gram: Array, min_ratio: float, min_eigenvalue: float = 0.0) -> Eigenpairs:
    """Return the pairs, ascending, whose eigenvalue exceeds both `min_ratio` of the largest and `min_eigenvalue`."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    n_negligible = _count_negligible(eigenvalues, min_ratio, min_eigenvalue)
    return Eigenpairs(
        eigenvalues[n_negligible:], np.ascontiguousarray(eigenvectors.T[n_negligible:]), eigenvalues.sum()
    )


def decompose_gram_in_place(gram: Array, min_ratio: float) -> Eigenpairs:
    """Return the pairs of `decompose_gram`, with `vectors` in column-major order. May overwrite `gram`."""
    eigenvalues, eigenvectors = eigh(gram, driver="evd", overwrite_a=True, check_finite=False)
    n_negligible = _count_negligible(eigenvalues, min_ratio)
    return Eigenpairs(
        eigenvalues[n_negligible:], np.ascontiguousarray(eigenvectors[:, n_negligible:]).T, eigenvalues.sum()
    )


def decompose_smaller_gram(features: Array, min_ratio: float) -> tuple[Eigenpairs, bool]:
    """Decompose the smaller Gram matrix of `features` (n_features, n_samples); also return if it is the samples'."""
    is_wide = len(features) > features.shape[1]
    return decompose_gram(features.T @ features if is_wide else features @ features.T, min_ratio), is_wide


def compute_leading_axes(features: Array, min_ratio: float, max_count: int) -> Eigenpairs:
    """Return up to `max_count` leading axes of `features` (n_features, n_samples), of shape (n_axes, n_samples)."""
    pairs, is_wide = decompose_smaller_gram(features, min_ratio)
    leading = pairs.take_leading(max_count)
    return leading if is_wide else leading.to_dual(features)


def compute_all_axes(features: Array, min_ratio: float) -> SampleAxes:
    """Return every axis of `features` (n_features, n_samples) above `min_ratio`, in no fixed order.

    Wide and tall data are converted to float64 in blocks. Other data use the SVD, whose smallest axes stay orthogonal.
    """
    n_features, n_samples = features.shape
    if n_features > n_samples:
        block_size = max(1, _MAX_BLOCK_VALUES // n_samples)
        blocks = (features[start : start + block_size] for start in range(0, n_features, block_size))
        return decompose_gram(accumulate_gram(blocks, n_samples), min_ratio)
    if n_samples >= _MIN_SAMPLES_PER_FEATURE * n_features:
        gram = accumulate_gram((features[:, block].T for block in iter_sample_slices(features)), n_features)
        return FactoredEigenpairs.from_feature_pairs(decompose_gram(gram, min_ratio), features)
    _, singular_values, axes = np.linalg.svd(features.astype(np.float64), full_matrices=False)
    eigenvalues = singular_values**2
    is_retained = eigenvalues > min_ratio * eigenvalues.max()
    return Eigenpairs(eigenvalues[is_retained], axes[is_retained], eigenvalues.sum())
