"""Tests of the steps that select, drop, rename and prune columns."""

import numpy as np
import polars as pl
import pytest

import fastprep as fp
from fastprep.names import col
from fastprep.stats.covariance import Covariance
from fastprep.testing import StepContract, create_partitioned_budget

PEOPLE = pl.DataFrame(
    {"Full Name": ["a", "b", "c"], "kg": [1.5, None, 3.0], "key": [7, 8, 9], "y": ["n", "y", "n"]}
)


def get_output_columns(step, data=PEOPLE, memory=None, **roles):
    return fp.Recipe(step, **roles).clean(data, memory=memory).data.columns


class TestSelect(StepContract):
    step, data, target, ids = fp.Select("kg"), PEOPLE, "y", ("key",)

    def test_keeps_the_target_and_ids(self):
        assert get_output_columns(fp.Select(["KG", "Full Name"]), target="y", ids="key") == [
            "key", "kg", "Full Name", "y",
        ]  # fmt: skip
        assert get_output_columns(fp.Select(fp.floating()), target="y", ids="key") == [
            "kg",
            "key",
            "y",
        ]

    def test_drops_extra_column_of_new_data(self):
        fitted = fp.Recipe(fp.Select(fp.numeric())).fit(PEOPLE)
        assert fitted.transform(PEOPLE.with_columns(new=1)).columns == ["kg", "key"]

    def test_numeric_column_with_one_invalid_value_raises(self):
        data = pl.DataFrame({"n": [*map(str, range(99)), "12b"], "m": 1})
        with pytest.raises(fp.DataError, match="12b"):
            get_output_columns(fp.Select(fp.numeric()), data)


class TestDrop(StepContract):
    step, data, target = fp.Drop(fp.text()), PEOPLE, "y"

    def test_drops_target_only_if_named(self):
        assert get_output_columns(self.step, target="y") == ["kg", "key", "y"]
        assert get_output_columns(fp.Drop("y"), target="y") == ["Full Name", "kg", "key"]

    def test_dropping_all_columns_raises(self):
        with pytest.raises(fp.UsageError, check=lambda error: error.code == "no_columns_left"):
            get_output_columns(fp.Drop(fp.everything()))


class TestRename(StepContract):
    step, data = fp.Rename({"kg": "key", "key": "kg"}), PEOPLE

    def test_swaps_names_and_inverts(self):
        result = self.recipe.clean(PEOPLE)
        assert result.data["kg"].to_list() == [7, 8, 9]
        assert result.fitted.inverse_transform(result.data).equals(PEOPLE)

    def test_the_target_keeps_its_role(self):
        fitted = fp.Recipe(fp.Rename({"y": "sold"}), fp.Drop(fp.text()), target="y").fit(PEOPLE)
        assert fitted.transform(PEOPLE).columns == ["kg", "key", "sold"]
        assert fitted.transform(PEOPLE.drop("y")).columns == ["kg", "key"]

    def test_rename_to_existing_column_raises(self):
        with pytest.raises(fp.UsageError, match="two columns named 'key'"):
            get_output_columns(fp.Rename({"kg": "key"}))


class TestTidyNames(StepContract):
    step, data = fp.TidyNames(), PEOPLE

    @pytest.mark.parametrize(
        ("method", "expected"),
        [
            ("snake", ["http_server_id", "q1_sales", "ville_elue", "цена_й"]),
            ("upper", ["HTTP_SERVER_ID", "Q1_SALES", "VILLE_ELUE", "ЦЕНА_Й"]),
            ("camel", ["httpServerId", "q1Sales", "villeElue", "ценаЙ"]),
            ("pascal", ["HttpServerId", "Q1Sales", "VilleElue", "ЦенаЙ"]),
        ],
    )
    def test_case_styles(self, method, expected):
        data = pl.DataFrame(
            {name: [1] for name in ["HTTPServerID", "Q1.sales", " Ville élue", "Цена й"]}
        )
        assert get_output_columns(fp.TidyNames(method=method), data) == expected

    def test_extra_column_colliding_with_fitted_name_raises(self):
        with pytest.raises(fp.UsageError, match="two columns named 'full_name'"):
            self.recipe.fit(PEOPLE).transform(PEOPLE.with_columns(full_name=1))

    def test_collisions_get_suffixes_and_normalized_names_are_unchanged(self):
        data = pl.DataFrame({name: [1] for name in ["A b", "a_b", "a-b", "A b 2", "*", "?"]})
        assert get_output_columns(self.step, data) == [
            "a_b_3",
            "a_b",
            "a_b_4",
            "a_b_2",
            "column",
            "column_2",
        ]


def build_frame_with_nulls(row_count=600):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, row_count))
    return pl.DataFrame(
        {
            "a": a + 1e9,
            "b": np.where(rng.random(row_count) < 0.6, np.nan, b),
            "near_a": np.where(rng.random(row_count) < 0.1, np.inf, -a + b / 10),
            "flat": np.where(rng.random(row_count) < 0.2, np.nan, 0.1),
            "mostly": np.where(np.arange(row_count) < 20, "rare", "usual"),
            "halves": np.arange(row_count) // (row_count // 2),
            "empty": pl.Series([None] * row_count, dtype=pl.Int64),
        }
    )


class TestPruneMissing(StepContract):
    step, data = fp.Prune(), build_frame_with_nulls(40)

    @pytest.mark.parametrize("partition_count", [1, 9])
    @pytest.mark.parametrize(
        ("options", "dropped"),
        [
            ({}, {"b", "empty"}),
            ({"threshold": 0}, {"b", "flat", "empty"}),
            ({"method": "constant"}, {"flat", "empty"}),
            ({"method": "nearly_constant"}, {"flat", "mostly", "empty"}),
            ({"method": "nearly_constant", "threshold": 0.97}, {"flat", "empty"}),
            ({"method": "correlated"}, {"near_a"}),
        ],
    )
    def test_each_method_drops_expected_columns(self, options, dropped, partition_count):
        data = build_frame_with_nulls()
        kept = get_output_columns(
            fp.Prune(**options), data, create_partitioned_budget(data, partition_count)
        )
        assert kept == [name for name in data.columns if name not in dropped]

    def test_exactly_half_null_column_is_kept(self):
        assert get_output_columns(self.step, pl.DataFrame({"a": [1, None], "b": [1, 2]})) == [
            "a",
            "b",
        ]


class TestPruneNearlyConstant(StepContract):
    step, data = fp.Prune(method="nearly_constant", threshold=0.6), build_frame_with_nulls(30)

    def test_agrees_with_pandas(self):
        rng = np.random.default_rng(1)
        fractions = rng.uniform(0.5, 0.7, 40)
        values = np.where(rng.random((300, 40)) < fractions, 5, rng.integers(0, 9, (300, 40)))
        values[:, :20].sort(axis=0)
        data = pl.DataFrame(values)
        top_fractions = data.to_pandas().apply(
            lambda column: column.value_counts(normalize=True).max()
        )
        assert get_output_columns(self.step, data, create_partitioned_budget(data, 7)) == list(
            top_fractions.index[top_fractions <= 0.6]
        )


class TestPruneCorrelated(StepContract):
    step, data = fp.Prune(method="correlated"), build_frame_with_nulls(40)

    def test_correlation_on_few_complete_pairs_is_ignored(self):
        data = pl.DataFrame({"a": [1, 2, 3, *[None] * 7], "b": [1, 2, 3, 9, 0, 4, 4, 8, 1, 5]})
        assert get_output_columns(self.step, data) == ["a", "b"]

    def test_covariance_matches_pandas(self):
        class Correlate(fp.ColumnStep, abstract=True):
            def fit(self, context):
                result = yield Covariance({name: col(name) for name in context.columns})
                return {"r": result.correlation, "c": result.covariance, "mean": result.mean}

        data = build_frame_with_nulls().drop("mostly")
        state = (
            fp.Recipe(Correlate())
            .fit(data, memory=create_partitioned_budget(data, 7))
            .learned[0]
            .state
        )
        frame = data.to_pandas().replace(np.inf, np.nan)
        np.testing.assert_allclose(state["mean"], frame.mean())
        frame["a"] -= 1e9
        np.testing.assert_allclose(state["r"], frame.corr(), atol=1e-6)
        np.testing.assert_allclose(state["c"], frame.cov(), atol=1e-6)
