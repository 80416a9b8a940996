"""An executor on Apache Spark, classic or Connect.

A stage runs as a stream of short jobs, each with one task per core. Several run concurrently, so the cores wait
neither for a job's last task nor for the driver, which accumulates, reports progress and saves checkpoints as the
jobs finish.
"""

import math
import re
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdselect.core.fingerprint import get_code_version
from hdselect.errors import SparkError
from hdselect.resampling.runner import Executor
from hdselect.resampling.spark.session import format_spark_error, is_classic_session, open_session
from hdselect.resampling.spark.transport import (
    RESULT_SCHEMA,
    DistributedMatrix,
    distribute_matrix,
    distribute_stage,
    unpack_batches,
)
from hdselect.resampling.stage import BatchResult, BootstrapStage

# Heuristic: enough jobs to keep the cores busy while the driver accumulates a finished one.
_MAX_CONCURRENT_JOBS = 3
# Together, these two bound the wait for cancelled jobs at 5 seconds. Heuristic.
_MAX_CANCEL_ATTEMPTS = 20
_CANCEL_TIMEOUT_SECONDS = 0.25
# Heuristic: long compared with Spark's overhead per task, and short enough for a progress bar.
_MAX_TASK_SECONDS = 3.0
# Heuristic: the last tasks of a stage shrink to this duration, which trades idle cores against overhead.
_MIN_TASK_SECONDS = 0.4
# Batches per task until a job has been timed. Heuristic: about a second, at tens of milliseconds per batch.
_INITIAL_BATCHES_PER_TASK = 32
# The size of a task's result: well below Spark Connect's maximum message size.
_MAX_TASK_BYTES = 16 << 20
# The size of a job's result: the concurrent jobs fit in the driver's default heap of 1 GiB.
_MAX_JOB_BYTES = 128 << 20

_ENVIRONMENT_ERROR_PATTERN = "PYTHON_VERSION_MISMATCH|Cannot run program|No module named|PACKAGE_NOT_INST"
_ENVIRONMENT_ADVICE = (
    "Install the driver's hdselect on every node and point PYSPARK_PYTHON at that Python, or ship the driver's "
    "environment with `spark-submit --archives`; see 'Shipping the environment' in the manual's page on Spark."
)


def _create_task(*arguments: Any) -> Callable[[Iterable[Any]], Iterator[Any]]:
    """Return the function that executors run on a partition of replicate indices.

    `arguments` are the fields of a `DistributedMatrix` and the stage's filename. Without them, the function only
    checks the code version and yields one row. It is serialised by value, and its arguments are built-in types, so
    it can report an executor that lacks hdselect.
    """
    driver_version = get_code_version()

    def run_partition(index_batches: Iterable[Any]) -> Iterator[Any]:
        import socket
        import sys

        try:
            from hdselect.core.fingerprint import get_code_version as get_executor_version
            from hdselect.resampling.spark import transport

            diagnosis = f"has hdselect {get_executor_version()}, but the driver has {driver_version}"
            is_compatible = get_executor_version() == driver_version
        except ImportError as error:
            diagnosis = f"cannot import hdselect {driver_version} ({error})"
            is_compatible = False
        if not is_compatible:
            raise RuntimeError(f"<<The Spark executor on {socket.gethostname()} ({sys.executable}) {diagnosis}.>>")
        if arguments:
            matrix, stage_filename = arguments
            yield from transport.run_task(transport.DistributedMatrix(*matrix), stage_filename, index_batches)
        else:
            yield from [batch.slice(0, 1) for batch in index_batches][:1]

    return run_partition


def _collect_job(session: Any, tag: str, replicates: range, task: Any, schema: str) -> Any:
    """Run `task` on `replicates` as one job, and return its Arrow table. Spark splits the range among its cores."""
    try:
        # A classic session's own tags do not stop a job that collects Arrow batches; its context's tags do.
        (session.sparkContext.addJobTag if is_classic_session(session) else session.addTag)(tag)
        return session.range(replicates.start, replicates.stop).mapInArrow(task, schema).toArrow()
    except Exception as error:
        version_error = re.search(r"RuntimeError: <<(.*?)>>", str(error))
        if version_error:
            raise SparkError(f"{version_error[1]} {_ENVIRONMENT_ADVICE}") from None
        environment_error = re.search(_ENVIRONMENT_ERROR_PATTERN, str(error))
        advice = _ENVIRONMENT_ADVICE if environment_error else ""
        raise SparkError(f"A Spark job failed: {format_spark_error(error)}\n{advice}") from error


@contextmanager
def _open_job_pool(session: Any) -> Iterator[Callable[..., Future[Any]]]:
    """Yield a function that submits jobs from a thread pool. On an error or Ctrl-C, cancel only those jobs."""
    tag = f"hdselect-{uuid.uuid4()}"
    pool = ThreadPoolExecutor(_MAX_CONCURRENT_JOBS)
    recent_jobs: deque[Future[Any]] = deque(maxlen=_MAX_CONCURRENT_JOBS)

    def submit_job(*job: Any) -> Future[Any]:
        recent_jobs.append(pool.submit(_collect_job, session, tag, *job))
        return recent_jobs[-1]

    try:
        yield submit_job
    except BaseException:
        with suppress(Exception):  # The session itself may be what failed.
            for _ in range(_MAX_CANCEL_ATTEMPTS):  # A job that is still being planned is missed by one attempt.
                (session.sparkContext.cancelJobsWithTag if is_classic_session(session) else session.interruptTag)(tag)
                if not wait(recent_jobs, timeout=_CANCEL_TIMEOUT_SECONDS).not_done:
                    break
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _count_cores(session: Any) -> int:
    if is_classic_session(session):
        return int(session.sparkContext.defaultParallelism)
    # Spark Connect does not report its cores, but its tasks can be counted.
    with _open_job_pool(session) as submit_job:
        return int(submit_job(range(1 << 16), _create_task(), "id long").result().num_rows)


@dataclass
class JobSizer:
    """Sizes the next job from the cost of the last one. The split of replicates into jobs affects no result."""

    n_cores: int
    initial_task_size: int
    seconds_per_replicate: float = 0.0
    bytes_per_replicate: float = 0.0

    def update_estimates(self, table: Any) -> None:
        """Update the estimates from the result `table` of a job, which has one row per task."""
        self.n_cores = max(self.n_cores, table.num_rows)
        self.seconds_per_replicate = float(np.median(table["seconds"].to_numpy()))
        self.bytes_per_replicate = table.nbytes / table["n_draws"].to_numpy().sum()

    def compute_job_size(self, n_remaining: int) -> int:
        """Return the number of replicates for the next job, at most `n_remaining`."""
        task_size: float = self.initial_task_size
        if self.seconds_per_replicate:
            # Tasks shrink towards the end, so that the cores finish together.
            remaining_seconds = n_remaining * self.seconds_per_replicate / self.n_cores
            task_seconds = min(_MAX_TASK_SECONDS, max(remaining_seconds / 2, _MIN_TASK_SECONDS))
            max_task_bytes = min(_MAX_TASK_BYTES, _MAX_JOB_BYTES / self.n_cores)
            task_size = min(task_seconds / self.seconds_per_replicate, max_task_bytes / self.bytes_per_replicate)
        # With one extra replicate, a cluster that has grown returns more tasks.
        return min(n_remaining, math.ceil(task_size) * self.n_cores + 1)


class _SparkExecutor:
    """Connects to Spark only when the first replicate is needed, so a complete checkpoint needs no cluster."""

    def __init__(self, X: Any, n_jobs: int | None, connect: Callable[[], Any]) -> None:
        self._X = X
        self._n_jobs = n_jobs
        self._connect = connect
        self._matrix: DistributedMatrix | None = None

    def _initialize_cluster(self) -> DistributedMatrix:
        """Open the session, count its cores, and send X to the executors."""
        self._session = self._connect()
        self._n_cores = _count_cores(self._session)
        return distribute_matrix(self._session, self._X, self._n_jobs)

    def __call__(self, stage: BootstrapStage, start: int) -> Generator[BatchResult]:
        self._matrix = self._matrix or self._initialize_cluster()
        task = _create_task(tuple(self._matrix), distribute_stage(self._session, stage))
        batch_size = len(next(stage.iter_batches()))
        job_sizer = JobSizer(self._n_cores, _INITIAL_BATCHES_PER_TASK * batch_size)
        pending_jobs: deque[Future[Any]] = deque()
        completed_batches: Iterable[BatchResult] = ()
        with _open_job_pool(self._session) as submit_job:
            while True:
                while start < stage.n_replicates and len(pending_jobs) < _MAX_CONCURRENT_JOBS:
                    replicates = range(start, start + job_sizer.compute_job_size(stage.n_replicates - start))
                    pending_jobs.append(submit_job(replicates, task, RESULT_SCHEMA))
                    start = replicates.stop
                yield from completed_batches
                if not pending_jobs:
                    break
                table = pending_jobs.popleft().result()
                job_sizer.update_estimates(table)
                completed_batches = unpack_batches(table)
        self._n_cores = job_sizer.n_cores


@contextmanager
def open_spark_executor(X: Any, spark: Any, n_jobs: int | None) -> Iterator[Executor]:
    """Yield an executor on `spark`: a session, a master URL, or None for the default of `open_session`."""
    with ExitStack() as stack:
        yield _SparkExecutor(X, n_jobs, lambda: stack.enter_context(open_session(spark)))
