import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.io.filesystem.servers import HOST, find_free_ports
from tests.io.tables.destinations import PASSWORD, Destination

KINDS = ["delta", "sqlite", "duckdb", "postgresql"]


def find_postgresql_directory():
    """Return the directory of PostgreSQL's programs. Debian's is not on the PATH."""
    programs = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return next((Path(program).resolve().parent for program in programs if program), None)


@pytest.fixture(scope="session")
def postgresql_uri():
    """Start a PostgreSQL server on loopback, and yield the URI of its database."""
    if (programs := find_postgresql_directory()) is None:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    [port] = find_free_ports(1)
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text(PASSWORD)
        if user:
            shutil.chown(directory, user)

        def run_program(name, *arguments):
            command = [programs / name, "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=user, check=True, capture_output=True)

        run_program(
            "initdb",
            "-U",
            "loader",
            "--pwfile=password",
            "-A",
            "password",
            "-N",
            "-E",
            "UTF8",
            "--no-locale",
        )
        settings = f"-p {port} -h {HOST} -k '' -F"
        run_program("pg_ctl", "start", "--wait", "-l", "log", "-o", settings)
        try:
            yield f"postgresql://loader:{PASSWORD}@{HOST}:{port}/postgres"
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(params=KINDS)
def destination(request, tmp_path):
    kind, table = request.param, f"orders_{os.urandom(4).hex()}"
    if kind == "delta":
        return Destination(kind, str(tmp_path / "orders"), None)
    if kind == "postgresql":
        return Destination(kind, request.getfixturevalue("postgresql_uri"), table)
    return Destination(kind, f"{kind}:///{tmp_path}/shop.{kind}", table)


@pytest.fixture
def landing(tmp_path):
    (directory := tmp_path / "landing").mkdir()
    return directory
