"""Transport between the driver and the executors: X and stages as files, and batch results as Arrow rows."""

import gc
import hashlib
import pickle
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core.fingerprint import compute_fingerprint
from hdselect.core.threads import limit_blas_threads, resolve_thread_count
from hdselect.resampling.spark.session import is_classic_session
from hdselect.resampling.stage import BatchResult, BootstrapStage

_ARRAY_FIELDS = BatchResult._fields[1:]
RESULT_SCHEMA = "first_replicate long, n_draws long, seconds double, dtypes string, " + ", ".join(
    f"{name} binary" for name in _ARRAY_FIELDS
)
"""One row per task. `n_draws` is its number of replicates, and `seconds` its median time per replicate."""

_distributed_filenames: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()
_distribution_lock = threading.Lock()


class DistributedMatrix(NamedTuple):
    """The filename of a dense X, or those of the data, indices and indptr of a CSC matrix."""

    filenames: tuple[str, ...]
    shape: tuple[int, int]


def _distribute_file(session: Any, compute_name: Callable[[], str], write_file: Callable[[Path], object]) -> str:
    """Add the file that `write_file` writes to `session`, under the name that `compute_name` gives; return that name.

    Spark fetches a file once per executor. Names are content hashes, so a later fit reuses the same X.
    """
    spark_directory = None
    if is_classic_session(session):
        from pyspark import SparkFiles

        spark_directory = SparkFiles.getRootDirectory()
    # The cluster waits for this, so the content is hashed while it is written.
    with tempfile.TemporaryDirectory(dir=spark_directory) as directory, ThreadPoolExecutor(1) as pool:
        name_future = pool.submit(compute_name)
        staging_path = Path(directory, "draft.npy")
        write_file(staging_path)
        name = name_future.result()
        with _distribution_lock:
            if name not in _distributed_filenames.setdefault(session, set()):
                # On classic Spark an executor that joins later fetches every file from where it was added, or fails.
                # Spark's root directory lasts just as long as the session, and a file there is not copied again.
                path = str(staging_path.replace(Path(spark_directory or directory, name)))
                if spark_directory is None:
                    session.addArtifact(path, file=True)
                else:
                    session.sparkContext.addFile(path)
                _distributed_filenames[session].add(name)
    return name


def distribute_matrix(session: Any, X: Any, n_jobs: int | None) -> DistributedMatrix:
    """Send X to the executors, in its own dtype and memory layout."""
    n_jobs = max(
        1, resolve_thread_count(n_jobs) - 1
    )  # Writing takes longer than hashing, so one core is reserved for it.

    def distribute_array(array: Array) -> str:
        return _distribute_file(
            session,
            lambda: f"hdselect-{compute_fingerprint(array, n_jobs=n_jobs)[:32]}.npy",
            partial(np.save, arr=array),
        )

    arrays = (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,)
    return DistributedMatrix(tuple(map(distribute_array, arrays)), X.shape)


def distribute_stage(session: Any, stage: BootstrapStage) -> str:
    """Send `stage` as a file, since its arrays are too long to send with every task; return the filename."""
    content = pickle.dumps(stage, protocol=5)
    name = f"hdselect-{hashlib.sha256(content).hexdigest()[:32]}.pickle"
    return _distribute_file(session, lambda: name, lambda path: path.write_bytes(content))


@lru_cache(maxsize=1)
def _load_inputs(directory: str, matrix: DistributedMatrix, stage_filename: str) -> tuple[Any, BootstrapStage]:
    """Load X and the stage. X is memory-mapped, so the Python workers of one executor share a single copy."""
    arrays = tuple(np.load(Path(directory, name), mmap_mode="r") for name in matrix.filenames)
    X = arrays[0] if len(arrays) == 1 else sparse.csc_array(arrays, shape=matrix.shape)
    return X, pickle.loads(Path(directory, stage_filename).read_bytes())


@cache
def _freeze_garbage_collector() -> None:
    """Exclude existing objects from garbage collection.

    Spark runs the collector after every task, and traversing Numba's objects takes 0.1 s each time.
    """
    gc.freeze()


def run_task(matrix: DistributedMatrix, stage_filename: str, index_batches: Iterable[Any]) -> Iterator[Any]:
    """On an executor, fit the consecutive replicates in `index_batches`, and yield one row of `RESULT_SCHEMA`."""
    from pyspark import SparkFiles

    replicate_indices = [index for batch in index_batches for index in batch["id"].to_pylist()]
    if not replicate_indices:
        return
    X, stage = _load_inputs(SparkFiles.getRootDirectory(), matrix, stage_filename)
    results = []
    seconds = []
    with limit_blas_threads():
        for batch in stage.iter_batches(replicate_indices[0], replicate_indices[-1] + 1):
            start_time = time.perf_counter()
            results.append(stage.run_batch(X, batch))
            seconds.append((time.perf_counter() - start_time) / len(batch))
    _freeze_garbage_collector()
    arrays = {name: np.concatenate([getattr(result, name) for result in results]) for name in _ARRAY_FIELDS}
    row = {
        "first_replicate": replicate_indices[0],
        "n_draws": len(replicate_indices),
        "seconds": statistics.median_low(seconds),  # A worker's first batch may include compiling.
        "dtypes": " ".join(array.dtype.str for array in arrays.values()),
    }
    yield pa.RecordBatch.from_pylist([row | {name: array.tobytes() for name, array in arrays.items()}])


def unpack_batches(table: Any) -> Iterator[BatchResult]:
    """Yield the rows of a job's result `table` as batch results, in replicate order."""
    for row_index in np.argsort(table["first_replicate"].to_numpy()).tolist():
        dtypes = table["dtypes"][row_index].as_py().split()
        # Copied, since Arrow's bytes are neither aligned nor writable, and a kernel would compile again for that.
        sampled_features, *coefficient_arrays = (
            np.frombuffer(table[name][row_index].as_buffer(), dtype).copy()
            for name, dtype in zip(_ARRAY_FIELDS, dtypes, strict=True)
        )
        yield BatchResult(
            table["first_replicate"][row_index].as_py(),
            sampled_features.reshape(table["n_draws"][row_index].as_py(), -1),
            *coefficient_arrays,
        )
