"""Run Hi-LASSO on a standalone master with two workers on loopback that cannot see the driver's temporary directory.

Linux only: each worker has its own mount namespace, in which an empty directory is mounted over the driver's.
"""

import os
import socket
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pyspark
from pyspark.sql import SparkSession
from scipy import sparse

from benchmarks.harness import print_header, print_row
from hdselect import HiLasso, datasets
from hdselect.resampling.spark.session import LOCAL_SETTINGS, LOOPBACK

N_WORKERS = 2
STARTUP_TIMEOUT_SECONDS = 180


@contextmanager
def start_daemon(role, *arguments, log_path, hidden_directory=None):
    """Start Spark's master or a worker, and on exit kill it and its descendants."""
    command = [Path(pyspark.__file__).parent / "bin" / "spark-class", f"org.apache.spark.deploy.{role}"]
    command += ["--host", LOOPBACK, "--webui-port", "0", *arguments]
    if hidden_directory:
        mount_script = 'mount -t tmpfs none "$0" && exec "$@"'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount_script, hidden_directory, *command]
    environment = os.environ | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    with log_path.open("w") as output:
        process = psutil.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def wait_until(is_ready, log_directory):
    """Poll `is_ready`. On timeout, raise TimeoutError with the end of each log in `log_directory`."""
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while not is_ready():
        if time.monotonic() > deadline:
            raise TimeoutError("\n".join(log_path.read_text()[-1000:] for log_path in log_directory.glob("*.log")))
        time.sleep(0.5)


def list_listening_addresses():
    """Return the addresses on which descendants of this process listen."""
    connections = [
        connection for child in psutil.Process().children(recursive=True) for connection in child.net_connections()
    ]
    return [connection.laddr for connection in connections if connection.status == psutil.CONN_LISTEN]


@contextmanager
def start_cluster(directory):
    """Start the cluster, and yield a session and the directory that only its driver sees."""
    driver_directory = directory / "driver"
    driver_directory.mkdir()
    os.environ.update(SPARK_LOCAL_IP=LOOPBACK, PYSPARK_PYTHON=sys.executable)
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    master = f"spark://{LOOPBACK}:{port}"
    with ExitStack() as stack:
        process = stack.enter_context(
            start_daemon("master.Master", "--port", str(port), log_path=directory / "master.log")
        )
        wait_until(lambda: any(connection.laddr.port == port for connection in process.net_connections()), directory)
        for name in (f"worker-{index}" for index in range(N_WORKERS)):
            arguments = ["--cores", "1", "--memory", "1g", "--work-dir", directory / name, master]
            stack.enter_context(
                start_daemon(
                    "worker.Worker", *arguments, log_path=directory / f"{name}.log", hidden_directory=driver_directory
                )
            )
        tempfile.tempdir = str(driver_directory)
        params = {**LOCAL_SETTINGS, "spark.local.dir": driver_directory, "spark.ui.showConsoleProgress": "false"}
        params["spark.driver.extraJavaOptions"] = f"-Djava.io.tmpdir={driver_directory}"
        session = stack.enter_context(SparkSession.Builder().master(master).config(map=params).getOrCreate())
        wait_until(lambda: len(list(directory.glob("worker-*/app-*/*/stderr"))) >= N_WORKERS, directory)
        yield session, driver_directory


def main():
    data = datasets.make_sparse(100, 5000, random_state=0)
    cases = {
        "Continuous": (data.X, data.y, {}),
        "Two classes, sparse X": (sparse.csc_array(np.maximum(data.X - 1, 0)), data.binary().y, {"logistic": True}),
        "Survival, float32": (data.X.astype(np.float32), data.survival(random_state=0).y, {}),
    }
    with tempfile.TemporaryDirectory() as directory, start_cluster(Path(directory)) as (session, driver_directory):
        visible_file_counts = (
            session.sparkContext.parallelize(range(8), 8).map(lambda _: len(list(driver_directory.iterdir()))).collect()
        )
        assert any(driver_directory.iterdir()), f"The driver wrote nothing to {driver_directory}."
        assert not any(visible_file_counts), f"The executors can see files in {driver_directory}."
        print_header("Outcome", "Seconds", "The answer of threads")
        for name, (X, y, params) in cases.items():
            start = time.perf_counter()
            spark_model = HiLasso(random_state=0, backend="spark", spark=session, **params).fit(X, y)
            seconds = time.perf_counter() - start
            assert spark_model.summary().equals(HiLasso(random_state=0, **params).fit(X, y).summary()), name
            print_row(name, seconds, "Yes")
        active_workers = {
            file.relative_to(directory).parts[0] for file in Path(directory).glob("worker-*/**/hdselect-*.npy")
        }
        assert len(active_workers) == N_WORKERS, f"Only {active_workers} fetched X."
        assert all(address.ip.endswith(LOOPBACK) for address in list_listening_addresses()), list_listening_addresses()
        print(f"\nBoth workers fetched X, and all {len(list_listening_addresses())} listening ports are on loopback.")


if __name__ == "__main__":
    main()
