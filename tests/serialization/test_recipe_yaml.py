"""Recipe files follow the YAML 1.2 core schema, and alias expansion is limited."""

import datetime as dt

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import fastprep as fp
from fastprep.serialization.recipe_file import parse_yaml
from tests.capped import run_command

TEXT_SCALARS = ["2024_01", "0b11", "1_000.5", "-0x1F", "0x_1", "1:30", "no", "=", "_", "._"]


def build_nested_aliases(level_count, template="[{}]"):
    lines = ["a0: &a0 {x: 1}"]
    for level in range(1, level_count + 1):
        aliases = ", ".join([f"*a{level - 1}"] * 9)
        lines.append(f"a{level}: &a{level} {template.format(aliases)}")
    return "\n".join(lines)


@pytest.mark.parametrize("scalar", TEXT_SCALARS)
def test_yaml_1_1_scalar_is_text_on_load_and_save(scalar):
    recipe = fp.Recipe.from_yaml(f"steps:\n  - rename:\n      {scalar}: {scalar}x\n")
    assert recipe.clean(pl.DataFrame({scalar: [1]})).data.columns == [f"{scalar}x"]
    assert fp.Recipe.from_yaml(recipe.to_yaml()) == recipe
    assert parse_yaml(f"- {scalar}", "recipe") == [scalar]


PHRASES = st.lists(
    st.sampled_from(["Acme Ltd", " ", "  ", ": ", "#", "\n", "'", "\x85"]), max_size=40
)
TEXTS = PHRASES.map("".join) | st.text()


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(TEXTS, TEXTS, min_size=1))
@example({f"Company number {index} Ltd": "two  spaces  " * 12 + "x" for index in range(8)})
def test_long_mapping_survives_save_and_load(values):
    recipe = fp.Recipe(fp.Replace("name", values))
    assert fp.Recipe.from_yaml(recipe.to_yaml()) == recipe


def test_core_schema_numbers_and_dates_are_typed():
    actual = parse_yaml("[12, -3, 017, 0o17, 0x1F, 1e3, .5, -.inf, 2031-07-01]", "recipe")
    assert actual == [12, -3, 17, 15, 31, 1000.0, 0.5, float("-inf"), dt.date(2031, 7, 1)]


@pytest.mark.parametrize("template", ["[{}]", "{{<<: [{}]}}"])
def test_nested_aliases_exceed_the_limit(template):
    with pytest.raises(fp.UsageError) as caught:
        fp.Recipe.from_yaml(build_nested_aliases(9, template))
    assert caught.value.code == "alias_expansion_limit"
    assert caught.value.fields["max_alias_expansion"] == 1_000_000


def test_recursive_alias_is_invalid():
    with pytest.raises(fp.UsageError) as caught:
        fp.Recipe.from_yaml("steps: &a [*a]")
    assert caught.value.code == "invalid_yaml"


def test_aliases_and_merge_keys_within_the_limit_load():
    text = "steps:\n  - impute: &options {columns: [a, b]}\n  - scale: {<<: *options}\n"
    assert fp.Recipe.from_yaml(text) == fp.Recipe(fp.Impute(["a", "b"]), fp.Scale(["a", "b"]))


def test_command_refuses_nested_aliases_under_a_cap(tmp_path):
    (tmp_path / "recipe.yaml").write_text(build_nested_aliases(9))
    (tmp_path / "input.csv").write_text("kg\n1\n")
    arguments = ["clean", "input.csv", "-o", "output.csv", "--recipe", "recipe.yaml"]
    result = run_command(*arguments, memory_mb=300, cpu_seconds=10, cwd=tmp_path)
    assert (result.status, "1,000,000" in result.stderr) == (2, True)
