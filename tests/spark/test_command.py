"""`--spark`, each time in a process of its own."""

import json
import socket
import subprocess
import sys

import pytest

from tallyml import TallyError
from tallyml.engines.spark import session
from tests.spark.conftest import CLUSTER
from tests.spark.tables import customers, tree


@pytest.fixture
def path(tmp_path):
    customers().write_csv(tmp_path / "customers.csv")
    return tmp_path / "customers.csv"


@pytest.fixture
def tallyml(environment, tmp_path):
    def run(*arguments, first="pass", **variables):
        script = f"import sys; {first}; from tallyml.cli.main import main; main()"
        command = [sys.executable, "-c", script, *map(str, arguments)]
        return subprocess.run(command, env=environment | variables, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_train_in_a_classic_session_on_a_cluster(tallyml, path):
    done = tallyml("train", path, "--model", "mrid4", "--max-depth", 4, "--json", "--spark", CLUSTER)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["fingerprint"] == tree().fit(path, "y").fingerprint_


def test_predict_through_connect_needs_no_java(tallyml, path, server, tmp_path):
    tree().fit(path, "y").save(model := tmp_path / "model.tally")
    arguments = ("predict", model, path, "--proba", "--keep", "age")
    done = tallyml(*arguments, "--spark", server.url, JAVA_HOME=str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert done.stdout == tallyml(*arguments).stdout


def test_what_is_lacking_is_named(tallyml, path, tmp_path):
    arguments = ("train", path, "--spark", "local[2]")
    for done, message in [
        (tallyml(*arguments, JAVA_HOME=str(tmp_path)), "error: Spark needs Java 17 or newer"),
        (tallyml(*arguments, first="sys.modules['pyspark'] = None"), "pip install 'tallyml[spark]'"),
        (tallyml("train", path, "--spark", "nowhere"), "error: Cannot start Spark at nowhere"),
    ]:
        assert done.returncode == 1
        assert message in done.stderr
        assert "Traceback" not in done.stderr


def test_a_connect_server_that_is_not_there(monkeypatch):
    monkeypatch.setattr(session, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"sc://127.0.0.1:{closed.getsockname()[1]}/"
        with pytest.raises(TallyError, match=f"No Spark Connect server answers at {url}. Check"):
            session.open_session(url + ";user_id=someone")
        with pytest.raises(TallyError, match="is no Spark Connect URL"):
            session.open_session(url + "a/path")
