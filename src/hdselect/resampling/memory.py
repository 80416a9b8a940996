"""Estimate the memory of a fit or an analysis, and raise before it starts if that exceeds the available memory."""

import mmap
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from scipy import sparse

from hdselect.core.fit_data import FitData
from hdselect.errors import format_option
from hdselect.kernels.enet.cross_validation import N_FOLDS
from hdselect.kernels.enet.state import allocate_workspace, get_padded_length
from hdselect.resampling import global_test_statistics
from hdselect.resampling.stage import MAX_CELLS_PER_BATCH

# Smaller estimates are not checked against the system: importing NumPy and Numba took more than this.
_MIN_CHECKED_BYTES = 64 << 20
# Float64 vectors of length n_features: stage 2's accumulator and sampling weights, the tests' sorted copies and the
# results. This count and the next are estimates, which a test compares with the measured peak.
_VECTORS_PER_FEATURE = 30
# Float64 vectors of length n_samples for each outcome.
_VECTORS_PER_OUTCOME = 10
# Centring within blocks holds the sampled columns, their differences, block means and result in float64.
_BLOCK_TRANSFORM_BYTES_PER_CELL = 32
# SpikeSlab's bytes per value of X at its peak: two copies in float64 if X is tall, and otherwise two in float32.
_TALL_FULL_MODEL_BYTES_PER_CELL = 16
_WIDE_FULL_MODEL_BYTES_PER_CELL = 8
# Float64 matrices of the size of the smaller Gram matrix: itself, its eigenvectors and LAPACK's workspace.
_GRAM_MATRIX_COUNT = 4
# The chains' vectors, the tables of results and the names, as measured.
_ANALYSIS_BYTES_PER_FEATURE = 1000
# The fraction of the samples in a training set, with the default number of folds.
_TRAINING_FRACTION = 0.8
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")


class MemoryEstimate(NamedTuple):
    """Bytes that a fit needs beyond X itself."""

    accumulators: int
    outcomes: int
    per_thread: int
    n_threads: int
    signal_test: int
    """Released before the bootstrap starts."""

    @property
    def total(self) -> int:
        return max(self.accumulators + self.outcomes + self.per_thread * self.n_threads, self.signal_test)


def estimate_memory(fit_data: FitData, q: int, n_outcomes: int, n_threads: int) -> MemoryEstimate:
    """Estimate the memory for replicates of `q` features on `n_outcomes` outcomes, observed and permuted."""
    n_samples, n_features = (int(length) for length in fit_data.X.shape)
    n_columns = q + len(fit_data.covariate_indices)
    solver_workspace = allocate_workspace(0, fit_data.outcome.family, n_samples, n_columns, np.float32)
    n_solver_values = (N_FOLDS + 1) * solver_workspace.floats.shape[1]
    n_batch_cells = max(get_padded_length(n_samples) * n_columns, int(MAX_CELLS_PER_BATCH / n_outcomes))
    # The sampled columns of a sparse X are copied, and then densified.
    copy_bytes_per_cell = 0.0
    if sparse.issparse(fit_data.X):
        itemsize = fit_data.X.dtype.itemsize
        density = fit_data.X.nnz / (n_samples * n_features)
        copy_bytes_per_cell = itemsize + density * (itemsize + 4)
    if fit_data.design.blocks is not None:
        copy_bytes_per_cell += _BLOCK_TRANSFORM_BYTES_PER_CELL
    return MemoryEstimate(
        # Three vectors per outcome: the sums, the means, and the means expanded to all columns of X.
        accumulators=8 * n_features * (3 * n_outcomes + _VECTORS_PER_FEATURE),
        outcomes=8 * n_samples * (_VECTORS_PER_OUTCOME * n_outcomes + 3 * len(fit_data.covariate_indices)),
        per_thread=int(
            4 * n_solver_values + (4 + copy_bytes_per_cell) * n_batch_cells + 12 * n_outcomes * (n_columns + n_samples)
        ),
        n_threads=n_threads,
        signal_test=global_test_statistics.estimate_statistics_memory(n_samples, n_features, n_threads)
        * (n_outcomes > 1),
    )


def estimate_analysis_memory(fit_data: FitData, *, has_folds: bool) -> int:
    """Estimate the bytes beyond X that the default analysis needs. A ranking that does not fit is only skipped."""
    n_samples, n_features = (int(length) for length in fit_data.X.shape)

    def estimate_full_model(n_rows: int) -> int:
        bytes_per_cell = _TALL_FULL_MODEL_BYTES_PER_CELL if n_features < n_rows else _WIDE_FULL_MODEL_BYTES_PER_CELL
        model_bytes = bytes_per_cell * n_rows * n_features + 8 * _GRAM_MATRIX_COUNT * min(n_rows, n_features) ** 2
        signal_test_bytes = global_test_statistics.estimate_statistics_memory(n_rows, n_features)
        return max(model_bytes, signal_test_bytes) + _ANALYSIS_BYTES_PER_FEATURE * n_features

    n_units = n_samples if fit_data.design.unit_ids is None else len(fit_data.design.unit_rows)
    estimates = [estimate_full_model(n_units)]
    if has_folds:
        n_stored_values = fit_data.X.nnz if sparse.issparse(fit_data.X) else n_samples * n_features
        fold_bytes = n_stored_values * fit_data.X.dtype.itemsize
        estimates.append(fold_bytes + estimate_full_model(int(_TRAINING_FRACTION * n_units)))
    return int(max(estimates))


def check_analysis_memory(fit_data: FitData, *, has_folds: bool) -> None:
    """Raise MemoryError, with the estimate and advice, if the default analysis exceeds the available memory."""
    required_bytes = estimate_analysis_memory(fit_data, has_folds=has_folds)
    if required_bytes < _MIN_CHECKED_BYTES:
        return
    available_bytes = get_available_memory()
    if required_bytes <= available_bytes:
        return
    advice = f"Use fewer samples or variables, or Hi-LASSO with {format_option('inclusion', False)}, which needs less"
    bytes_without_folds = estimate_analysis_memory(fit_data, has_folds=False)
    if bytes_without_folds <= available_bytes:
        advice = f"Without cross-validation ({format_option('cv', 0)}) it needs {_format_bytes(bytes_without_folds)}"
    n_samples, n_features = fit_data.X.shape
    raise MemoryError(
        f"The analysis of {n_samples:,} samples and {n_features:,} variables needs about "
        f"{_format_bytes(required_bytes)} of memory beyond the data, and {_format_bytes(available_bytes)} is "
        f"available. {advice}."
    )


def _iter_cgroup_limits() -> Iterator[int]:
    """Yield the Linux cgroup memory limits, in bytes, of this process's group and its ancestors.

    Containers and job schedulers set them.
    """
    with suppress(OSError):
        for line in _CGROUP_MEMBERSHIP_PATH.read_text().splitlines():
            _, controller, name = line.split(":", 2)
            limit_filename = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
            if limit_filename is None:
                continue
            group = Path(name.lstrip("/"))
            for ancestor in (group, *group.parents):
                with suppress(OSError, ValueError):  # Without a limit, the file contains "max".
                    yield int((_CGROUP_ROOT / controller / ancestor / limit_filename).read_text())


def get_available_memory() -> int:
    """Return the number of bytes that this process can still allocate."""
    process = psutil.Process()
    usage = process.memory_info()
    # Pages of mapped files, such as a memory-mapped X, are evicted on demand.
    free_bytes = [limit - usage.rss + getattr(usage, "shared", 0) for limit in _iter_cgroup_limits()]
    if hasattr(psutil, "RLIMIT_AS"):
        address_space_limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_space_limit != psutil.RLIM_INFINITY:
            free_bytes.append(address_space_limit - usage.vms)
    return max(0, int(min([psutil.virtual_memory().available, *free_bytes])))


def _format_bytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"


def _is_memory_mapped(X: Any) -> bool:
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


def check_memory(fit_data: FitData, q: int, n_outcomes: int, n_threads: int) -> None:
    """Raise MemoryError, with the estimate and the parameter to change, if the fit exceeds the available memory.

    Warn if X is a row-major memory map that is too large to stay in memory.
    """
    estimate = estimate_memory(fit_data, q, n_outcomes, n_threads)
    X = fit_data.X
    if estimate.total < _MIN_CHECKED_BYTES and not _is_memory_mapped(X):
        return
    available_bytes = get_available_memory()
    if estimate.total > available_bytes:
        shared_bytes = estimate.accumulators + estimate.outcomes
        thread_bytes = estimate.per_thread * n_threads
        if estimate.total == estimate.signal_test:
            advice = f"The signal test alone takes {_format_bytes(estimate.signal_test)}, so free some memory"
        elif thread_bytes > shared_bytes:
            max_threads = (available_bytes - shared_bytes) // estimate.per_thread
            advice = f"Lower q1 and q2 from {q:,}"
            if max_threads > 0:
                advice += f", or use at most {max_threads} threads (n_jobs)"
        elif n_outcomes > 1:
            advice = f"Use fewer than {n_outcomes - 1:,} permutations, or fewer columns"
        else:
            advice = "Use fewer columns"
        raise MemoryError(
            f"This fit needs about {_format_bytes(estimate.total)} of memory beyond X itself, and "
            f"{_format_bytes(available_bytes)} is available: {_format_bytes(shared_bytes)} for the accumulators of "
            f"{X.shape[1]:,} columns and {n_outcomes:,} outcomes, and {_format_bytes(estimate.per_thread)} for each of "
            f"{n_threads} threads. {advice}."
        )
    if _is_memory_mapped(X) and X.nbytes > available_bytes - estimate.total and not np.isfortran(X):
        warnings.warn(
            f"X ({_format_bytes(X.nbytes)}) is mapped from a file larger than the free memory and is in row-major "
            "order, so every bootstrap replicate reads from all over the file. Save it in column-major (Fortran) order "
            "for a much faster fit.",
            stacklevel=2,
        )
