"""`mode` and failed uploads on S3."""

import gc
import io
import itertools
from pathlib import Path

import polars as pl
import pytest

import fastprep as fp
from fastprep.errors import MachineError, UsageError
from fastprep.io.write import Outputs
from fastprep.io.write.commit import remote
from tests.io.filesystem.test_s3 import read_sorted_numbers
from tests.io.write.helpers import publish_table

NIGHT_1 = pl.DataFrame({"day": ["mon", "tue"], "n": [1, 2]})
NIGHT_2 = pl.DataFrame({"day": ["tue", "wed"], "n": [20, 30]})


def test_second_night_needs_a_mode(bucket):
    def clean_by_day(name, mode=None):
        options = {"partition_by": "day", "mode": mode, "storage_options": bucket.options}
        fp.Recipe().clean(f"{bucket.url}/{name}", output, **options)

    output = f"{bucket.url}/t/"
    bucket.put("n1.csv", NIGHT_1.write_csv().encode())
    bucket.put("n2.csv", NIGHT_2.write_csv().encode())
    clean_by_day("n1.csv")
    clean_by_day("n1*.csv")  # A listing identifies the object as a direct request does.
    keys = bucket.files()
    with pytest.raises(UsageError) as caught:
        clean_by_day("n2.csv")
    assert caught.value.code == "mode_required"
    assert bucket.files() == keys
    clean_by_day("n2.csv", "replace_partitions")
    actual = pl.read_parquet(output, storage_options=bucket.options)
    assert sorted(actual.select("day", "n").rows()) == [("mon", 1), ("tue", 20), ("wed", 30)]
    clean_by_day("n2.csv", "replace")
    assert read_sorted_numbers(output, bucket.options) == [20, 30]
    assert sum("_fastprep-inputs-" in key for key in bucket.files()) == 1


def test_interrupted_replace_partitions_leaves_a_whole_table(bucket, proxy):
    options = {"partition_by": "day", "mode": "replace_partitions"}
    night_3, outcomes = pl.DataFrame({"day": ["thu"], "n": [400]}), set()
    for stop_index in itertools.count(6, 4):
        output, request_indices = f"{bucket.url}/t{stop_index}/", itertools.count()
        publish_table(NIGHT_1, output, None, bucket.options, **options)
        proxy.stop_at(
            lambda data, indices=request_indices, stop_index=stop_index: (
                data.startswith((b"PUT", b"POST")) and next(indices) == stop_index
            )
        )
        try:
            publish_table(NIGHT_2, output, None, proxy.options, **options)
            break
        except MachineError:
            numbers = read_sorted_numbers(output, bucket.options)
        outcomes.add(tuple(numbers))
        assert read_sorted_numbers(output + "day=tue", bucket.options) == numbers[1:2]
        # The next run neither revives hidden parts nor deletes visible ones.
        publish_table(night_3, output, None, bucket.options, **options)
        assert read_sorted_numbers(output, bucket.options) == [*numbers, 400]
        assert sum(key.startswith(f"t{stop_index}/") for key in bucket.files()) == len(numbers) + 2
    assert outcomes == {(1, 2), (1, 20, 30)}


@pytest.mark.parametrize(
    ("fault", "expected"),
    [(OSError, MachineError), (KeyboardInterrupt, KeyboardInterrupt)],
)
def test_failed_direct_upload_keeps_the_old_object(bucket, monkeypatch, fault, expected):
    class FailingFile(io.FileIO):
        def read(self, size):
            if self.tell():
                raise fault
            return super().read(size)

    bucket.put("out.txt", b"old")
    monkeypatch.setattr(remote, "MAX_COPY_BYTES", 0)
    with Outputs((), bucket.options) as outputs, monkeypatch.context() as patch:
        outputs.open_text(f"{bucket.url}/out.txt").write("x" * (12 << 20))
        patch.setattr(Path, "open", lambda path, _mode: FailingFile(path))
        with pytest.raises(expected):
            outputs.commit()
    gc.collect()
    assert bucket.get("out.txt") == b"old"
