"""Find a Spark session, or start one for the duration of a fit."""

import os
import shutil
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

from hdselect.errors import InputError, SparkError

LOOPBACK = "127.0.0.1"
LOCAL_SETTINGS = {
    "spark.driver.bindAddress": LOOPBACK,
    "spark.driver.host": LOOPBACK,
    "spark.ui.enabled": "false",
}
"""Spark asks for no password by default, so a session on one machine must not listen to the network."""

_DEFAULT_SETTINGS = {
    "spark.app.name": "hdselect",
    "spark.ui.showConsoleProgress": "false",
    "spark.connect.grpc.binding.address": LOOPBACK,
}
# The wait for a Spark Connect server. Heuristic: it trades slow networks against prompt errors.
_CONNECT_TIMEOUT_SECONDS = 15.0
# Lines quoted from a Spark error. Heuristic: enough for a Python traceback.
_MAX_ERROR_LINES = 30
_MISSING_JAVA_MESSAGE = (
    "Spark needs Java 17 or 21, and {}. Install it (for example `apt install default-jre-headless` or "
    "`conda install openjdk=17`) and point JAVA_HOME at it, or use the threads backend."
)

# While one fit runs on a session that it will stop, another thread must not mistake that session for the user's.
_session_lock = threading.RLock()


def is_java_installed() -> bool:
    """Return whether Spark's launcher will find Java."""
    java_home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=f"{java_home}/bin" if java_home else None) is not None


@contextmanager
def open_session(spark: Any) -> Iterator[Any]:
    """Yield `spark` if it is a session; otherwise the active session, or else a new one.

    A new session uses the master URL `spark` or, for None, the user's Spark configuration. Only a session started
    here is stopped afterwards.
    """
    if find_spec("pyspark") is None:
        raise ImportError(
            "The Spark backend needs PySpark. Install hdselect with its `spark` extra, or run "
            "`pip install 'pyspark[connect]>=4.3,<4.4'`."
        )
    with ExitStack() as cleanup:
        if spark is None or isinstance(spark, str):
            cleanup.enter_context(_session_lock)
            session = _find_running_session(spark)
            if session is None:
                session = _start_session(spark)
                cleanup.callback(session.stop)
            else:
                cleanup.close()
        elif hasattr(spark, "addArtifact"):
            session = spark
        else:
            raise InputError(f"spark must be a SparkSession or a master URL; got {spark!r}.")
        yield session


def is_classic_session(session: Any) -> bool:
    """Return False for a Spark Connect client, which has no JVM of its own."""
    from pyspark.sql import SparkSession

    return isinstance(session, SparkSession)


def _find_running_session(master: str | None) -> Any:
    """Return the running session, or None. Raise InputError if `master` is given and differs from its master."""
    import pyspark
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    try:
        session = SparkSession.active()
    except PySparkRuntimeError:
        # PySpark has no public way to ask for a context without starting one. A Connect-only client has no contexts.
        if not hasattr(pyspark, "SparkContext") or pyspark.SparkContext._active_spark_context is None:
            return None
        session = SparkSession.builder.getOrCreate()  # On the user's bare context, which stopping this would stop.
    if master is not None and not (is_classic_session(session) and session.sparkContext.master == master):
        raise InputError("A Spark session is running already. Give no master to use it, or stop it to use another.")
    return session


def _start_session(master: str | None) -> Any:
    """Start a session on `master`; for None, on SPARK_REMOTE, the configured master or `local[*]`."""
    from pyspark.sql import SparkSession

    is_remote = master is None and "SPARK_REMOTE" in os.environ
    if is_remote:
        master = os.environ["SPARK_REMOTE"]
    if master is not None and master.startswith("sc://"):
        return _connect_to_server(master)
    if not is_java_installed():
        java_home = os.environ.get("JAVA_HOME")
        raise SparkError(
            _MISSING_JAVA_MESSAGE.format(
                f"JAVA_HOME ({java_home}) contains none" if java_home else "none is on the PATH"
            )
        )

    with _set_environment(_get_environment_variables(master or "")):
        user_settings = {} if is_remote else _read_spark_configuration()
    master = master or user_settings.get("spark.master", "local[*]")
    settings: dict[str, Any] = {**_DEFAULT_SETTINGS, "spark.remote" if is_remote else "spark.master": master}
    if master.startswith("local"):
        settings |= LOCAL_SETTINGS
    if master.startswith("local-cluster"):
        _check_local_cluster()
    with _set_environment(_get_environment_variables(master)), warnings.catch_warnings():
        # A Connect client sends the settings to the server again, and warns that they are immutable by then.
        warnings.filterwarnings("ignore", "Failed to set spark")
        try:
            return SparkSession.Builder().config(map=settings).getOrCreate()
        except Exception as error:
            raise SparkError(f"Spark could not start on {master!r}: {format_spark_error(error)}") from error


def _get_environment_variables(master: str) -> dict[str, str]:
    """Return the settings that Spark reads only from the environment: the workers' Python and a local cluster's IP."""
    python_variables = (
        {"PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON", sys.executable)} if master.startswith("local") else {}
    )
    return python_variables | ({"SPARK_LOCAL_IP": LOOPBACK} if master.startswith("local-cluster") else {})


def _connect_to_server(url: str) -> Any:
    """Return a Spark Connect session on `url`, or raise SparkError after a timeout."""
    import grpc  # type: ignore[import-untyped]
    from pyspark.sql import SparkSession
    from pyspark.sql.connect.client import DefaultChannelBuilder

    # PySpark itself would retry silently for ten minutes. The URL may contain a token, so it is never printed whole.
    channel_builder = DefaultChannelBuilder(url)
    with channel_builder.toChannel() as channel:
        try:
            grpc.channel_ready_future(channel).result(timeout=_CONNECT_TIMEOUT_SECONDS)
        except grpc.FutureTimeoutError:
            raise SparkError(
                f"No Spark Connect server answers at {channel_builder.endpoint}. "
                "Check the address, and that it is running."
            ) from None
    return SparkSession.Builder().remote(url).getOrCreate()


def _read_spark_configuration() -> dict[str, str]:
    """Return the settings of spark-submit and spark-defaults.conf.

    Only the JVM reads those, so this starts it. It listens only on loopback.
    """
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkRuntimeError

    try:
        SparkContext.setSystemProperty("hdselect.driver", "true")  # The public way to start the JVM, and no more.
    except PySparkRuntimeError as error:
        raise SparkError(_MISSING_JAVA_MESSAGE.format("it did not start (Java's own message is above)")) from error
    return dict(SparkConf().getAll())


def _check_local_cluster() -> None:
    """Raise SparkError if a running JVM, whose environment is fixed, would bind a local cluster beyond loopback."""
    from pyspark import SparkContext

    jvm: Any = SparkContext._jvm  # PySpark has no public accessor.
    if jvm is not None and jvm.System.getenv("SPARK_LOCAL_IP") != LOOPBACK:
        raise SparkError(
            f"A local cluster would listen to the network. Set SPARK_LOCAL_IP={LOOPBACK} before starting Python."
        )


@contextmanager
def _set_environment(variables: dict[str, str]) -> Iterator[None]:
    """Set the environment `variables` within the block, and restore them afterwards."""
    previous_values = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(previous_values)


def format_spark_error(error: Exception) -> str:
    """Return a Spark error's message, without the Java stack trace and repeated lines."""
    lines = [line.strip(": ") for line in str(error).splitlines()]
    message_lines = [line for line in lines if line and not line.startswith(("\t", "An error occurred while calling"))]
    return "\n".join(list(dict.fromkeys(message_lines))[:_MAX_ERROR_LINES])
