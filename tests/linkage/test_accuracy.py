"""Accuracy with default settings, on generated tables whose duplicates are known."""

import polars as pl
import pytest

from benchmarks.duplicate_datasets import (
    ENTITY,
    compute_pairwise_scores,
    generate_businesses,
    generate_contacts,
    generate_sparse_contacts,
)
from fastprep.linkage.deduplication import LinkageSettings, find_near_duplicates


def find_labels(table: pl.DataFrame) -> pl.Series:
    settings = LinkageSettings(tuple(table.drop(ENTITY, strict=False).columns))
    return pl.Series(find_near_duplicates(table, settings).labels)


@pytest.mark.parametrize(
    ("generate", "min_recall"),
    [(generate_contacts, 0.98), (generate_businesses, 0.93), (generate_sparse_contacts, 0.5)],
)
def test_generated_duplicates_are_found(generate, min_recall):
    table = generate(1000, seed=1)
    precision, recall, _ = compute_pairwise_scores(find_labels(table), table[ENTITY])
    assert precision >= 0.98
    assert recall >= min_recall


def test_columns_that_differ_in_duplicates_do_not_hide_them():
    table = generate_contacts(1000).with_row_index("id")
    table = table.with_columns(amount=pl.col("id") * 37 % 400, channel=pl.col("id") % 3)
    assert compute_pairwise_scores(find_labels(table), table[ENTITY])[2] >= 0.98


@pytest.mark.parametrize("row_count", [5, 40, 600])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "generate", [generate_contacts, generate_businesses, generate_sparse_contacts]
)
def test_table_without_duplicates_has_no_matches(generate, seed, row_count):
    table = generate(row_count, duplicate_fraction=0, seed=seed)
    assert find_labels(table).to_list() == list(range(row_count))


@pytest.mark.parametrize("row_count", [3, 12, 500])
def test_serial_numbers_are_not_typos(row_count):
    index = pl.int_range(row_count)
    table = pl.select(
        name=pl.format("Customer {}", index),
        email=pl.format("user{}@example.com", index),
        phone=index + 5_550_000,
        is_active=index % 2 == 0,
    )
    assert find_labels(table).to_list() == list(range(row_count))


def test_members_of_a_household_stay_distinct():
    people = generate_contacts(900, duplicate_fraction=0, null_fraction=0)
    households = people.select("last_name", "street", "city", "postcode")[[*range(300)] * 3]
    table = households.hstack(people.select("first_name", "birth_date", "phone"))
    assert find_labels(table).n_unique() >= 895
