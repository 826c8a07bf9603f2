"""Rows that are related, but are not duplicates, stay apart under default settings."""

import numpy as np
import polars as pl
import pytest

import fastprep as fp
from benchmarks.duplicate_datasets import ENTITY, compute_pairwise_scores, generate_contacts
from tests.linkage.test_accuracy import find_labels

PEOPLE = generate_contacts(400, duplicate_fraction=0, null_fraction=0).drop(ENTITY)


def generate_orders(row_count: int) -> pl.DataFrame:
    generator = np.random.default_rng(0)
    orders = PEOPLE[generator.integers(PEOPLE.height, size=row_count)].with_row_index("order")
    return orders.with_columns(
        day=pl.Series(generator.integers(19_000, 19_700, row_count)).cast(pl.Date),
        amount=generator.integers(100, 9000, row_count) / 100,
    )


def generate_products() -> pl.DataFrame:
    return PEOPLE.select(
        name=pl.concat_str("first_name", "last_name", pl.lit("Pale Ale"), separator=" "),
        brewery=pl.col("city"),
        strength=pl.int_range(pl.len()) % 37 / 4,
        ounces=12.0,
    )


@pytest.mark.parametrize("row_count", [100, 1500])
def test_orders_of_one_customer_stay_distinct(row_count):
    assert find_labels(generate_orders(row_count)).to_list() == list(range(row_count))


def test_duplicate_orders_are_found_among_related_orders():
    orders = generate_orders(600)
    copies = orders.head(20).with_columns(pl.col("order") + 600, pl.col("last_name") + "x")
    assert find_labels(pl.concat([orders, copies])).to_list() == [*range(600), *range(20)]


@pytest.mark.parametrize(
    "variant",
    [{"ounces": pl.lit(16.0)}, {"name": pl.col("name") + " (2010)"}],
    ids=["size", "vintage"],
)
def test_variants_of_one_product_stay_distinct(variant):
    products = generate_products()
    table = pl.concat([products, products.head(30).with_columns(**variant)])
    assert find_labels(table).n_unique() == table.height


def test_added_word_separates_products_that_have_vintages():
    products = generate_products()
    vintages = products.head(30).with_columns(pl.col("name") + " (2010)")
    flavors = products.tail(5).with_columns(pl.col("name") + " Raspberry")
    table = pl.concat([products, vintages, flavors])
    assert find_labels(table).n_unique() == table.height


def test_relatives_among_many_duplicates_stay_distinct():
    contacts = generate_contacts(2000, seed=3)
    households = contacts.drop_nulls().unique(ENTITY, keep="first", maintain_order=True).head(50)
    relatives = households.with_columns(
        pl.col(ENTITY) + 2000, *PEOPLE.head(50).select("first_name", "email", "birth_date")
    )
    table = pl.concat([contacts, relatives])
    precision, recall, _ = compute_pairwise_scores(find_labels(table), table[ENTITY])
    assert precision >= 0.98
    assert recall >= 0.98


def test_duplicates_with_a_new_key_and_a_new_phone_number_match():
    copies = PEOPLE.head(40).with_columns(pl.col("phone").str.reverse())
    table = pl.concat([PEOPLE, copies]).with_row_index("id")
    table = table.with_columns(code=pl.format("CUSTOMER-{}", pl.col("id") * 7919))
    assert find_labels(table).to_list() == [*range(400), *range(40)]


def test_notice_names_the_conflicting_columns_and_a_saved_fit_keeps_them(tmp_path):
    orders = generate_orders(300)
    result = fp.Recipe(fp.Dedupe(method="fuzzy", action="flag")).clean(orders)
    (notice,) = result.report.notices
    assert notice.code == "related_rows_kept"
    assert "'day', 'amount'" in notice
    result.fitted.save(tmp_path / "fitted.json")
    flagged = fp.Fitted.load(tmp_path / "fitted.json").transform(orders)
    assert not flagged["is_duplicate"].any()
