"""A run's scratch is removed when it ends, or by a later run once its owner is dead."""

import os
import subprocess
import time
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.engine.memory.budget import MB, Budget
from fastprep.io.filesystem import lease
from fastprep.io.filesystem.lease import LeaseOwner
from fastprep.io.filesystem.scratch import ScratchDirectory
from fastprep.io.filesystem.shared_scratch import open_remote_scratch
from tests.engine.scheduling.namespaces import wait_until

RUN_ID = "0123456789abcdef"
OTHER_HOST_OWNER = LeaseOwner(1, "other-host", "-")


def create_exited_owner():
    with subprocess.Popen(["true"]) as process:
        return replace(LeaseOwner.from_current_process(), pid=process.pid)


def create_remote_run(bucket, owner):
    """Store a run's scratch, with a lease unless `owner` is None. Return its keys."""
    prefix = f"tmp/fastprep-scratch/{RUN_ID}"
    if owner is not None:
        bucket.put(f"{prefix}/lease", str(owner).encode())
    bucket.put(f"{prefix}/0.spill", b"rows")
    return bucket.files()


def run_remote_cleanup(bucket):
    with open_remote_scratch(f"{bucket.url}/tmp/", bucket.options):
        pass


@pytest.mark.parametrize(
    "create_owner", [create_exited_owner, lambda: None], ids=["exited", "none"]
)
def test_remote_scratch_without_a_live_owner_is_removed(bucket, create_owner):
    create_remote_run(bucket, create_owner())
    bucket.put("tmp/fastprep-scratch/notes/a.txt", b"text")
    run_remote_cleanup(bucket)
    assert bucket.files() == ["tmp/fastprep-scratch/notes/a.txt"]


def test_remote_lease_of_another_host_expires_by_the_clock_of_the_store(bucket, monkeypatch):
    keys = create_remote_run(bucket, OTHER_HOST_OWNER)
    run_remote_cleanup(bucket)
    assert bucket.files() == keys
    monkeypatch.setattr(lease, "LEASE_TIMEOUT_SECONDS", -1)
    run_remote_cleanup(bucket)
    assert bucket.files() == []


def test_live_remote_run_renews_its_lease_and_keeps_its_files(bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_INTERVAL_SECONDS", 0.01)
    with open_remote_scratch(f"{bucket.url}/tmp", bucket.options) as scratch:
        scratch.write("0.spill", b"rows")
        run_remote_cleanup(bucket)
        assert scratch.read("0.spill") == b"rows"
        scratch.delete(["lease"])
        wait_until(scratch.is_accessible, "a renewal")
    assert bucket.files() == []


@pytest.mark.parametrize(("age_seconds", "is_kept"), [(0, True), (200, True), (400, False)])
def test_directory_of_another_host_is_kept_until_its_lease_expires(tmp_path, age_seconds, is_kept):
    # Its lock appears free here, as on NFS with `nolock` or Lustre with `localflock`.
    (directory := tmp_path / f"fastprep-scratch-{RUN_ID}").mkdir()
    (directory / "lock").write_text(f"00 {OTHER_HOST_OWNER}\n")
    os.utime(directory / "lock", (time.time() - age_seconds,) * 2)
    with ScratchDirectory(tmp_path):
        assert directory.exists() == is_kept


def test_live_directory_renews_its_lease(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_INTERVAL_SECONDS", 0.01)
    with ScratchDirectory(tmp_path) as get_directory:
        os.utime(lock_path := get_directory() / "lock", (0, 0))
        wait_until(lambda: lock_path.stat().st_mtime > 0, "a renewal")
        assert str(LeaseOwner.from_current_process()) in lock_path.read_text()


def test_local_run_spills_to_an_object_store(bucket):
    data = pl.select(key=pl.int_range(3000) * 7 % 1000, text=pl.int_range(3000).cast(pl.String))
    budget = Budget(40_000, 40_000, cache_bytes=0, result_bytes=MB, threads=2)
    options = {"temp_dir": f"{bucket.url}/tmp", "storage_options": bucket.options}
    result = fp.Recipe(fp.Dedupe("key")).clean(data, memory=budget, **options)
    assert_frame_equal(result.data, data.head(1000))
    assert result.report.bytes_spilled > 0
    assert bucket.files() == []
