"""Defines the `DaysTo` step."""

import datetime as dt
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, Literal, Self, cast, override

import polars as pl
from pydantic import Field, field_validator, model_validator

from fastprep.core.options import Name, OneOrMany, to_sequence
from fastprep.errors import UsageError, import_extra, suggest_choices
from fastprep.messages import Message
from fastprep.names import col, to_hidden_name
from fastprep.ops import Add, Note, Op
from fastprep.stats.extent import Extent
from fastprep.step import Context, Fit, State
from fastprep.steps.features._temporal import DATE, TemporalStep, compute_per_day

_YEARS_BEFORE, _YEARS_AFTER = 10, 20
_DAYS = to_hidden_name("days")


class DaysTo(TemporalStep):
    """Add the number of days to the nearest public holiday, or to the nearest of `dates`.

    A country's holidays, including observed days, are frozen at fit, from 10 years before the
    first date to 20 years after the last. A date outside that range gives null and a notice.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"sold": [dt.date(2024, 12, 20), dt.date(2024, 12, 27)]})
    >>> fp.Recipe(fp.DaysTo(dates="2024-12-25")).clean(raw).data["sold_days_to_date"].to_list()
    [5, 2]
    """

    country: str | None = Field(
        default=None, description="An ISO country code, such as `US`. Needs the holidays extra."
    )
    subdivision: Name | None = Field(
        default=None, description="A state or region code of `country`, such as `CA`."
    )
    dates: OneOrMany[dt.date] = Field(
        default=(), description="Dates to use instead of, or in addition to, the holidays."
    )
    method: Literal["nearest", "next", "previous", "signed"] = Field(
        default="nearest",
        description="Which date to measure to; the result is null if there is none. `signed` is "
        "the nearest date, negative if it is in the past.",
    )
    suffix: str = Field(
        default="", description="By default, `_days_to_holiday` or `_days_to_date`."
    )

    @field_validator("dates", mode="before")
    @classmethod
    def _validate_dates(cls, dates: object) -> object:
        dates = list(cast("Iterable[object]", to_sequence(dates)))
        if any(isinstance(date, int | float) for date in dates):
            raise ValueError("Write each date in ISO format, like 2024-12-31")
        return dates

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.country is None and (self.subdivision is not None or not self.dates):
            raise ValueError("set `country`, or `dates` without a `subdivision`")
        return self

    @property
    @override
    def learns(self) -> bool:
        return self.country is not None

    @override
    def fit(self, context: Context) -> Fit:
        if self.country is None:
            return {}
        calendar = _load_calendar(self.country, self.subdivision)
        extents = yield [Extent(col(name).dt.date().to_physical()) for name in context.columns]
        extents = [extent for extent in extents if not extent.is_empty]
        days = [int(day) for extent in extents for day in (extent.min, extent.max)]
        if context.rehearsal:
            return {"years": [1, 0], "holidays": pl.Series(dtype=pl.Date)}
        years = pl.Series(days, dtype=pl.Int32).cast(pl.Date).dt.year().to_list()
        first_year = max(min(years, default=2000) - _YEARS_BEFORE, calendar.start_year)
        last_year = min(max(years, default=2030) + _YEARS_AFTER, calendar.end_year)
        holidays = _get_holiday_dates(self.country, self.subdivision, first_year - 1, last_year + 1)
        return {"years": [first_year, last_year], "holidays": holidays}

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        dates = pl.Series(self.dates, dtype=pl.Date)
        dates = pl.concat([dates, state["holidays"]]) if self.country else dates
        days = self._build_distance(dates.unique().sort().to_physical())
        suffix = self.suffix or f"_days_to_{'holiday' if self.country else 'date'}"
        for name in context.columns:
            date = col(name).dt.date()
            if self.country:
                first_year, last_year = state["years"]
                is_covered = date.is_between(
                    dt.date(first_year, 1, 1), dt.date(max(last_year, 1), 12, 31)
                )
                notice = Message(
                    t"Column {name!r} has dates outside {first_year} to {last_year}, for which no "
                    t"holidays are known",
                    code="outside_holiday_years",
                )
                yield Note(~is_covered, notice, date.cast(pl.String))
                date = pl.when(is_covered).then(date)
            yield compute_per_day(date, {_DAYS: days})
            yield Add({name + suffix: pl.col(_DAYS)})

    def _build_distance(self, event_days: pl.Series) -> pl.Expr:
        day, null_padding = pl.col(DATE).to_physical(), event_days.clear(1)
        padded, sorted_days = (
            pl.lit(pl.concat([null_padding, event_days, null_padding])),
            pl.lit(event_days),
        )
        days_to_next = padded.gather(sorted_days.search_sorted(day, "left") + 1) - day
        days_since_previous = day - padded.gather(sorted_days.search_sorted(day, "right"))
        if self.method == "signed":
            return (
                pl.when(days_to_next.is_null() | (days_since_previous < days_to_next))
                .then(-days_since_previous)
                .otherwise(days_to_next)
            )
        nearest = pl.min_horizontal(days_to_next, days_since_previous)
        return {"nearest": nearest, "next": days_to_next, "previous": days_since_previous}[
            self.method
        ]


def _load_calendar(country: str, subdivision: str | None, years: range | None = None) -> Any:
    holidays = import_extra("holidays", "holidays")
    try:
        return holidays.country_holidays(country.upper(), subdivision, years)
    except NotImplementedError, TypeError:
        supported = holidays.list_supported_countries()
    if country.upper() in supported:
        suggestion = suggest_choices(subdivision or "", supported[country.upper()])
        raise UsageError(
            t"{country} has no subdivision {subdivision!r}. {suggestion}",
            code="unknown_subdivision",
        )
    raise UsageError(
        t"No holidays are known for {country!r}. Set `country` to an ISO code, like US or DE.",
        code="unknown_country",
    )


@lru_cache(maxsize=16)
def _get_holiday_dates(
    country: str, subdivision: str | None, first_year: int, last_year: int
) -> pl.Series:
    return pl.Series(
        sorted(_load_calendar(country, subdivision, range(first_year, last_year + 1))),
        dtype=pl.Date,
    )
