"""End-to-end runs whose inputs, recipe and outputs are all in an object store."""

import io
import json
import os
import subprocess
import sys

import polars as pl

import fastprep as fp
from tests.io.filesystem.servers import KEY, SECRET

RECIPE = b"steps:\n  - dedupe: {}\n  - impute: {columns: [n], strategy: mean}\n"


def upload_inputs(bucket):
    bucket.put("raw/day10.csv", b"town,n\nRye,\nEly,1\n")
    bucket.put("raw/day9.csv", b"town,n\nEly,1\nRye,4\n")
    bucket.put("recipe.yaml", RECIPE)


def test_command_reads_and_writes_a_store(bucket):
    upload_inputs(bucket)
    keys_by_option = {
        "-o": "clean.parquet",
        "--recipe": "recipe.yaml",
        "--rejects": "rejects.csv",
        "--report": "report.json",
        "--save-fitted": "fitted.json",
    }
    command = [sys.executable, "-m", "fastprep", "clean", f"{bucket.url}/raw/*.csv"]
    for option, key in keys_by_option.items():
        command += [option, f"{bucket.url}/{key}"]
    run = subprocess.run(command, env={**os.environ, **bucket.environment}, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    clean = pl.read_parquet(io.BytesIO(bucket.get("clean.parquet")))
    assert clean.rows() == [("Ely", 1), ("Rye", 4), ("Rye", 2.5)]
    assert json.loads(bucket.get("report.json"))["rows_rejected"] == 1
    assert bucket.files() == sorted([*keys_by_option.values(), "raw/day10.csv", "raw/day9.csv"])
    all_outputs = run.stderr + b"".join(map(bucket.get, keys_by_option.values()))
    assert KEY.encode() not in all_outputs
    assert SECRET.encode() not in all_outputs


def test_python_api_takes_storage_options(bucket):
    upload_inputs(bucket)
    options = {"storage_options": bucket.options}
    recipe = fp.Recipe.load(f"{bucket.url}/recipe.yaml", **options)
    out = f"{bucket.url}/clean/"
    result = recipe.clean(f"{bucket.url}/raw", output=out, partition_by="town", **options)
    assert result.data.collect().rows() == [("Ely", 1), ("Rye", 4), ("Rye", 2.5)]
    result.fitted.save(f"{bucket.url}/fitted.json", **options)
    assert SECRET.encode() not in bucket.get("fitted.json")
    fitted = fp.Fitted.load(f"{bucket.url}/fitted.json", **options)
    assert fitted.transform(f"{bucket.url}/raw", **options).collect()["n"].to_list() == [
        1,
        4,
        2.5,
        1,
    ]
    again = fp.read(out, **options)
    assert again.select("town", "n").rows() == [("Ely", 1), ("Rye", 4), ("Rye", 2.5)]
