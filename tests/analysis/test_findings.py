import re

import numpy as np
import polars as pl
import pytest

import fastprep as fp

rng = np.random.default_rng(0)
NORMAL_VALUES = rng.normal(120, 20, 300).round(1).tolist()
COUNTS = rng.poisson(3, 300).tolist()
TOWNS = ["Ely", "Rye", "New Hall"] * 40


def get_findings(values, kind=None, **options):
    table = pl.DataFrame({"row": range(len(values)), "x": pl.Series(values, strict=False)})
    column_findings = [
        finding for finding in fp.profile(table, **options).findings if "x" in finding.columns
    ]
    return [finding for finding in column_findings if kind in (None, finding.kind)]


def apply_fix(values, finding):
    table = pl.DataFrame({"x": pl.Series(values, strict=False)})
    return fp.Recipe(finding.step).clean(table).data["x"].to_list()


@pytest.mark.parametrize(
    ("valid_values", "sentinel"),
    [
        (NORMAL_VALUES, -99),
        (NORMAL_VALUES, -200),
        (NORMAL_VALUES, 999),
        (NORMAL_VALUES, 0),
        (NORMAL_VALUES, -9999),
        (COUNTS, -1),
        (COUNTS, 99),
    ],
)
def test_numeric_sentinel_is_detected(valid_values, sentinel):
    values = [*valid_values, *[sentinel] * 5]
    [finding] = get_findings(values, "marker")
    assert finding.judgement
    assert apply_fix(values, finding) == [*valid_values, *[None] * 5]


def test_multiple_and_interior_sentinels_are_detected():
    def get_sentinels(values):
        return [finding.step.values[0] for finding in get_findings(values, "marker")]

    assert get_sentinels([*COUNTS, 998, 998, 999, -99, -999]) == [-999, -99, 998, 999]
    assert get_sentinels([*rng.integers(0, 5000, 500), *[999] * 60]) == [999]


@pytest.mark.parametrize(
    "values",
    [
        NORMAL_VALUES,
        COUNTS,
        [-1, 0, 1] * 50,
        list(range(100)) * 2,
        list(range(-100, 100)) * 2,
        rng.normal(2, 1, 500).tolist(),
        [0] * 200 + NORMAL_VALUES[:20],
        TOWNS,
        ["NA", "ZA", "BW", "KE"] * 10,
        ["007", "012", "450"] * 10,
    ],
)
def test_valid_column_has_no_medium_or_high_finding(values):
    assert [finding for finding in get_findings(values) if finding.severity != "low"] == []


def test_single_negative_value_is_detected():
    [finding] = get_findings([*NORMAL_VALUES, -120.5], "negative")
    assert finding.examples == ("-120.5",)
    assert apply_fix([*NORMAL_VALUES, -120.5], finding) == [*NORMAL_VALUES, None]


def test_only_ambiguous_null_tokens_need_review():
    findings = get_findings([*TOWNS, "?", "?", "None"], "marker")
    assert [(finding.step.values, finding.judgement) for finding in findings] == [
        (("?",), False),
        (("None",), True),
    ]


def test_numbers_stored_as_text_are_detected():
    values = [*map(str, NORMAL_VALUES), "pending"]
    [finding] = get_findings(values, "text_as_number")
    assert (finding.severity, finding.examples, finding.judgement) == (
        "high",
        ("'pending'",),
        False,
    )
    assert apply_fix(values, finding) == [*NORMAL_VALUES, None]
    # A cast would lose the 12 of `12b`.
    assert get_findings([*map(str, NORMAL_VALUES), "12b"], "text_as_number")[0].judgement


def test_dates_stored_as_text_are_detected():
    values = [f"{day}/07/2031" for day in range(1, 29)]
    assert apply_fix(values, get_findings(values, "text_as_date")[0])[5].isoformat() == "2031-07-06"


def test_spelling_variants_and_expanded_codes_are_replaced():
    values = [*TOWNS, "ELY", " Rye", "new  hall"]
    assert apply_fix(values, *get_findings(values, "spelling")) == [
        *TOWNS,
        "Ely",
        "Rye",
        "New Hall",
    ]
    codes = ["K", "G", "P"] * 20
    [finding] = get_findings([*codes, "Kestrel", "Pine"], "code")
    assert finding.judgement
    assert apply_fix([*codes, "Kestrel", "Pine"], finding) == [*codes, "K", "P"]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([7] * 30, "constant"),
        ([None] * 20 + NORMAL_VALUES[:10], "mostly_missing"),
        ([f"c-{n}" for n in range(50)], "id"),
        (rng.choice(10**8, 200, replace=False).tolist(), "id"),
        ([*NORMAL_VALUES, np.inf], "infinite"),
        ([*NORMAL_VALUES, 700.5], "outliers"),
    ],
)
def test_column_has_only_the_expected_finding(values, kind):
    assert [finding.kind for finding in get_findings(values)] == [kind]


def test_minority_class_is_under_20_percent():
    assert get_findings(["ok"] * 81 + ["bad"] * 19, "minority", target="x")[0].examples == ("bad",)
    assert not get_findings(["ok"] * 80 + ["bad"] * 20, "minority", target="x")
    assert not get_findings(list("abcdefgh") * 10, "minority", target="x")


def test_shared_sentinel_does_not_count_as_correlation():
    sentinels = [-200] * 30
    table = pl.DataFrame(
        {
            "a": NORMAL_VALUES + sentinels,
            "b": NORMAL_VALUES[::-1] + sentinels,
            "c": [-2 * x for x in NORMAL_VALUES] + [None] * 30,
        }
    )
    [finding] = [finding for finding in fp.profile(table).findings if finding.kind == "correlated"]
    assert (finding.columns, "r = -1.00" in finding.text) == (("a", "c"), True)


@pytest.fixture
def raw_path(tmp_path):
    table = pl.DataFrame(
        {
            "customer": [f"C{n:03}" for n in range(300)],
            "town": [*TOWNS * 2, *["Ely"] * 57, "ELY", "?", None],
            "price": [*map(str, NORMAL_VALUES[:299]), "pending"],
            "kg": [*NORMAL_VALUES[:296][::-1], -99, -99, 9999, None],
            "twice": [2 * x for x in NORMAL_VALUES[:296][::-1]] + [None] * 4,
            "rooms": [*(n + 3 for n in COUNTS[:298]), -7, 412],
            "shop": ["one"] * 300,
            "note": [None] * 290 + ["late"] * 10,
            "sold": ["no"] * 280 + ["yes"] * 19 + [None],
        },
        strict=False,
    )
    pl.concat([table, table.head(3)]).write_csv(tmp_path / "raw.csv", separator="|")
    return tmp_path / "raw.csv"


def test_suggested_recipe_drops_only_duplicates(raw_path):
    suggested = fp.suggest(
        raw_path, raw_path.with_name("recipe.yaml"), target="sold", separator="|"
    )
    recipe = fp.Recipe.load(raw_path.with_name("recipe.yaml"))
    assert recipe == suggested
    assert (recipe.ids, recipe.read.separator) == (("customer",), "|")
    assert [step.key for step in recipe.steps] == [
        "dedupe",
        "mark_missing",
        "cast",
        "replace",
    ]
    cleaned = recipe.clean(raw_path).data
    assert cleaned.height == 300
    assert set(cleaned["town"]) == {"Ely", "Rye", "New Hall", None}
    assert (cleaned["price"].dtype, cleaned["price"].null_count()) == (pl.Float64, 1)
    assert cleaned["kg"].min() == -99
    assert "  # '?' in 1 cell of 'town' means missing.\n  - mark_missing:" in str(suggested)
    severities = [finding.severity for finding in suggested.profile.findings]
    assert severities == sorted(severities, key=["high", "medium", "low"].index)


def test_commented_steps_run_once_uncommented(raw_path):
    text = str(fp.suggest(raw_path, target="sold"))
    recipe = fp.Recipe.from_yaml(re.sub(r"(?m)^  # (- |  )", r"  \1", text))
    keys = {step.key for step in recipe.steps}
    assert keys >= {"rule", "drop_missing", "outliers", "drop", "resample"}
    cleaned = recipe.clean(raw_path).data
    assert cleaned.columns == ["customer", "town", "price", "kg", "rooms", "sold"]
    assert cleaned["kg"].min() > 0
    assert cleaned["sold"].value_counts()["count"].n_unique() == 1


def test_duplicates_are_kept_without_an_id_column():
    table = pl.DataFrame({"town": TOWNS, "wet": [True, False] * 60})
    suggested = fp.suggest(table)
    assert "  # - dedupe: {}" in str(suggested)
    assert fp.Recipe.from_yaml(str(suggested)).clean(table).data.equals(table)


@pytest.mark.parametrize("line_break", ["\n", "\r", "\x85", "\u2028"])
def test_line_break_in_a_column_name_stays_in_the_comment(line_break):
    name = f"x{line_break}  - drop_missing: {{}} #"
    table = pl.DataFrame({name: [1] * 5, f"y{name}z": [1.5, 2.5, 4, 8, None]}, strict=False)
    text = str(fp.suggest(table))
    assert "# - impute:" in text
    assert fp.Recipe.from_yaml(text).steps == ()


def test_only_an_unedited_suggestion_is_replaced(raw_path):
    path = raw_path.with_name("recipe.yaml")
    fp.suggest(raw_path, path)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    suggested = fp.suggest(raw_path, path, target="sold")
    assert fp.Recipe.load(path).target == "sold"
    for edited_content in (path.read_bytes() + b"  - shuffle\n", b"steps: [dedupe]", b"\xff"):
        path.write_bytes(edited_content)
        for write in (lambda: fp.suggest(raw_path, path), lambda: suggested.save(path)):
            with pytest.raises(fp.UsageError, match="Choose another output"):
                write()
        assert path.read_bytes() == edited_content


@pytest.mark.parametrize(
    ("values", "is_typical"),
    [
        ([*NORMAL_VALUES, *[None] * 60], True),
        ([*NORMAL_VALUES, *[None] * 150], False),
        ([*(10 ** (n / 40) for n in range(300)), None], False),
        ([*NORMAL_VALUES, *[-200] * 5], False),
        ([*TOWNS, None], False),
        ([*TOWNS, *["Ely"] * 100, "?"], True),
    ],
)
def test_imputation_is_commented_out_with_any_caveat(values, is_typical):
    suggested = fp.suggest(pl.DataFrame({"x": pl.Series(values, strict=False)}))
    assert "impute" not in [step.key for step in suggested.steps]
    assert "# - impute:" in str(suggested)
    [finding] = [finding for finding in suggested.findings if finding.kind == "missing"]
    assert finding.text.endswith("%)") == is_typical


def test_lookup_table_is_not_imputed():
    codes = {letter: [f"{letter}{n}" for n in range(30)] for letter in "ABCD"}
    assert fp.suggest(pl.DataFrame(codes | {"x": [2.5] * 29 + [None]})).steps == ()


def test_repeated_words_are_not_ids():
    towns = [f"{a}{b}ton" for a in "BCDFGHLM" for b in "aeiouy"]
    assert not get_findings([*towns, towns[3]], "id")


def test_null_token_removed_by_a_step_gets_no_notice(raw_path):
    def has_notice(*steps):
        return any("kept as text" in n for n in fp.Recipe(*steps).clean(raw_path).report.notices)

    assert has_notice()
    assert has_notice(fp.MarkMissing("shop", "?"))
    assert not has_notice(fp.MarkMissing(values="?"))
    assert not has_notice(fp.Replace("town", {"?": "Ely"}))
    assert "kept as text" not in str(fp.suggest(raw_path))
