"""Tests the findings about typos, quantities, sentinels, personal data and near-duplicates."""

import random
import string

import polars as pl
import pytest

import fastprep as fp

CITIES = ("London", "Bristol", "Glasgow", "Cardiff")
CLEAN = pl.DataFrame(
    {
        "branch": [index % 4 for index in range(80)],
        "city": [CITIES[index % 4] for index in range(80)],
        "volume": [12.0, 16.0] * 40,
        "rate": [0.05, 0.06] * 40,
    }
)
DIRTY = CLEAN.with_columns(
    CLEAN["city"].clone().scatter([0, 1], ["Lodnon", "Bristol UK"]),
    volume=pl.Series(["12 oz", "16 OZ. can"] * 40),
    rate=pl.Series(["0.05%", "0.06"] * 40),
)


def get_findings(table: pl.DataFrame, kind: str) -> list:
    return [finding for finding in fp.profile(table).findings if finding.kind == kind]


def generate_people(row_count: int) -> pl.DataFrame:
    rng = random.Random(0)
    return pl.DataFrame(
        {
            name: [
                "".join(rng.choices(string.ascii_lowercase, k=9)) + " x" for _ in range(row_count)
            ]
            for name in ("surname", "street", "employer")
        }
    )


def test_repairs_are_enabled_only_on_request(tmp_path):
    assert fp.suggest(DIRTY).clean(DIRTY).data.equals(DIRTY)
    path = tmp_path / "recipe.yaml"
    fp.suggest(DIRTY, path, repair=True)
    assert fp.Recipe.load(path).clean(DIRTY).data.equals(CLEAN)
    assert "'Lodnon' for 'London'" in path.read_text()


def test_examples_show_the_difference_between_long_values():
    address = "Room 6, Songshan Lake Technology Park, Dongguan CN"
    table = pl.DataFrame({"address": [address] * 30 + [address.replace(" CN", "\xa0CN")]})
    [finding] = get_findings(table, "spelling")
    assert finding.examples == ("'…logy Park, Dongguan\\xa0CN' for '…logy Park, Dongguan CN'",)


def test_summary_lists_the_disabled_steps():
    suggestion = fp.suggest(DIRTY)
    assert suggestion.has_disabled_repairs
    assert "parse_units: 'rate'" in suggestion.summarize()


def test_profile_without_samples_hides_the_examples():
    assert "Lodnon" not in fp.profile(DIRTY, samples=False).to_json()


def test_target_is_not_repaired():
    result = fp.suggest(DIRTY, target="city", repair=True).clean(DIRTY)
    assert result.data["city"].equals(DIRTY["city"])


@pytest.mark.parametrize("suffix", [" kg", " patients", ""])
def test_word_sentinel_among_quantities_becomes_null(suffix):
    table = pl.DataFrame({"value": [f"{index}{suffix}" for index in range(20)] + ["empty"] * 20})
    assert fp.suggest(table).clean(table).data["value"].to_list() == [*range(20), *[None] * 20]


def test_word_sentinel_among_words_needs_review():
    (finding,) = get_findings(pl.DataFrame({"tank": ["full", "empty"] * 10}), "marker")
    assert finding.judgement


@pytest.mark.parametrize("template", ["{}A", "{} Mill Road", "{}th", "{} pm", "{} kg or more"])
def test_codes_and_addresses_are_unchanged(template):
    table = pl.DataFrame({"value": [template.format(index) for index in range(4, 20)] * 3})
    assert fp.suggest(table).clean(table).data.equals(table)


@pytest.mark.parametrize(("name", "start"), [("zip", 35000), ("phone", 2053258100)])
def test_codes_are_not_cast_to_integers(name, start):
    table = pl.DataFrame({name: [str(start + index % 9) for index in range(90)] + ["35x01"]})
    assert get_findings(table, "text_as_number") == []


@pytest.mark.parametrize(("column_count", "needs_review"), [(1, True), (3, False)])
def test_sentinel_shared_by_columns_is_enabled(column_count, needs_review):
    values = [20 + index % 50 for index in range(90)] + [-200] * 10
    table = pl.DataFrame({f"sensor_{letter}": values for letter in "abc"[:column_count]})
    assert [finding.judgement for finding in get_findings(table, "marker")] == [needs_review]


def test_near_duplicates_point_to_fuzzy_dedupe():
    people = generate_people(100)
    assert get_findings(people, "near_duplicates") == []
    copies = people.head(5).with_columns(pl.col("street").str.slice(1))
    (finding,) = get_findings(pl.concat([people, copies]), "near_duplicates")
    assert finding.step == fp.Dedupe(people.columns, method="fuzzy")
    assert finding.judgement


def test_personal_data_points_to_mask():
    table = DIRTY.with_columns(
        contact=pl.format("user{}@example.com", pl.int_range(pl.len())),
        last_name=generate_people(DIRTY.height)["surname"],
        has_email=pl.col("branch") > 1,
    )
    (finding,) = get_findings(table, "personal_data")
    assert finding.step == fp.Mask(["contact", "last_name"])
    assert finding.judgement


def test_wrapped_lines_have_no_trailing_spaces():
    table = pl.DataFrame({f"a_long_column_name_{index}": ["?", "word"] * 5 for index in range(20)})
    assert " \n" not in fp.suggest(table).to_yaml()
