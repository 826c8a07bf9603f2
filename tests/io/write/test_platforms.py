"""File systems, control groups and operating systems other than the test machine's."""

import errno
import fcntl
import gc
import os
import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest

import fastprep as fp
from fastprep.engine.memory.system import get_available_memory
from fastprep.errors import UsageError
from fastprep.io.filesystem.lease import LeaseOwner
from fastprep.io.filesystem.scratch import ScratchDirectory
from fastprep.io.write import Outputs
from fastprep.io.write.commit import local
from fastprep.io.write.formats.parquet_file import encode_with_polars_writer
from tests.io.write.helpers import publish_table, stage_table

TABLE = pl.DataFrame({"n": [1, 2]})


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP])
def without_flock(request, monkeypatch):
    def fail_flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", fail_flock)


@pytest.mark.usefixtures("without_flock")
def test_without_flock_a_second_run_is_still_refused(tmp_path):
    with Outputs() as first, ScratchDirectory(tmp_path) as scratch:
        stage_table(first.open_table(path := tmp_path / "out.csv"), TABLE)
        scratch_directory = scratch()
        with pytest.raises(UsageError) as caught:
            fp.Recipe().clean(TABLE, path, temp_dir=tmp_path)
        assert caught.value.code == "output_locked"
        assert scratch_directory.exists()
        first.commit()
    assert pl.read_csv(path).equals(TABLE)
    assert os.listdir(tmp_path) == ["out.csv"]


@pytest.mark.usefixtures("without_flock")
def test_without_flock_the_staging_directory_of_a_dead_process_is_reused(tmp_path):
    with subprocess.Popen(["true"]) as process:
        pass
    (staging := tmp_path / ".out.csv.fastprep-staging").mkdir()
    owner = replace(LeaseOwner.from_current_process(), pid=process.pid)
    (staging / "lock").write_text(f"00 {owner}\n")
    assert publish_table(TABLE, tmp_path / "out.csv").collect().equals(TABLE)
    assert os.listdir(tmp_path) == ["out.csv"]


def test_staging_directory_inherits_the_acl_on_windows():
    assert local._get_staging_mode("win32") != 0o700
    assert local._get_staging_mode("linux") == 0o700


@pytest.mark.parametrize("name", ["{}.csv", "{}/", "new/{}.csv", "new/{}/out.csv"])
def test_name_that_is_too_long_is_refused(tmp_path, name):
    with pytest.raises(UsageError) as caught:
        fp.Recipe().clean(TABLE, f"{tmp_path}/{name.format('x' * 300)}")
    assert caught.value.code == "invalid_output_path"
    assert not os.listdir(tmp_path)


def test_symlink_loop_is_refused(tmp_path):
    (path := tmp_path / "out.csv").symlink_to(path)
    with pytest.raises(UsageError) as caught:
        fp.Recipe().clean(TABLE, path)
    assert caught.value.code == "invalid_output_path"


def test_encoded_parquet_in_a_reference_cycle_is_collected_without_error(monkeypatch):
    errors = []
    monkeypatch.setattr(sys, "unraisablehook", errors.append)
    cycle = [encode_with_polars_writer(TABLE)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert errors == []


V1_FILES = {"memory.limit_in_bytes": 900, "memory.usage_in_bytes": 400}
V2_FILES = {"memory.max": "max", "memory.high": 900, "memory.current": 400}


@pytest.mark.parametrize(
    ("membership", "directory", "files"),
    [
        ("4:memory:/slurm/job\n0::/system.slice/slurmd\n", "memory/slurm/job", V1_FILES),
        ("4:cpu,memory:/slurm/job\n", "memory/slurm", V1_FILES),
        ("0::/user/job\n", "user/job", V2_FILES),
        ("0::/user/job\n", "user", V2_FILES | {"memory.max": 2000}),
    ],
)
def test_cgroup_limit_is_found(tmp_path, membership, directory, files):
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / directory).mkdir(parents=True)
    for name, content in (files | {"memory.stat": "anon 400"}).items():
        (tmp_path / directory / name).write_text(f"{content}\n")
    assert get_available_memory(tmp_path, tmp_path / "cgroup") == 500
