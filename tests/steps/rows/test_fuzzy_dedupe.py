"""`Dedupe(method="fuzzy")`: options, rejects, reports, fitted files and limits."""

import json
import os
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from benchmarks.duplicate_datasets import ENTITY, compute_pairwise_scores, generate_contacts
from fastprep.testing import StepContract, create_partitioned_budget

PEOPLE = pl.DataFrame(
    [
        ("Maria Alvarez", "4 Elm Road", "555-0101", "ES"),
        ("Tom Okafor", "17 High Street", "555-7342", "GB"),
        ("Maria Alvares", "4 ELM ROAD", "5550101", "ES"),
        ("Li Wen", "90 Quay Lane", "555-8826", "GB"),
        ("Okafor, Tom", "17 High St", "555-7342", None),
        ("Priya Nair", "2 Mill Close", None, "GB"),
        ("maria alvarez", None, "555-0101", "ES"),
        ("Jan Kowalski", "311 Park Avenue", "555-4957", "PL"),
    ],
    schema=["name", "street", "phone", "country"],
    orient="row",
)
CLUSTER_IDS = [0, 1, 0, 2, 1, 3, 0, 4]


def build_recipe(*later_steps, **options) -> fp.Recipe:
    return fp.Recipe(fp.Dedupe(method="fuzzy", **options), *later_steps)


def get_cluster_ids(data: pl.DataFrame, **options) -> list[int]:
    return build_recipe(action="cluster", **options).clean(data).data["cluster_id"].to_list()


class TestFuzzyDrop(StepContract):
    step = fp.Dedupe(method="fuzzy")
    data = PEOPLE


class TestFuzzyCluster(StepContract):
    step = fp.Dedupe(["name", "phone"], method="fuzzy", action="cluster", must_match="country")
    data = PEOPLE


def test_cluster_ids_count_from_zero_in_row_order():
    assert get_cluster_ids(PEOPLE) == CLUSTER_IDS


@pytest.mark.parametrize(
    ("keep", "expected"),
    [
        ("first", {3: 1, 5: 2, 7: 1}),
        ("last", {1: 7, 2: 5, 3: 7}),
        ("none", {1: 7, 2: 5, 3: 1, 5: 2, 7: 1}),
    ],
)
def test_reject_reports_kept_row_and_score(keep, expected):
    rejects = build_recipe(keep=keep).clean(PEOPLE, rejects=True).rejects
    fields = rejects["_reason"].str.extract_groups(r"^near-duplicate \(score (.+)\) of row (\d+)$")
    assert dict(zip(rejects["_row"], fields.struct[1].cast(int), strict=True)) == expected
    assert fields.struct[0].cast(float).is_between(0.9, 1).all()
    flags = build_recipe(keep=keep, action="flag").clean(PEOPLE).data["is_duplicate"]
    assert (flags.arg_true() + 1).to_list() == list(expected)


def test_must_match_separates_rows_and_null_equals_only_null():
    assert get_cluster_ids(PEOPLE, must_match="country") == [0, 1, 0, 2, 3, 4, 0, 5]


def test_block_by_compares_rows_that_share_any_key():
    assert get_cluster_ids(PEOPLE, block_by="street") == [0, 1, 0, 2, 3, 4, 5, 6]
    assert get_cluster_ids(PEOPLE, block_by=["street", "phone"]) == CLUSTER_IDS


def test_high_threshold_matches_only_identical_rows():
    data = pl.concat([PEOPLE, PEOPLE.head(1)])
    assert get_cluster_ids(data, threshold=1 - 1e-12) == [*range(8), 0]


def test_rows_without_values_match_nothing():
    assert get_cluster_ids(pl.concat([PEOPLE, PEOPLE.clear(3)])) == [*CLUSTER_IDS, 5, 6, 7]


def test_default_columns_exclude_target_ids_and_nested_columns():
    data = PEOPLE.with_row_index("id").with_columns(y=1, tags=pl.lit(["a"]))
    result = fp.Recipe(fp.Dedupe(method="fuzzy"), target="y", ids="id").clean(data)
    assert result.report.steps[0].columns == tuple(PEOPLE.columns)
    assert result.data["id"].to_list() == [0, 1, 3, 5, 7]


@pytest.mark.parametrize(
    "dtype",
    [
        pl.Int64,
        pl.Float32,
        pl.Decimal(9, 2),
        pl.Date,
        pl.Datetime("us", "UTC"),
        pl.Duration,
        pl.Time,
    ],
    ids=str,
)
def test_column_types(dtype):
    data = PEOPLE.with_columns(pl.col("name").cast(pl.Categorical), value=pl.Series(CLUSTER_IDS))
    assert get_cluster_ids(data.cast({"value": dtype}), must_match="value") == CLUSTER_IDS
    assert get_cluster_ids(data.cast({"value": dtype})) == CLUSTER_IDS


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"threshold": 0.8}, "threshold"),
        ({"action": "cluster"}, "cluster"),
        ({"method": "fuzzy", "threshold": 1}, "threshold"),
        ({"method": "fuzzy", "nulls_equal": True}, "nulls_equal"),
    ],
)
def test_invalid_options_are_rejected(options, name):
    with pytest.raises(fp.UsageError, match=name):
        fp.Dedupe(**options)


def test_too_many_columns_are_rejected():
    with pytest.raises(fp.UsageError) as raised:
        build_recipe().clean(pl.DataFrame({f"x{index}": [1] for index in range(101)}))
    assert raised.value.code == "too_many_columns"


def test_nested_key_is_rejected():
    with pytest.raises(fp.FastprepError) as raised:
        build_recipe(must_match="tags").clean(PEOPLE.with_columns(tags=pl.lit(["a"])))
    assert raised.value.code == "unsupported_key_type"


def test_report_shows_weights_and_examples_but_fitted_file_has_no_values():
    result = build_recipe().clean(PEOPLE)
    learned = result.report.steps[0].learned
    assert list(learned["weight"]) == PEOPLE.columns
    assert learned["weight"]["name"]["equal"] > 0 > learned["weight"]["name"]["different"]
    assert (learned["clusters"], learned["largest_cluster"]) == (2, 3)
    examples = learned["examples"]
    assert_frame_equal(examples.select(PEOPLE.columns), PEOPLE[examples["_row"] - 1])
    assert (examples["_is_match"] == (examples["_score"] >= 0.9)).all()
    assert "Alvare" in result.report.to_json()
    assert "Alvare" not in json.dumps(json.loads(result.fitted.to_json())["learned"])


def test_examples_omit_values_of_dropped_columns():
    result = build_recipe(fp.Drop("phone")).clean(PEOPLE)
    assert "Alvare" in result.report.to_json()
    for text in (result.report.to_json(), repr(result.report), result.fitted.to_json()):
        assert "555-" not in text


def test_loaded_model_deduplicates_a_small_batch():
    contacts = generate_contacts(1500)
    fitted = fp.Recipe(fp.Dedupe(method="fuzzy", action="cluster"), ids=ENTITY).fit(contacts)
    batch = generate_contacts(50, seed=1)
    actual = fp.Fitted.from_json(fitted.to_json()).transform(batch)
    assert_frame_equal(actual, fitted.transform(batch))
    assert compute_pairwise_scores(actual["cluster_id"], actual[ENTITY])[2] == 1


def test_result_is_independent_of_threads_and_partitions(tmp_path):
    contacts = generate_contacts(600, null_fraction=0.3).drop(ENTITY)
    recipe = build_recipe(action="cluster")
    expected = recipe.clean(contacts, memory=create_partitioned_budget(contacts, 4, True)).data
    input_path, output_path = tmp_path / "input.parquet", tmp_path / "output.parquet"
    contacts.write_parquet(input_path)
    recipe.save(recipe_path := tmp_path / "recipe.yaml")
    arguments = ["clean", input_path, "-o", output_path, "--recipe", recipe_path, "--quiet"]
    environment = os.environ | {"POLARS_MAX_THREADS": "1"}
    subprocess.run([sys.executable, "-m", "fastprep", *arguments], env=environment, check=True)
    assert_frame_equal(pl.read_parquet(output_path), expected)


@pytest.mark.parametrize("seed", range(4))
def test_clean_table_passes_unchanged(seed):
    contacts = generate_contacts(30 * 3**seed, duplicate_fraction=0, seed=seed).drop(ENTITY)
    assert_frame_equal(build_recipe().clean(contacts).data, contacts)


def test_oversized_cluster_is_split_with_a_notice():
    result = build_recipe(action="cluster", max_cluster_size=2).clean(PEOPLE)
    assert result.data["cluster_id"].unique_counts().max() == 2
    assert result.report.steps[0].learned["rows_in_split_clusters"] == 3
    assert "max_cluster_size=2" in result.report.notices[0]


def test_identical_rows_do_not_count_toward_max_cluster_size():
    data = pl.concat([PEOPLE, PEOPLE[[3] * 500]])
    assert get_cluster_ids(data)[8:] == [2] * 500


def test_large_explicit_block_is_reported():
    contacts = generate_contacts(400).with_columns(country=pl.lit("GB"))
    step = fp.Dedupe(method="fuzzy", action="cluster", block_by="country")
    result = fp.Recipe(step, ids=ENTITY).clean(contacts)
    assert result.report.steps[0].learned["large_blocks"] == 1
    assert "`block_by`" in result.report.notices[0]
    assert compute_pairwise_scores(result.data["cluster_id"], contacts[ENTITY])[2] > 0.98


def test_rows_beyond_memory_are_refused_in_fit_and_in_transform():
    data = PEOPLE[[0] * 200_000]
    fitted = build_recipe(action="flag").fit(PEOPLE)
    for run in (build_recipe().clean, fitted.transform):
        with pytest.raises(fp.UsageError) as raised:
            run(data, memory="300MB")
        assert raised.value.code == "insufficient_memory"


def test_single_record_cannot_be_flagged():
    record = PEOPLE.row(0, named=True)
    assert build_recipe().fit(PEOPLE).transform(record) == record
    with pytest.raises(fp.UsageError, match="record"):
        build_recipe(action="flag").fit(PEOPLE).transform(record)
