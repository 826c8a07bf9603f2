"""Older fitted files are upgraded at load."""

import json
from pathlib import Path

import polars as pl
import pytest

import fastprep as fp
from fastprep.serialization.migrations import FORMAT_VERSION
from fastprep.testing import assert_frames_close

V1_DIRECTORY = Path(__file__).parent / "v1"


def test_version_1_is_saved_as_the_current_version_with_equal_rows():
    fitted = fp.Fitted.load(V1_DIRECTORY / "fitted.json")
    assert json.loads(fitted.to_json())["format_version"] == FORMAT_VERSION
    reloaded, source = fp.Fitted.from_json(fitted.to_json()), V1_DIRECTORY / "input.csv"
    assert_frames_close(reloaded.clean(source).data, fitted.clean(source).data)


def test_version_1_dedupe_still_matches_null_keys():
    data = pl.DataFrame({"email": [None, "a", None, "a"], "index": [0, 1, 2, 3]})
    document = json.loads(fp.Recipe(fp.Dedupe("email")).fit(data).to_json())
    assert fp.Fitted.from_json(json.dumps(document)).clean(data).data["index"].to_list() == [
        0,
        1,
        2,
    ]
    document["format_version"] = 1
    del document["recipe"]["steps"][0]["dedupe"]["nulls_equal"]
    assert fp.Fitted.from_json(json.dumps(document)).clean(data).data["index"].to_list() == [0, 1]


@pytest.mark.parametrize("version", [0, -1, 1.5, "1", None, FORMAT_VERSION + 1])
def test_unknown_version_is_refused(version):
    document = json.loads((V1_DIRECTORY / "fitted.json").read_text()) | {"format_version": version}
    with pytest.raises(fp.UsageError):
        fp.Fitted.from_json(json.dumps(document))
