"""Large compressed files are decoded off the driver thread, in order and with bounded buffers."""

import gzip
import threading

import pytest

import fastprep as fp
from fastprep.engine.memory.budget import Budget
from fastprep.engine.scheduling.read_ahead import plan_splits_ahead
from fastprep.io.read import ReadOptions, open_source
from fastprep.io.read.content import TextContent

SPLIT_BYTES, ROW_COUNT, FILE_COUNT = 1 << 17, 40_000, 4


def build_budget(threads):
    return Budget(SPLIT_BYTES, 1 << 24, 1 << 26, 1 << 24, threads)


def list_decoder_threads():
    return [thread for thread in threading.enumerate() if "decoder" in thread.name]


@pytest.fixture
def paths(tmp_path):
    paths = [tmp_path / f"{index}.csv.gz" for index in range(FILE_COUNT)]
    for index, path in enumerate(paths):
        rows = "".join(f"{index * ROW_COUNT + row},ash\n" for row in range(ROW_COUNT))
        path.write_bytes(gzip.compress(f"n,word\n{rows}".encode(), 1))
    return paths


@pytest.mark.parametrize("threads", [2, 16, 64])
def test_decoder_threads_keep_the_row_order(paths, monkeypatch, threads):
    iter_blocks, driver_sizes = TextContent.iter_blocks, []

    def record_blocks(content):
        for block in iter_blocks(content):
            if threading.current_thread() is threading.main_thread():
                driver_sizes.append(len(block))
            yield block

    monkeypatch.setattr(TextContent, "iter_blocks", record_blocks)
    open_source(paths, ReadOptions(), scratch=None)
    sample_bytes = sum(driver_sizes)
    driver_sizes.clear()
    result = fp.Recipe().clean(paths, memory=build_budget(threads))
    assert result.data["n"].to_list() == list(range(FILE_COUNT * ROW_COUNT))
    assert sum(driver_sizes) == sample_bytes
    assert not list_decoder_threads()


def test_closing_the_plan_stops_its_decoders(paths):
    fragments = open_source(paths, ReadOptions(), scratch=None).fragments
    plan = plan_splits_ahead(build_budget(16), fragments, SPLIT_BYTES, False)
    next(iter(next(plan)))
    assert len(list_decoder_threads()) == 3
    plan.close()
    assert not list_decoder_threads()


def test_error_of_a_decoder_names_its_file(paths):
    paths[2].write_bytes(paths[2].read_bytes()[:-100])
    with pytest.raises(fp.DataError, match=r"2\.csv\.gz") as caught:
        fp.Recipe().clean(paths, memory=build_budget(16))
    assert caught.value.code == "decompression_failed"
