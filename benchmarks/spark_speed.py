"""Time Spark against threads on the same cores, and measure the driver's serial work and incoming data rate."""

import sys
import time
from collections import Counter
from unittest.mock import patch

import numpy as np

from benchmarks.harness import print_header, print_row
from benchmarks.large_data import make_data, warm_up
from hdselect import HiLasso
from hdselect.core import threads
from hdselect.methods.hilasso import estimator
from hdselect.resampling.spark import executor as spark
from hdselect.resampling.spark.session import open_session

N_CORES = 2


def time_fit(X, y, **params):
    """Return a fitted HiLasso, its wall time and the CPU time of this process."""
    start = time.perf_counter()
    cpu = time.process_time()
    model = HiLasso(random_state=0, n_jobs=N_CORES, **params).fit(X, y)
    return model, time.perf_counter() - start, time.process_time() - cpu


def profile_spark_fit(X, y, session):
    """Return the results of `time_fit` on Spark, and totals of bytes, tasks, draws and seconds.

    `totals["busy"]` is the time during which at least one Spark job ran. The driver's tests run before the jobs
    instead of concurrently, so that `totals["tests"]` measures them separately.
    """
    job_intervals = []
    totals = Counter()
    collect = spark._collect_job

    def collect_and_record(*job):
        start_time = time.perf_counter()
        table = collect(*job)
        if "n_draws" in table.column_names:
            job_intervals.append((start_time, time.perf_counter()))
            totals.update(bytes=table.nbytes, tasks=table.num_rows, draws=int(table["n_draws"].to_numpy().sum()))
        return table

    def run_in_foreground(function, in_background):
        start_time = time.perf_counter()
        result = threads.submit_task(function, in_background=False)
        totals["tests"] = time.perf_counter() - start_time
        return result

    with (
        patch.object(spark, "_collect_job", collect_and_record),
        patch.object(estimator, "submit_task", run_in_foreground),
    ):
        model, seconds, cpu = time_fit(X, y, backend="spark", spark=session)
    latest_end = 0.0
    for start, end in sorted(job_intervals):
        totals["busy"] += max(0, end - max(start, latest_end))
        latest_end = max(latest_end, end)
    return model, seconds, cpu, totals


def main(n_samples=500, n_features=200_000):
    X, y = make_data(n_samples, n_features, "float32")
    warm_up()
    thread_model, thread_seconds, _ = time_fit(X, y)
    start = time.perf_counter()
    with open_session(f"local[{N_CORES}]") as session:
        warm_up(backend="spark", spark=session)
        startup_seconds = time.perf_counter() - start
        spark_model, seconds, driver_cpu, totals = profile_spark_fit(X, y, session)
    assert np.array_equal(spark_model.null_importances_, thread_model.null_importances_)
    assert spark_model.summary().equals(thread_model.summary())

    serial_seconds = seconds - totals["busy"] - totals["tests"]
    draw_seconds = N_CORES * totals["busy"]
    test_seconds = N_CORES * totals["tests"]
    total_seconds = serial_seconds + draw_seconds + test_seconds
    print(f"{n_samples:,} x {n_features:,}, float32, default settings, {N_CORES} cores. The answers are identical.\n")
    print_header("Measured", "Value")
    print_row("Threads, s", thread_seconds)
    print_row("Spark, s", seconds)
    print_row("Ratio", seconds / thread_seconds)
    print_row("Start-up: session, workers and two tiny fits, s", startup_seconds)
    print_row("Draws; tasks", f"{totals['draws']:,}; {totals['tasks']}")
    print_row("Draws, core seconds", draw_seconds)
    print_row("The signal test and the tests of single variables, on the driver's threads, core seconds", test_seconds)
    print_row("Serial time: neither under way, s", serial_seconds)
    print_row("Serial share of the time on one core, %", 100 * serial_seconds / total_seconds)
    print_row("CPU time of the Python driver, serial or not, s", driver_cpu)
    print_row("X sent to each executor, MB", X.nbytes / 1e6)
    print_row("Records sent back, MB", totals["bytes"] / 1e6)
    print_row("Records per draw, kB", totals["bytes"] / totals["draws"] / 1e3)

    print("\nProjected by Amdahl's law.\n")
    print_header("Cores", "Seconds", "Speed-up", "Speed-up with a driver of 4 further cores", "Driver's intake, MB/s")
    for n_cores in 48, 500:
        shared_driver_seconds = serial_seconds + (draw_seconds + test_seconds) / n_cores
        dedicated_driver_seconds = max(serial_seconds + draw_seconds / n_cores, test_seconds / 4)
        print_row(
            n_cores,
            shared_driver_seconds,
            total_seconds / shared_driver_seconds,
            total_seconds / dedicated_driver_seconds,
            totals["bytes"] / (draw_seconds / n_cores) / 1e6,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
