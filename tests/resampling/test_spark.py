"""Real Spark, on loopback: local threads, executor processes and a Connect server."""

import ipaddress
import os
import pickle
import socket
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil
import pytest
from scale_cases import (
    OUTCOME_FAMILIES,
    get_fitted_bytes,
    launch_command,
    make_case,
    prepare_hilasso_command,
    wait_until,
)
from scipy import sparse
from sklearn.base import clone

from hdselect import HiLasso, analyse, read
from hdselect.cli import main
from hdselect.resampling.spark import executor as spark
from hdselect.resampling.spark import session as spark_session
from hdselect.resampling.spark.session import open_session

pytestmark = pytest.mark.slow

pyspark = pytest.importorskip("pyspark")
needs_java = pytest.mark.skipif(not spark_session.is_java_installed(), reason="Spark needs Java, and none was found")


def stop_jvm():
    """Stop the JVM, which PySpark otherwise keeps, with its initial environment, until the process exits."""
    gateway = pyspark.SparkContext._gateway
    if gateway is not None:
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait()
        pyspark.SparkContext._gateway = pyspark.SparkContext._jvm = None


@pytest.fixture(scope="module", autouse=True)
def isolated_jvm():
    stop_jvm()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        yield
        stop_jvm()


@contextmanager
def force_small_jobs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spark.JobSizer, "compute_job_size", lambda _, n_remaining: min(n_remaining, 8))
        yield


def assert_listens_to_loopback_only(process):
    addresses = []
    for child in process.children(recursive=True):
        try:
            addresses += [
                connection.laddr.ip for connection in child.net_connections() if connection.status == psutil.CONN_LISTEN
            ]
        except psutil.NoSuchProcess:
            continue
    assert len(addresses) >= 3
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses), addresses


def assert_same_as_threads(settings, X, y, session=None, progress=None, **arguments):
    on_spark = HiLasso(**settings, backend="spark", spark=session, progress=progress).fit(X, y, **arguments)
    for n_jobs in 1, 2:
        assert get_fitted_bytes(on_spark) == get_fitted_bytes(HiLasso(**settings, n_jobs=n_jobs).fit(X, y, **arguments))
    return on_spark


@needs_java
class TestLocal:
    @pytest.fixture(scope="class")
    @classmethod
    def session(cls):
        with open_session("local[2]") as session:
            yield session

    @pytest.mark.parametrize("family", OUTCOME_FAMILIES)
    def test_spark_active_session_matches_threads_and_is_not_stopped(self, session, family):
        settings, X, y = make_case(family)
        arguments = {"groups": np.arange(60) // 2, "sample_weight": 1 + np.arange(60) % 3}
        assert_same_as_threads(settings | {"covariates": [7]}, X, y, **arguments)
        assert session.range(3).count() == 3

    def test_analyse_spark_ranking_matches_threads(self, session, monkeypatch):
        _, X, y = make_case()
        dataset = read(pd.DataFrame(X).add_prefix("x").assign(y=y), outcome="y")
        expected = analyse(dataset, cv=0).table
        monkeypatch.delattr("hdselect.methods.hilasso.estimator.create_thread_executor")
        pd.testing.assert_frame_equal(analyse(dataset, cv=0, backend="spark", spark=session).table, expected)

    @pytest.mark.parametrize("family", OUTCOME_FAMILIES)
    @pytest.mark.parametrize("stratum_size", [4, 20])
    def test_spark_strata_match_threads(self, session, family, stratum_size):
        settings, X, y = make_case(family)
        with force_small_jobs():
            assert_same_as_threads(settings | {"L": 2}, X, y, session, strata=np.arange(60) // stratum_size)

    def test_spark_sparse_x_matches_threads(self, session):
        settings, X, y = make_case()
        assert_same_as_threads(settings, sparse.csr_array(np.where(X > 0, X, 0).astype(np.float32)), y, session)

    def test_spark_repeated_fit_sends_x_once_outside_tasks(self, session, monkeypatch):
        files = []
        tasks = []
        reports = []
        add_file = session.sparkContext.addFile
        collect = spark._collect_job
        monkeypatch.setattr(session.sparkContext, "addFile", lambda path: (files.append(path), add_file(path)))
        monkeypatch.setattr(spark, "_collect_job", lambda *job: (tasks.append(job[3]), collect(*job))[1])
        settings, X, y = make_case(p=2000)
        model = HiLasso(
            **settings | {"L": 1}, backend="spark", spark=session, progress=lambda *report: reports.append(report)
        )
        clone(model.fit(X, y)).set_params(random_state=4, progress=None).fit(X, y)
        assert sum(path.endswith(".npy") for path in files) == 1
        assert max(len(pyspark.cloudpickle.dumps(task)) for task in tasks) < 4000
        assert len(reports) > 2
        assert reports == sorted(reports)
        assert reports[-1][0] == reports[-1][1]
        restored = pickle.loads(pickle.dumps(model.set_params(progress=None)))
        assert restored.spark is None
        assert model.spark is session
        assert get_fitted_bytes(restored) == get_fitted_bytes(model)

    def test_spark_executor_version_mismatch_raises(self, session, monkeypatch):
        monkeypatch.setattr(spark, "get_code_version", lambda: "9.9.9+00000000")
        with pytest.raises(RuntimeError, match=r"^The Spark executor .* but the driver has 9\.9\.9.*--archives"):
            HiLasso(backend="spark").fit(*make_case()[1:])

    def test_spark_executor_without_hdselect_raises(self, session, monkeypatch, tmp_path):
        (tmp_path / "hdselect.py").write_text("raise ModuleNotFoundError(\"No module named 'hdselect'\")")
        monkeypatch.setitem(session.sparkContext.environment, "PYTHONPATH", str(tmp_path))
        with pytest.raises(RuntimeError, match=r"^The Spark executor .* cannot import hdselect.*PYSPARK_PYTHON"):
            HiLasso(backend="spark").fit(*make_case()[1:])

    def test_spark_interrupted_fit_cancels_jobs_and_keeps_session(self, session, monkeypatch):
        def raise_interrupt(*_):
            while tracker.getJobInfo(long_job_id) is None:
                time.sleep(0.05)
            raise KeyboardInterrupt

        sizes = iter([2, 50_000])
        tracker = session.sparkContext.statusTracker()
        monkeypatch.setattr(spark.JobSizer, "compute_job_size", lambda *_: next(sizes))
        monkeypatch.setattr(spark, "_MAX_CONCURRENT_JOBS", 1)  # The short job must not queue behind a long one.
        long_job_id = max(tracker.getJobIdsForGroup(), default=-1) + 2
        with pytest.raises(KeyboardInterrupt):
            HiLasso(L=100_000, backend="spark", progress=raise_interrupt).fit(*make_case()[1:])
        assert session.range(3).count() == 3
        assert tracker.getJobInfo(long_job_id).status == "FAILED"

    def test_spark_conflicting_master_raises(self, session):
        with pytest.raises(ValueError, match="running already"):
            HiLasso(backend="spark", spark="local[1]").fit(*make_case()[1:])


@needs_java
def test_session_existing_context_is_not_stopped():
    configuration = pyspark.SparkConf().setAll(list(spark_session.LOCAL_SETTINGS.items()))
    with pyspark.SparkContext("local[1]", "bare", conf=configuration) as context:
        with open_session(None) as session:
            assert session.sparkContext is context
        assert context._jsc is not None
        session.stop()


@needs_java
def test_session_started_by_fit_is_stopped_after_error():
    with pytest.raises(ZeroDivisionError), open_session(None) as session:
        assert session.sparkContext.master == "local[*]"
        assert session.sparkContext.uiWebUrl is None
        raise ZeroDivisionError
    assert pyspark.SparkContext._active_spark_context is None


@needs_java
def test_session_invalid_master_raises():
    with pytest.raises(RuntimeError, match="could not start on 'locl'"):
        HiLasso(backend="spark", spark="locl").fit(*make_case()[1:])


@needs_java
def test_spark_killed_executor_process_matches_threads():
    killed = []

    def kill_one_executor(n_completed, total):
        if not killed:
            assert n_completed < total / 2
            assert_listens_to_loopback_only(psutil.Process())
            jvms = [child for child in psutil.Process().children(recursive=True) if child.name() == "java"]
            executors = [jvm for jvm in jvms if "CoarseGrainedExecutorBackend" in " ".join(jvm.cmdline())]
            killed.append(next(executor for executor in executors if executor.children()))
            killed[0].kill()

    with open_session("local-cluster[2,1,1024]") as session:
        assert_same_as_threads(*make_case(), session)
        with force_small_jobs():
            assert_same_as_threads(*make_case("cox", p=250), session, kill_one_executor)
    assert not killed[0].is_running()


@needs_java
class TestConnect:
    @pytest.fixture(scope="class")
    @classmethod
    def session(cls):
        stop_jvm()
        before = dict(os.environ)
        os.environ.update(SPARK_REMOTE="local[2]", SPARK_TESTING="1")  # The second picks a free port for the server.
        try:
            with open_session(None) as session:
                assert not spark_session.is_classic_session(session)
                yield session
        finally:  # PySpark leaves variables behind that would switch later sessions to Connect.
            for name in set(os.environ) - set(before):
                del os.environ[name]

    @pytest.mark.parametrize("family", ["linear", "cox"])
    def test_connect_session_matches_threads(self, session, family):
        assert_same_as_threads(*make_case(family))
        assert session.range(3).count() == 3
        assert_listens_to_loopback_only(psutil.Process())

    def test_connect_x_above_message_limit_matches_threads(self, session):
        X = np.random.default_rng(0).random((200, 90_000))
        assert X.nbytes > 128 << 20
        assert_same_as_threads({"L": 1, "test": "binomial", "random_state": 0}, X, X[:, :3].sum(axis=1), session)


@needs_java
def test_command_killed_on_spark_resumes_on_threads(tmp_path, capsys):
    command = prepare_hilasso_command(tmp_path, 100, 5000)
    output_directory = tmp_path / "out"
    environment = {name: value for name, value in os.environ.items() if name != "SPARK_LOCAL_IP"}
    with launch_command(
        [*command, "--out", output_directory, "--master", "local[2]", "--checkpoint-every", 0], env=environment
    ) as process:
        try:
            wait_until(process, lambda: any(output_directory.glob("checkpoint-*.npz")))
            assert_listens_to_loopback_only(psutil.Process(process.pid))
        finally:
            process.kill()
        process.communicate(timeout=60)  # The JVM holds the pipe, so this also shows that it ends by itself.
    assert main([*command, "--out", str(output_directory)]) == 0
    assert "Continuing from" in capsys.readouterr().err
    assert main([*command, "--out", str(tmp_path / "uninterrupted")]) == 0
    assert (output_directory / "variables.csv").read_bytes() == (
        tmp_path / "uninterrupted" / "variables.csv"
    ).read_bytes()


@pytest.mark.parametrize("name", ["_active_spark_context", "_jvm"])
def test_pyspark_required_private_attribute_exists(name):
    assert hasattr(pyspark.SparkContext, name), f"PySpark has dropped {name}; resampling/spark/session.py must follow."


def test_session_missing_java_raises(monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(RuntimeError, match=r"needs Java 17.*JAVA_HOME"):
        HiLasso(backend="spark").fit(*make_case()[1:])


def test_session_missing_pyspark_raises(monkeypatch):
    monkeypatch.setattr(spark_session, "find_spec", lambda _: None)
    with pytest.raises(ImportError, match="`spark` extra"):
        HiLasso(backend="spark").fit(*make_case()[1:])


def test_connect_unresponsive_server_raises(monkeypatch):
    monkeypatch.setattr(spark_session, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        with pytest.raises(RuntimeError, match=f"answers at {address}. Check"):
            HiLasso(backend="spark", spark=f"sc://{address}/;user_id=me").fit(*make_case()[1:])


@pytest.mark.parametrize("n_cores", [1, 2, 48, 500])
@pytest.mark.parametrize("seconds_per_replicate", [2e-4, 2e-3, 20.0])
def test_job_sizer_any_cluster_fills_cores_within_driver_memory(n_cores, seconds_per_replicate):
    size = spark.JobSizer(n_cores, 1, seconds_per_replicate, bytes_per_replicate=3000).compute_job_size(10**7)
    assert size >= n_cores
    assert size * 3000 < 140e6
    assert size // n_cores * seconds_per_replicate <= max(3.1, 2 * seconds_per_replicate)
