import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import StepContract, assert_frames_close


def apply_step(step, series, dtype=None):
    return fp.Recipe(step).clean(pl.Series("x", series, dtype).to_frame()).data["x"]


def repeat_values(series, rows=6000):
    """Enough rows for the work to be done once for each distinct value."""
    return pl.Series("x", series).gather(np.random.default_rng(0).integers(0, len(series), rows))


class TestReplace(StepContract):
    step = fp.Replace(values={1: 2, 2: 1, "?": None}, synonyms={"UK": ["GB", "U.K."]})
    data = pl.DataFrame({"n": [1, 2, 3, None], "land": ["GB", "?", "Peru", None]})

    def test_replaces_all_at_once(self):
        rows = self.recipe.clean(self.data).data.rows()
        assert rows == [(2, "UK"), (1, None), (3, "Peru"), (None, None)]

    @pytest.mark.parametrize(
        ("series", "options", "values"),
        [
            (pl.Series([1, 2], dtype=pl.Int8), {"values": {1: 300}}, [300, 2]),
            ([1, 2], {"values": {1: 0.5}}, [0.5, 2.0]),
            ([1, 2], {"values": {1: "one"}}, ["one", "2"]),
            ([2**53, 2**53 + 1], {"values": {2**53: 0}}, [0, 2**53 + 1]),
            ([dt.date(1900, 1, 1), None], {"values": {"1900-01-01": None}}, [None, None]),
            (["m", "f", "2", None], {"values": {"m": 0, "f": 1}}, [0, 1, 2, None]),
            (["lo", "hi"], {"values": {"lo": 0.5, "hi": 1}}, [0.5, 1.0]),
            (["Y", "False"], {"synonyms": {True: "y"}, "match": "loose"}, [True, False]),
            (["m", "x"], {"values": {"m": "0"}}, ["0", "x"]),
            (["y", "n", "?"], {"values": {"y": 1, "n": 0}, "others": "null"}, [1, 0, None]),
            (["y", None], {"values": {"y": True}, "others": "fail"}, [True, None]),
            (pl.Series(["a", "b"], dtype=pl.Enum(["a", "b"])), {"values": {"a": "z"}}, ["z", "b"]),
            ([" PERÚ", "Chad "], {"synonyms": {"Peru": "PE"}, "match": "loose"}, ["Peru", "Chad "]),
        ],
    )
    def test_types_fit_the_new_values(self, series, options, values):
        actual = apply_step(fp.Replace("x", **options), series).to_list()
        assert list(map(repr, actual)) == list(map(repr, values))

    def test_unlisted_value_can_fail(self):
        with pytest.raises(fp.DataError, match="x = b is not listed"):
            apply_step(fp.Replace("x", {"a": "c"}, others="raise"), ["a", "b"])

    def test_unlisted_value_must_fit_the_new_type(self):
        with pytest.raises(fp.DataError, match=r"x = other is not listed.*Int64"):
            apply_step(fp.Replace("x", {"m": 0}), ["m", "other"])
        assert apply_step(fp.Replace(values={-99: 0}), ["Ann"]).to_list() == ["Ann"]

    def test_conflicting_replacements_are_refused(self):
        with pytest.raises(fp.UsageError, match="both"):
            apply_step(fp.Replace(synonyms={"Austria": "AU", "Australia": "AU"}), ["AU"])


class TestCleanText(StepContract):
    step = fp.CleanText(case="lower", accents="strip")
    data = pl.DataFrame({"x": [" Łódź\xa0 Süd\u200b", "  ", None, "йод が"], "n": [1, 2, 3, 4]})

    @pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
    def test_normalizes_text(self, dtype):
        actual = apply_step(self.step, self.data["x"].cast(dtype))
        assert (actual.to_list(), actual.dtype) == (["lodz sud", None, None, "йод が"], dtype)

    def test_agrees_with_pandas(self):
        series = repeat_values(["  a  b", "C\td ", None, "o'neil-x 12"])
        expected = series.to_pandas().str.replace(r"\d", "", regex=True).str.title()
        expected = expected.str.split().str.join(" ").astype("str")
        assert apply_step(fp.CleanText(case="title", remove=r"\d"), series).equals(
            pl.Series(expected)
        )

    @pytest.mark.parametrize(
        ("options", "text"),
        [
            ({"extract": r"\d+"}, "12"),
            ({"extract": r"\d+ (\w+)"}, "usd"),
            ({"extract": "z"}, None),
            ({"replace": {"usd": "$1"}}, "a 12 $1"),
            ({"replace": {r"(\d+) usd": r"$\1x"}}, "a $12x"),
            ({"spaces": "remove"}, "a12usd"),
        ],
    )
    def test_patterns(self, options, text):
        assert apply_step(fp.CleanText(**options), ["a 12 usd"]).item() == text


class TestMath(StepContract):
    step = fp.Math(method="log", base=2, errors="null")
    data = pl.DataFrame({"a": [8, 0, None, 3], "b": [0.5, float("nan"), -1.0, 2.0]})

    @pytest.mark.parametrize(
        ("options", "reference"),
        [
            ({"method": "abs"}, np.abs),
            ({"method": "clip", "min": 20.5, "max": 400}, lambda x: x.clip(20.5, 400)),
            ({"method": "round", "decimals": 1}, lambda x: x.round(1)),
            ({"method": "round", "decimals": -1}, lambda x: x.round(-1)),
            ({"method": "log", "offset": 1}, np.log1p),
            ({"method": "log", "base": 10}, np.log10),
            ({"method": "log", "base": 3}, lambda x: np.log(x) / np.log(3)),
            ({"method": "sqrt"}, np.sqrt),
        ],
    )
    def test_agrees_with_numpy(self, options, reference):
        low = 1 if options["method"] in ("log", "sqrt") else -999
        whole = np.random.default_rng(0).integers(low, 999, 500)
        for series in (whole, whole / 4):
            np.testing.assert_allclose(apply_step(fp.Math(**options), series), reference(series))

    @pytest.mark.parametrize(
        ("series", "dtype", "options", "values"),
        [
            ([-128], pl.Int8, {"method": "abs"}, [128]),
            ([127], pl.Int8, {"method": "round", "decimals": -1}, [130]),
            ([25, -25], None, {"method": "round", "decimals": -1, "ties": "away"}, [30, -30]),
            ([2**53 + 9], None, {"method": "round", "decimals": -1}, [9007199254741000]),
            ([2.5, -0.5], None, {"method": "round", "ties": "away"}, [3.0, -1.0]),
            ([1.005, 1e20], None, {"method": "round", "decimals": 2, "ties": "away"}, [1.01, 1e20]),
            ([Decimal("1.25")], None, {"method": "round", "decimals": 1}, [Decimal("1.2")]),
            ([5, 200], pl.UInt8, {"method": "clip", "min": -1, "max": 100}, [5, 100]),
            ([5], pl.UInt8, {"method": "clip", "min": 300}, [300]),
        ],
    )
    def test_integers_stay_exact(self, series, dtype, options, values):
        assert apply_step(fp.Math(**options), series, dtype).to_list() == values

    @pytest.mark.parametrize(
        ("method", "series"), [("log", [1, 0]), ("sqrt", [np.nan, -1.0]), ("abs", [1, -(2**63)])]
    )
    def test_value_outside_the_domain_is_an_error(self, method, series):
        with pytest.raises(fp.DataError, match=r"[Rr]ow 2"):
            apply_step(fp.Math(method=method), series)

    @pytest.mark.parametrize("options", [{"method": "log", "offset": 1}, {"method": "sqrt"}])
    def test_inverse_transform_restores_values(self, options):
        data = pl.DataFrame({"x": [0.0, 2.5, None]})
        result = fp.Recipe(fp.Math(**options)).clean(data)
        assert_frames_close(result.fitted.inverse_transform(result.data), data)

    def test_refuses_an_option_of_another_method(self):
        with pytest.raises(fp.UsageError, match="`decimals` goes with"):
            fp.Math(method="log", decimals=2)


class TestGroupRare(StepContract):
    step = fp.GroupRare(threshold=0.2)
    data = pl.DataFrame({"x": [*"aaaaabbccd", None]})

    @pytest.mark.parametrize(
        ("options", "categories"),
        [({"threshold": 0.2}, "abc"), ({"threshold": 3}, "a"), ({"top": 2}, "ab")],
    )
    def test_keeps_frequent_categories(self, options, categories):
        actual = apply_step(fp.GroupRare(**options), self.data["x"]).to_list()
        assert actual == [x if x is None or x in categories else "other" for x in self.data["x"]]

    def test_unseen_category_is_rare(self):
        assert self.recipe.fit(self.data).transform({"x": "z"}) == {"x": "other"}

    def test_column_of_only_rare_values_is_unchanged(self):
        assert apply_step(self.step, list("abcdefg")).to_list() == list("abcdefg")

    def test_codes_become_text(self):
        assert apply_step(fp.GroupRare("x", threshold=2), [7, 7, 8]).to_list() == [
            "7",
            "7",
            "other",
        ]


TAGS = pl.DataFrame({"x": ["a, b", "b,,c,b", None, "c"], "n": [1, 2, 3, 4]})


class TestSplitIntoColumns(StepContract):
    step, data = fp.SplitCells("x"), TAGS

    def test_last_column_takes_the_rest(self):
        result = self.recipe.clean(TAGS.head(1))
        assert result.data.to_dicts() == [{"x_1": "a", "x_2": "b", "n": 1}]
        assert result.fitted.transform({"x": " ,b,c", "n": 1}) == {
            "x_1": None,
            "x_2": "b,c",
            "n": 1,
        }

    def test_names_option_sets_column_names(self):
        step = fp.SplitCells("x", separator=" ", names=["x", "last"])
        actual = fp.Recipe(step).clean(pl.DataFrame({"x": [" Ada  van Dam"]})).data
        assert actual.to_dicts() == [{"x": "Ada", "last": "van Dam"}]

    def test_file_is_not_read_as_numbers(self, tmp_path):
        (tmp_path / "in.csv").write_text('x,n\n"1,234",1\n"5,678",2\n')
        assert self.recipe.clean(tmp_path / "in.csv").data.row(0) == ("1", "234", 1)


class TestSplitIntoIndicators(StepContract):
    step, data = fp.SplitCells("x", method="indicators"), TAGS

    def test_agrees_with_pandas(self):
        series = repeat_values(["a,b", "b,c,b", None, "c"])
        expected = series.to_pandas().str.get_dummies(",").add_prefix("x_")
        actual = self.recipe.clean(series.to_frame()).data
        assert actual.cast(pl.Int64).equals(pl.from_pandas(expected))

    def test_unseen_value_gives_a_notice(self):
        with pytest.warns(fp.FastprepNotice, match="not seen"):
            record = self.recipe.fit(TAGS).transform({"x": "z, a", "n": 1})
        assert record == {"x_a": 1, "x_b": 0, "x_c": 0, "n": 1}

    def test_refuses_too_many_columns(self):
        with pytest.raises(fp.UsageError, match="max_levels"):
            apply_step(self.step, list(map(str, range(1001))))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_large_column_is_replaced_like_a_small_one(dtype):
    short = pl.DataFrame({"^x$": pl.Series(["a", None, "b", "a long way round"], dtype=dtype)})
    recipe = fp.Recipe(fp.Replace("^x$", {"a": "b", "b": None}))
    replaced = recipe.clean(pl.concat([short] * 3000)).data.to_series()
    assert replaced.dtype == dtype
    assert replaced.to_list() == ["b", None, None, "a long way round"] * 3000
