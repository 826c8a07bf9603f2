"""Seeded tables with known duplicates, for tests and benchmarks of fuzzy deduplication."""

import numpy as np
import polars as pl

ENTITY = "entity"
"""The column that is equal in rows that are duplicates."""
_ONSETS = [*"bcdfghjklmnprstvwz", "br", "ch", "gr", "sh", "st"]
_ENDINGS = ["a", "e", "i", "o", "u", "an", "el", "er", "in", "on", "ar", "ey", "is", "ul"]
_TRADES = ["Bakery", "Motors", "Consulting", "Holdings", "Dental Care", "Plumbing", "Foods"]
_LEGAL_FORMS = {"Limited": "Ltd", "Incorporated": "Inc.", "Company": "Co", "Group": "Grp"}
_STREET_TYPES = {"Street": "St", "Road": "Rd.", "Avenue": "Ave", "Lane": "Ln"}


def generate_contacts(
    row_count: int, duplicate_fraction: float = 0.2, null_fraction: float = 0.05, seed: int = 0
) -> pl.DataFrame:
    """Return people with skewed names, an email made of the name, and a city of the postcode."""
    generator = np.random.default_rng(seed)
    count = row_count - int(row_count * duplicate_fraction)
    first_names = _draw_words(generator, 2000, count)
    last_names = _draw_words(generator, 50_000, count)
    domains = _draw_words(generator, 20, count)
    email_numbers = _draw_numbers(generator, 1, 999, count)
    entities = pl.DataFrame(
        {
            "first_name": first_names,
            "last_name": last_names,
            "email": first_names + "." + last_names + email_numbers + "@" + domains + ".example",
            "phone": _draw_numbers(generator, 2 * 10**9, 10**10, count),
            "birth_date": pl.Series(generator.integers(-9000, 12_000, count)).cast(pl.Date),
            **_draw_addresses(generator, count),
        }
    ).cast(pl.String)
    return _add_duplicates(generator, entities, row_count, null_fraction, {})


def generate_sparse_contacts(
    row_count: int, duplicate_fraction: float = 0.2, seed: int = 0
) -> pl.DataFrame:
    """Return five columns of contacts, in which 30% of the values are null."""
    contacts = generate_contacts(row_count, duplicate_fraction, null_fraction=0.3, seed=seed)
    return contacts.select(ENTITY, "first_name", "last_name", "email", "birth_date", "city")


def generate_businesses(
    row_count: int, duplicate_fraction: float = 0.2, seed: int = 0
) -> pl.DataFrame:
    """Return names and addresses whose duplicates abbreviate or omit words."""
    generator = np.random.default_rng(seed)
    count = row_count - int(row_count * duplicate_fraction)
    trades = pl.Series(generator.choice(_TRADES, count))
    legal_forms = pl.Series(generator.choice(list(_LEGAL_FORMS), count))
    address = _draw_addresses(generator, count)
    entities = pl.DataFrame(
        {
            "name": _draw_words(generator, 50_000, count) + " " + trades + " " + legal_forms,
            "address": address["street"] + ", " + address["city"],
        }
    )
    variants = {
        "name": pl.col("name").str.replace_many(_LEGAL_FORMS | {" Limited": "", " Group": ""}),
        "address": pl.col("address").str.replace_many(_STREET_TYPES).str.to_uppercase(),
    }
    return _add_duplicates(generator, entities, row_count, 0, variants)


def compute_pairwise_scores(actual: pl.Series, expected: pl.Series) -> tuple[float, float, float]:
    """Return the precision, recall and F1 of the pairs of rows that share a label."""
    labels = pl.DataFrame({"actual": actual, "expected": expected})

    def count_pairs(*names: str) -> int:
        sizes = labels.group_by(names).len()["len"].cast(pl.Int64)
        return int((sizes * (sizes - 1) // 2).sum())

    correct_count = count_pairs("actual", "expected")
    actual_count, expected_count = count_pairs("actual"), count_pairs("expected")
    return (
        correct_count / max(actual_count, 1),
        correct_count / max(expected_count, 1),
        2 * correct_count / max(actual_count + expected_count, 1),
    )


def _generate_words(generator: np.random.Generator, count: int) -> pl.Series:
    syllables = pl.Series([onset + ending for onset in _ONSETS for ending in _ENDINGS])
    first, second, third = (
        syllables.gather(generator.integers(len(syllables), size=count)) for _ in range(3)
    )
    third = third.scatter(np.flatnonzero(generator.random(count) < 0.5), "")
    return (first + second + third).str.to_titlecase()


def _draw_words(generator: np.random.Generator, word_count: int, count: int) -> pl.Series:
    """Draw from `word_count` words with Zipf-like frequencies."""
    frequencies = 1 / (np.arange(word_count) + 10)
    indices = generator.choice(word_count, count, p=frequencies / frequencies.sum())
    return _generate_words(generator, word_count).gather(indices)


def _draw_numbers(generator: np.random.Generator, low: int, high: int, count: int) -> pl.Series:
    return pl.Series(generator.integers(low, high, count)).cast(pl.String)


def _draw_addresses(generator: np.random.Generator, count: int) -> dict[str, pl.Series]:
    postcode_count = count // 20 + 10
    postcodes = generator.integers(postcode_count, size=count)
    names = _draw_words(generator, 5000, count)
    street_types = pl.Series(generator.choice(list(_STREET_TYPES), count))
    return {
        "street": _draw_numbers(generator, 1, 300, count) + " " + names + " " + street_types,
        "city": _generate_words(generator, postcode_count).gather(postcodes // 5),
        "postcode": _draw_numbers(generator, 10_000, 100_000, postcode_count).gather(postcodes),
    }


def _add_duplicates(
    generator: np.random.Generator,
    entities: pl.DataFrame,
    row_count: int,
    null_fraction: float,
    variants: dict[str, pl.Expr],
) -> pl.DataFrame:
    """Append corrupted copies up to `row_count` rows, set values to null, and shuffle."""
    names = entities.columns
    entities = entities.with_row_index(ENTITY)
    copies = entities[generator.integers(entities.height, size=row_count - entities.height)]

    def choose_rows(fraction: float, count: int = copies.height) -> pl.Series:
        return pl.Series(generator.random(count) < fraction)

    for name in names:
        value = pl.col(name)
        variant = pl.when(choose_rows(0.5)).then(variants.get(name, value)).otherwise(value)
        unrelated = entities[name].gather(generator.integers(entities.height, size=copies.height))
        copies = copies.with_columns(variant).with_columns(
            pl.when(choose_rows(0.2))
            .then(_add_typo(generator, value, copies.height))
            .when(choose_rows(0 if variants else 0.04))
            .then(unrelated)
            .otherwise(value)
            .alias(name)
        )
    rows = pl.concat([entities, copies]).with_columns(
        pl.when(~choose_rows(null_fraction, row_count)).then(pl.col(name)) for name in names
    )
    return rows[generator.permutation(row_count)]


def _add_typo(generator: np.random.Generator, value: pl.Expr, count: int) -> pl.Expr:
    """Delete, double or transpose a character at a random index."""
    index = ((value.str.len_chars() - 1) * pl.Series(generator.random(count))).cast(pl.Int64)
    first, second = value.str.slice(index, 1), value.str.slice(index + 1, 1)
    kinds = pl.Series(generator.integers(3, size=count))
    edited = pl.when(kinds == 0).then(second).when(kinds == 1).then(second + first)
    edited = edited.otherwise(first + first + second)
    return value.str.slice(0, index) + edited + value.str.slice(index + 2)
