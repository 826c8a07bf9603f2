"""Tests `Repair` on tables whose correct values are known by construction."""

import random
import string

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.testing import StepContract, create_partitioned_budget

CITIES = (
    *("London", "Bristol", "Glasgow", "Cardiff", "Belfast", "Norwich"),
    *("Swansea", "Preston", "Dundee", "Exeter", "Oxford", "Lincoln"),
)


def build_addresses(group_size: int = 12) -> pl.DataFrame:
    indices = [index % len(CITIES) for index in range(group_size * len(CITIES))]
    return pl.DataFrame(
        {"zip": [1000 + index for index in indices], "city": [CITIES[index] for index in indices]}
    )


def replace_values(table: pl.DataFrame, name: str, values: dict[int, str | None]) -> pl.DataFrame:
    return table.with_columns(table[name].clone().scatter(list(values), list(values.values())))


def repair(table: pl.DataFrame, *columns: str, **options: object) -> pl.DataFrame:
    return fp.Recipe(fp.Repair(*columns, **options)).clean(table).data


def repeat_values(counts: dict[str, int]) -> pl.DataFrame:
    return pl.DataFrame({"value": [text for text, count in counts.items() for _ in range(count)]})


DIRTY = replace_values(build_addresses(), "city", {0: "Lndn", 1: None, 2: "Oxford", 3: "Cradiff"})


class TestRepair(StepContract):
    step = fp.Repair()
    data = DIRTY.with_columns(label=pl.col("zip") % 2)
    target = "label"


class TestRepairBy(StepContract):
    step = fp.Repair("city", by="zip")
    data = DIRTY


class TestRepairVocabulary(StepContract):
    step = fp.Repair("city", vocabulary=["Cardiff"], suffix="_repaired")
    data = DIRTY


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize("options", [{}, {"method": "dependency"}, {"by": "zip"}])
def test_dependency_repairs_typos_nulls_and_contradictions(dtype, options):
    actual = repair(DIRTY.cast({"city": dtype}), "city", **options)
    assert_frame_equal(actual, build_addresses().cast({"city": dtype}))


def test_spelling_method_leaves_contradictions():
    actual = repair(DIRTY, method="spelling")
    assert actual["city"].head(4).to_list() == ["Lndn", None, "Oxford", "Cardiff"]


def test_state_lists_the_repairs_and_applies_to_a_record():
    fitted = fp.Fitted.from_json(fp.Recipe(fp.Repair()).fit(DIRTY).to_json())
    assert '"Lndn"' in fitted.to_json()
    assert fitted.transform({"zip": 1000, "city": "Lndn"})["city"] == "London"
    assert fitted.transform({"zip": 9999, "city": "Cradiff"})["city"] == "Cardiff"
    assert fitted.transform({"zip": 9999, "city": "Oxford"})["city"] == "Oxford"


def test_by_repairs_unseen_values_but_not_ties_or_null_keys():
    table = pl.DataFrame(
        {"key": ["a", "a", "a", "b", "b", None, None, None], "code": [1, 1, 2, 3, 4, 5, 5, 6]}
    )
    result = fp.Recipe(fp.Repair("code", by="key")).clean(table)
    assert result.data["code"].to_list() == [1, 1, 1, 3, 4, 5, 5, 6]
    assert result.fitted.transform({"key": "a", "code": None})["code"] == 1


def test_vocabulary_needs_no_frequent_spelling():
    table = pl.DataFrame({"value": ["Cradiff", "CARDIFF", "Paris", "Irak"]})
    actual = repair(table, vocabulary=["Cardiff", "Iran", "Iraq"])
    assert actual["value"].to_list() == ["Cardiff", "Cardiff", "Paris", "Irak"]


@pytest.mark.parametrize("rare_count", [1, 3])
@pytest.mark.parametrize(
    ("frequent", "rare"),
    [
        ("Australia", "Austria"),
        ("Ireland", "Iceland"),
        ("Zambia", "Gambia"),
        ("Iran", "Iraq"),
        ("Nigeria", "Niger"),
        ("Female", "Male"),
        ("Vitamin A", "Vitamin D"),
        ("Henry VIII", "Henry VII"),
        ("Medical center north", "Medical center south"),
        ("Order 10012", "Order 10021"),
        ("2024-01-05", "2024-01-06"),
        ("125.50 EUR", "125.60 EUR"),
    ],
)
def test_close_real_values_are_unchanged(frequent, rare, rare_count):
    table = repeat_values({frequent: 300, rare: rare_count})
    assert_frame_equal(repair(table), table)


def test_repeated_real_value_survives_among_typos():
    typos = {"Irelnd": 1, "Irelamd": 1, "Ierland": 1, "Austrlia": 1}
    table = repeat_values({"Ireland": 300, "Australia": 300, "Iceland": 6, "Austria": 1} | typos)
    assert dict(repair(table)["value"].value_counts().rows()) == {
        "Ireland": 303,
        "Australia": 301,
        "Iceland": 6,
        "Austria": 1,
    }


def test_frequent_typo_is_not_taken_for_a_spelling():
    table = repeat_values({"Private": 900, "Privatte": 10, "Privaate": 10, "Privakte": 1})
    assert repair(table)["value"].unique().to_list() == ["Private"]


def test_dependency_leaves_codes_that_differ_by_a_digit():
    table = build_addresses().with_columns(pl.format("AB-{}", "zip").alias("zip"))
    dirty = replace_values(table, "zip", {0: "AB-1007", 1: "AB-1o01"})
    assert repair(dirty)["zip"].head(2).to_list() == ["AB-1007", "AB-1001"]


def test_disagreement_that_another_column_explains_is_unchanged():
    table = build_addresses(40).with_columns(branch=pl.int_range(pl.len()) // len(CITIES))
    table = table.with_columns(
        pl.when(branch=0).then(pl.col("city") + " North").otherwise("city").alias("city")
    )
    assert_frame_equal(repair(table), table)


def test_target_is_neither_read_nor_changed():
    result = fp.Recipe(fp.Repair(), target="zip").clean(DIRTY)
    assert result.data["city"].head(3).to_list() == ["Lndn", None, "Oxford"]
    assert_frame_equal(fp.Recipe(fp.Repair(), target="city").clean(DIRTY).data, DIRTY)
    for step, code in [
        (fp.Repair("city"), "target_not_repairable"),
        (fp.Repair("zip", by="city"), "target_leakage"),
    ]:
        with pytest.raises(fp.UsageError) as raised:
            fp.Recipe(step, target="city").clean(DIRTY)
        assert raised.value.code == code


def test_table_larger_than_the_sample_is_repaired_exactly_when_spilled():
    expected = build_addresses(5000)
    dirty = replace_values(expected, "city", {index * 997: f"Wrong{index}x" for index in range(60)})
    memory = create_partitioned_budget(dirty, 7, spill=True)
    assert_frame_equal(fp.Recipe(fp.Repair()).clean(dirty, memory=memory).data, expected)


@pytest.mark.parametrize("seed", range(20))
def test_clean_table_is_unchanged(seed):
    rng = random.Random(seed)
    row_count = rng.choice([30, 300, 3000])

    def generate_words(count: int) -> list[str]:
        lengths = rng.choices(range(2, 12), k=count)
        return ["".join(rng.choices(string.ascii_lowercase, k=length)) for length in lengths]

    def draw_skewed[Value](values: list[Value]) -> list[Value]:
        exponent = rng.choice([0, 1, 2, 4])
        weights = [rank**-exponent for rank in range(1, len(values) + 1)]
        return rng.choices(values, weights, k=row_count)

    keys, cities, regions = draw_skewed(list(range(60))), generate_words(20), generate_words(4)
    table = pl.DataFrame(
        {
            "postcode": [f"AB{key:03}" for key in keys],
            "city": [cities[key // 3] for key in keys],
            "region": [regions[key // 15] for key in keys],
            "name": draw_skewed(generate_words(200)),
            "status": draw_skewed([*generate_words(3), None]),
            "date": draw_skewed([f"2024-01-{day:02}" for day in range(1, 29)]),
            "amount": draw_skewed([f"{cents / 100:.2f} EUR" for cents in range(990, 1100)]),
        }
    )
    assert_frame_equal(repair(table), table)


@pytest.mark.parametrize("value", ["London Foods Export", "London", "London Steel"])
def test_value_with_another_whole_word_is_kept(value):
    table = build_addresses().with_columns(pl.col("city") + " Foods")
    dirty = replace_values(table, "city", {0: value, 1: "Bristol Fxxds"})
    assert_frame_equal(repair(dirty, "city"), replace_values(table, "city", {0: value}))
