"""The engines that run exported SQL. PostgreSQL gets a throw-away cluster, which listens on a socket only."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from tests.deploy.engines import DuckDB, Postgres, SQLite


@pytest.fixture(scope="session")
def postgres():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if programs is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("PostgreSQL is not installed.")
    user = "postgres" if os.getuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as home:

        def run(program, *words):
            command = [programs.with_name(program), "-D", "data", *words]
            subprocess.run(command, user=user, cwd=home, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(home, user)
        run("initdb", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-k {home} -c listen_addresses= -c fsync=off -c jit=off")
        try:
            with psycopg.connect(host=home, user="test", dbname="postgres", autocommit=True) as connection:
                yield Postgres(connection)
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def engine(request):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return DuckDB() if request.param == "duckdb" else SQLite()
