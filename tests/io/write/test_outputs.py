import errno
import os
import stat

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fastprep.errors import DataError, MachineError, UsageError
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.filesystem.scratch import ScratchDirectory
from fastprep.io.write import Outputs, write_text
from fastprep.io.write.commit import local
from tests.io.write.helpers import publish_table, snapshot_directory, stage_table

OLD, NEW = pl.DataFrame({"n": [1, 2]}), pl.DataFrame({"word": ["a", "b", "c"]})


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("raw")
    OLD.write_csv("raw/a.csv")


def write_all(table, text, commit=True):
    with Outputs(["raw"]) as outputs:
        for path in ("out.csv", "parts/", "deep/er/rejects.parquet"):
            stage_table(outputs.open_table(path), table)
        outputs.open_text("report.json").write(text)
        if commit:
            outputs.commit()


@pytest.mark.parametrize("has_old_outputs", [True, False])
def test_without_a_commit_nothing_changes(tmp_path, has_old_outputs):
    if has_old_outputs:
        write_all(OLD, "old")
    before = snapshot_directory(tmp_path)
    write_all(NEW, "new", commit=False)
    assert snapshot_directory(tmp_path) == before


@pytest.mark.parametrize("has_old_outputs", [True, False])
@pytest.mark.parametrize(
    ("fault", "expected_error"),
    [(OSError(errno.ENOSPC, "full"), MachineError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_failure_during_commit_rolls_back_all_outputs(
    tmp_path, monkeypatch, has_old_outputs, fault, expected_error
):
    if has_old_outputs:
        write_all(OLD, "old")
    before, replace = snapshot_directory(tmp_path), os.replace

    def fail_on_the_report(source, target):
        if source.name == "new" and target.name == "report.json":
            assert (tmp_path / "out.csv").read_text().startswith("word")
            raise fault
        replace(source, target)

    monkeypatch.setattr(local.os, "replace", fail_on_the_report)
    with pytest.raises(expected_error):
        write_all(NEW, "new")
    assert snapshot_directory(tmp_path) == before


def test_skipped_and_unwritten_outputs_stay_as_they_were(tmp_path):
    write_all(OLD, "old")
    with Outputs() as outputs:
        stage_table(table := outputs.open_table("out.csv"), NEW)
        outputs.open_table("parts/")
        outputs.open_text("report.json").write("new")
        outputs.commit(skip=[table])
    assert pl.read_csv("out.csv").equals(OLD)
    assert pl.read_parquet("parts").equals(OLD)
    assert (tmp_path / "report.json").read_text() == "new"


@pytest.mark.parametrize("path", ["out.parquet", "out.json", "out.arrow", "out.xlsx", "out/"])
def test_write_can_start_again_with_another_schema(path):
    def yield_then_fail(encode):
        yield encode(0, OLD)
        raise DataError("A column must widen.")

    with Outputs() as outputs:
        writer = outputs.open_table(path)
        with pytest.raises(DataError):
            writer.write(OLD.schema, yield_then_fail(writer.create_encoder(OLD.schema)))
        stage_table(writer, NEW)
        outputs.commit()
    assert_frame_equal(writer.scan().collect(), NEW)


@pytest.mark.parametrize("spec", ["raw/a.csv", "raw", "raw/*.csv"])
@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_output_that_is_an_input_is_refused(spec, link):
    if link:
        link("raw/a.csv", "link.csv")
    with Outputs([spec]) as outputs, pytest.raises(UsageError, match="would replace the input"):
        outputs.open_table("link.csv" if link else "raw/../raw/a.csv")


@pytest.mark.parametrize(
    ("spec", "path"),
    [
        ("raw", "raw/clean.parquet"),
        ("raw/", "raw/clean/"),
        ("raw", "alias/more/clean.csv"),
        ("raw/*.csv", "raw/CLEAN.CSV"),
        ("**/*.csv", "far/away/clean.csv"),
        ("*/*.parquet", "clean/"),
    ],
)
def test_output_that_the_next_run_would_read_is_refused(spec, path):
    os.symlink("raw", "alias")
    with Outputs([spec]) as outputs, pytest.raises(UsageError, match="next run would read"):
        outputs.open_table(path)


@pytest.mark.parametrize(
    ("spec", "path"),
    [("raw/*.csv", "raw/clean.parquet"), ("raw/*.csv", "raw/sub/a.csv"), ("raw", "raw2/a.csv")],
)
def test_output_near_the_input_is_allowed(spec, path):
    with Outputs([spec]) as outputs:
        stage_table(outputs.open_table(path), NEW)
        outputs.commit()
    assert os.path.isfile(path)


def test_directory_that_contains_an_input_is_refused():
    publish_table(OLD, "parts/")
    with Outputs(["parts/*.parquet"]) as outputs, pytest.raises(UsageError, match="the input"):
        outputs.open_table("parts/")


@pytest.mark.parametrize(
    ("first", "second"), [("a.csv", "./a.csv"), ("out/", "out/a.csv"), ("o/a.csv", "o/"), "--"]
)
def test_outputs_that_overlap_are_refused(first, second):
    with Outputs() as outputs:
        outputs.open_table(first)
        with pytest.raises(UsageError, match="a separate path"):
            outputs.open_table(second)


@pytest.mark.parametrize("path", ["raw/a.csv/b.csv", "raw/a.csv/", "pipe.csv", "x" * 300 + ".csv"])
def test_unwritable_path_is_refused(path):
    os.mkfifo("pipe.csv")
    with Outputs() as outputs, pytest.raises(UsageError, match=r"Choose|Give"):
        outputs.open_table(path)


def test_second_run_is_refused_and_first_run_commits():
    with Outputs() as first:
        stage_table(first.open_table("out.csv"), NEW)
        with Outputs() as second, pytest.raises(UsageError, match="Another run"):
            second.open_table("out.csv")
        write_text("beside.txt", "removes stale staging directories")
        first.commit()
    assert pl.read_csv("out.csv").equals(NEW)


def test_symlink_and_permissions_are_preserved(tmp_path):
    os.chmod("raw/a.csv", 0o640)
    os.symlink("raw/a.csv", "latest.csv")
    publish_table(NEW, "latest.csv")
    assert os.path.islink("latest.csv")
    assert pl.read_csv("raw/a.csv").equals(NEW)
    assert stat.S_IMODE(os.stat("raw/a.csv").st_mode) == 0o640


@pytest.mark.parametrize(("commit", "expected"), [(True, "n\n1\n2\n"), (False, "")])
def test_standard_output_gets_all_or_nothing(capfd, commit, expected):
    with Outputs() as outputs:
        stage_table(outputs.open_table("-"), OLD)
        assert capfd.readouterr().out == ""
        if commit:
            outputs.commit()
    assert capfd.readouterr().out == expected


def test_scratch_directory_is_private_lazy_and_removed_only_when_stale(tmp_path):
    with ScratchDirectory("temp") as live:
        assert not os.path.exists("temp")
        assert stat.S_IMODE(live().stat().st_mode) == 0o700
        (stale_directory := tmp_path / "temp" / f"fastprep-scratch-{'0' * 16}").mkdir()
        (stale_directory / "spill").touch()
        os.mkdir("temp/fastprep-scratch-notes")
        with ScratchDirectory("temp"):
            assert live().exists()
            assert not stale_directory.exists()
    assert os.listdir("temp") == ["fastprep-scratch-notes"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_disk_full_error_from_polars_is_a_machine_error():
    with (
        pytest.raises(MachineError, match=r"No space left.* while spilling\. The disk is full"),
        translate_os_errors("spilling"),
        open("/dev/full", "wb") as file,
    ):
        OLD.write_ipc(file)
