"""Real Spark, on loopback: a classic session in this process, and a Connect server over a small cluster."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from tallyml.engines.spark.session import has_java

LACKING = "PySpark" if find_spec("pyspark") is None else None if has_java() else "Java"
CLUSTER = "local-cluster[2,1,1024]"
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.sql.shuffle.partitions": "4",
    # The JVMs are short-lived and share few cores, so their optimising compiler would not pay.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.locality.wait": "0",
}


class Lacking(pytest.Module):
    def collect(self):
        if os.environ.get("CI") == "true":
            pytest.fail(f"{LACKING} is not installed, and CI must run the Spark tests.", pytrace=False)
        pytest.skip(f"{LACKING} is not installed")


def pytest_pycollect_makemodule(module_path, parent):
    return Lacking.from_parent(parent, path=module_path) if LACKING else None


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.xdist_group("spark"))  # One worker, so that the sessions are shared.


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """For any process that starts Spark. A cluster writes into Spark's home, so it gets one of its own."""
    import pyspark

    home = tmp_path_factory.mktemp("spark-home")
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).parent / name)
    (home / "conf").mkdir()
    settings = SETTINGS | {"spark.sql.warehouse.dir": home / "warehouse"}
    (home / "conf/spark-defaults.conf").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
    own = {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13", "SPARK_LOCAL_IP": "127.0.0.1"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (own | {"PYSPARK_PYTHON": sys.executable}).items():
            patch.setenv(name, value)
        yield dict(os.environ)


@pytest.fixture(scope="session")
def local(environment):
    from pyspark.sql import SparkSession

    session = SparkSession.builder.master("local[2,2]").getOrCreate()  # A task gets two attempts.
    yield session
    session.stop()


class Server(NamedTuple):
    url: str
    process: psutil.Popen

    def executors(self):
        found = []
        for child in self.process.children():
            with suppress(psutil.NoSuchProcess):  # One that was just killed is a zombie, or gone.
                found += [child] * any("ExecutorBackend" in word for word in child.cmdline())
        return found


@pytest.fixture(scope="session")
def server(environment):
    home = Path(environment["SPARK_HOME"])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [home / "bin/spark-submit", "--master", CLUSTER]
    command += ["-c", "spark.connect.grpc.binding.address=127.0.0.1", "-c", f"spark.connect.grpc.binding.port={port}"]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    with (home / "server.log").open("w") as log:
        process = psutil.Popen(command, env=environment, cwd=home, stdout=log, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + 180
        while not _listens(port):
            assert process.poll() is None, (home / "server.log").read_text()
            assert time.monotonic() < deadline, (home / "server.log").read_text()
            time.sleep(0.2)
        yield Server(f"sc://127.0.0.1:{port}", process)
    finally:
        for started in [process, *process.children(recursive=True)] if process.poll() is None else []:
            if started.is_running():
                started.kill()
        process.wait()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def _client(server):
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession.builder.remote(server.url).create()
    yield session
    session.stop()


@pytest.fixture
def connect(_client, monkeypatch):
    # PySpark's functions choose their implementation by this variable.
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    return _client


@pytest.fixture(params=["local", "connect"])
def spark(request):
    return request.getfixturevalue(request.param)
