"""Tests of `DateParts`, `DaysTo` and `Lag`."""

import datetime as dt

import holidays
import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import StepContract, create_partitioned_budget


def build_datetimes(row_count):
    seconds = np.random.default_rng(0).integers(-3e7, 1e8, row_count)
    return pl.DataFrame({"t": pl.Series(seconds * 10**6).cast(pl.Datetime).scatter(1, None)})


def get_added_columns(step, data, **options):
    return fp.Recipe(step).clean(data, **options).data.drop(data.columns)


class TestDateParts(StepContract):
    step, data = fp.DateParts(parts=["week", "season", "part_of_day"]), build_datetimes(9)

    @pytest.mark.parametrize("row_count", [300, 5000])
    def test_agrees_with_pandas(self, row_count):
        data = (
            build_datetimes(row_count)
            .drop_nulls()
            .select(pl.col("t").dt.convert_time_zone("Asia/Tokyo"))
        )
        times = data["t"].to_pandas().dt.tz_localize(None)
        fiscal = times.dt.to_period("Q-MAR").dt
        start = pd.to_datetime((fiscal.qyear - 1).astype(str) + "-04-01")
        expected = {
            **{
                part: getattr(times.dt, part)
                for part in ("year", "quarter", "month", "day", "hour")
            },
            **{part: getattr(times.dt, part) for part in ("minute", "day_of_year")},
            "weekday": times.dt.day_of_week,
            "week": times.dt.isocalendar().week,
            "weekend": times.dt.day_of_week >= 5,
            "leap_year": times.dt.is_leap_year,
            "fiscal_year": fiscal.qyear,
            "fiscal_quarter": fiscal.quarter,
            "fiscal_week": (times - start).dt.days // 7 + 1,
        }
        actual = get_added_columns(fp.DateParts("t", list(expected), fiscal_start=4), data)
        assert actual.to_dict(as_series=False) == {
            f"t_{part}": list(values) for part, values in expected.items()
        }

    def test_seasons_and_parts_of_the_day(self):
        data = pl.DataFrame({"t": [dt.datetime(2024, 12, 1, 5), dt.datetime(2024, 3, 1, 18), None]})
        actual = get_added_columns(
            fp.DateParts(parts=["season", "part_of_day"], hemisphere="south"), data
        )
        assert actual.rows() == [("summer", "night"), ("autumn", "evening"), (None, None)]

    def test_parts_are_limited_to_those_of_the_column_type(self):
        data = pl.DataFrame({"d": [dt.date(2024, 1, 1)], "c": [dt.time(9)], "w": [dt.timedelta(1)]})
        assert get_added_columns(fp.DateParts(parts=["year", "hour"]), data).columns == [
            "d_year",
            "c_hour",
        ]
        with pytest.raises(
            fp.UsageError, check=lambda error: error.code == "unsupported_column_type"
        ):
            get_added_columns(fp.DateParts("d", ["year", "hour"]), data)


class TestDaysTo(StepContract):
    step, data = fp.DaysTo(country="US"), build_datetimes(9)

    @pytest.mark.parametrize("row_count", [50, 5000])
    def test_matches_brute_force_search(self, row_count):
        data, calendar = (
            build_datetimes(row_count),
            holidays.country_holidays("US", "CA", range(1968, 1975)),
        )
        differences = np.array(list(calendar), "M8[D]") - data["t"].dt.date().to_numpy()[:, None]
        nearest = np.abs(differences / np.timedelta64(1, "D")).min(axis=1)
        actual = (
            get_added_columns(fp.DaysTo(country="us", subdivision="CA"), data)
            .to_series()
            .to_numpy()
        )
        np.testing.assert_array_equal(actual, nearest)

    @pytest.mark.parametrize(
        ("method", "days"),
        [
            ("nearest", [2, 0, 1, 2, 5]),
            ("next", [2, 0, 9, 2, None]),
            ("previous", [None, 0, 1, 8, 5]),
            ("signed", [2, 0, -1, 2, -5]),
        ],
    )
    def test_distance_to_explicit_dates(self, method, days):
        data = pl.DataFrame({"t": [dt.date(2024, 5, day) for day in (8, 10, 11, 18, 25)]})
        step = fp.DaysTo(dates=["2024-05-20", "2024-05-10"], method=method)
        assert get_added_columns(step, data).to_series().to_list() == days

    def test_date_outside_fitted_holiday_years_is_null(self):
        fitted = self.recipe.fit(pl.DataFrame({"t": [dt.date(2020, 1, 1)]}))
        assert fitted.transform({"t": dt.date(2035, 7, 1)})["t_days_to_holiday"] == 3
        with pytest.warns(fp.FastprepNotice, match="no holidays are known"):
            assert fitted.transform({"t": dt.date(9999, 1, 1)})["t_days_to_holiday"] is None

    @pytest.mark.parametrize("options", [{"country": "XX"}, {"country": "US", "subdivision": "XX"}])
    def test_unknown_country_or_subdivision_raises(self, options):
        with pytest.raises(fp.UsageError, match="'XX'"):
            get_added_columns(fp.DaysTo(**options), self.data)


def build_sales(row_count):
    rng = np.random.default_rng(0)
    sold = pl.Series(rng.integers(0, 99, row_count), dtype=pl.UInt8).scatter(3, None)
    return pl.DataFrame(
        {"shop": rng.integers(0, 4, row_count), "t": rng.permutation(row_count), "sold": sold}
    )


class TestLag(StepContract):
    step, data = (
        fp.Lag(periods=[1, 2], method="difference", by="shop", order_by="t"),
        build_sales(30),
    )

    @pytest.mark.parametrize("partition_count", [1, 12])
    @pytest.mark.parametrize("by", [(), "shop"])
    @pytest.mark.parametrize("order", [(), "t", ("shop", "t")])
    def test_agrees_with_pandas(self, order, by, partition_count):
        data = build_sales(120)
        frame = data.to_pandas().astype(float)
        frame = frame.sort_values(list(order) if isinstance(order, tuple) else order)
        series = frame.groupby(by)["sold"] if by else frame["sold"]
        for method, pandas_function in (("lag", series.shift), ("difference", series.diff)):
            step = fp.Lag("sold", [1, 12], method=method, by=by, order_by=order)
            actual = (
                get_added_columns(
                    step, data, memory=create_partitioned_budget(data, partition_count)
                )
                .cast(pl.Float64)
                .to_numpy()
            )
            np.testing.assert_array_equal(
                actual.T, [pandas_function(period).sort_index() for period in (1, 12)]
            )

    def test_row_with_null_order_key_gets_null(self):
        data = pl.DataFrame({"t": ["2024-02", None, "2024-01"], "x": [2, 9, 1]})
        assert get_added_columns(fp.Lag("x", order_by="t"), data).to_series().to_list() == [
            1,
            None,
            None,
        ]

    def test_non_iso_date_strings_in_order_by_raise(self):
        with pytest.raises(fp.DataError, match="sort alphabetically"):
            get_added_columns(
                fp.Lag("x", order_by="t"), pl.DataFrame({"t": ["02/01/2024"], "x": [1]})
            )

    def test_difference_overflow_raises(self):
        with pytest.raises(fp.DataError, match="64 bits"):
            get_added_columns(fp.Lag(method="difference"), pl.DataFrame({"x": [-(2**62), 2**62]}))

    def test_target_difference_and_negative_period_raise(self):
        with pytest.raises(fp.UsageError, check=lambda error: error.code == "target_leakage"):
            fp.Recipe(fp.Lag("sold", method="difference"), target="sold").clean(self.data)
        with pytest.raises(fp.UsageError, match="periods"):
            fp.Lag(periods=-1)
