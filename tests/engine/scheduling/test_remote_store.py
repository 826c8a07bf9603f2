"""Blocks in an object store: one object per exchange partition, read by coalesced ranges."""

from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fastprep.engine.memory.remote_store import RemoteSpillTarget, coalesce_reads
from fastprep.engine.memory.store import PartitionStore, load_blocks
from fastprep.io.filesystem.object_store import ObjectStore
from fastprep.io.filesystem.shared_scratch import open_remote_scratch


@pytest.fixture
def store(bucket):
    with open_remote_scratch(bucket.url, bucket.options) as scratch:
        yield PartitionStore(0, RemoteSpillTarget(scratch))


@pytest.fixture
def requested_ranges(monkeypatch):
    calls, read_ranges = [], ObjectStore.read_ranges

    def record_ranges(self, url, ranges):
        calls.append(ranges)
        return read_ranges(self, url, ranges)

    monkeypatch.setattr(ObjectStore, "read_ranges", record_ranges)
    return calls


@pytest.mark.parametrize(("row_count", "extra_count"), [(0, 0), (3, 0), (40_000, 0), (1000, 300)])
def test_block_round_trip(store, row_count, extra_count):
    row = pl.int_range(row_count)
    rows = pl.select(
        *((row + index).alias(f"x{index}") for index in range(extra_count)),
        text=pl.format("a long text with the number {}", row),
        category=(row % 3).cast(pl.String).cast(pl.Categorical),
        day=pl.repeat(date(2024, 2, 29), row_count),
        items=pl.concat_list(row, row),
    ).rename({"text": "^a$"})
    for block in (store.put(rows), store.put_source(rows, None)):
        assert_frame_equal(block.load(), rows)
        assert block.load(["day"])["day"].equals(rows["day"])
        assert block.load([]).height == row_count


def test_only_the_requested_columns_of_a_large_block_are_read(store, requested_ranges):
    block = store.put(pl.select(**dict.fromkeys("abcd", pl.int_range(50_000))))
    assert block.load(["b", "d"]).columns == ["b", "d"]
    assert requested_ranges == [[block.stream_ranges[1], block.stream_ranges[3]]]


@pytest.mark.parametrize(("max_bytes", "request_count"), [(1 << 20, 3), (0, 12)])
def test_buckets_share_objects_and_requests(
    store, bucket, requested_ranges, max_bytes, request_count
):
    partitions = [
        store.put_slices([pl.DataFrame({"value": [10 * index + key]}) for key in range(4)])
        for index in range(3)
    ]
    assert sum(key.endswith(".spill") for key in bucket.files()) == 3
    buckets = list(zip(*partitions, strict=True))
    coalesce_reads(buckets, max_bytes)
    values = [load_blocks(blocks)["value"].to_list() for blocks in buckets]
    assert values == [[key, 10 + key, 20 + key] for key in range(4)]
    assert len(requested_ranges) == request_count
    store.discard(block for blocks in buckets for block in blocks)
    assert not any(key.endswith(".spill") for key in bucket.files())
