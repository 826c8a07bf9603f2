"""Time zones that text gives by name (`%Z`) or by offset. Polars parses and ignores `%Z`."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Literal

import polars as pl

_HOURS_BY_ABBREVIATION = {
    **{"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "HST": -10},
    **{"JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
"""Abbreviations with several meanings, such as CST, IST and BST, are invalid values."""
_IANA_NAME = r"[A-Z][A-Za-z]+(?:/[A-Z][\w+-]*)+"
_ZONE_NAME = rf"(?:^|[^A-Za-z])({_IANA_NAME}|{'|'.join(_HOURS_BY_ABBREVIATION)})(?:$|[^\w+-])"


def localize_by_name(local: pl.Expr, text: pl.Expr, unit: Literal["ns", "us", "ms"]) -> pl.Expr:
    """Return the UTC instant of each `local` time in the zone that `text` names, or null."""
    dtype = pl.Datetime(unit, "UTC")
    fields = pl.struct(local=local, zone=text.str.extract(_ZONE_NAME))
    return fields.map_batches(partial(_localize_batch, dtype), dtype, is_elementwise=True)


def _localize_batch(dtype: pl.Datetime, fields: pl.Series) -> pl.Series:
    local, zones = fields.struct.field("local"), fields.struct.field("zone")
    instants = pl.Series(dtype=dtype).clear(len(fields))
    for name in zones.drop_nulls().unique():
        hours = _HOURS_BY_ABBREVIATION.get(name)
        indices = (zones == name).arg_true()
        with suppress(pl.exceptions.ComputeError):  # An unknown zone leaves nulls.
            zoned = local.gather(indices).dt.replace_time_zone(
                name if hours is None else _format_fixed_zone(hours),
                ambiguous="null",
                non_existent="null",
            )
            instants = instants.scatter(indices, zoned.dt.convert_time_zone("UTC"))
    return instants


def find_fixed_zone(offsets: Collection[str]) -> str | None:
    """Return the zone of `offsets`, if they all are the same whole number of hours.

    >>> find_fixed_zone(["+02:00", "+0200"]), find_fixed_zone(["Z"]), find_fixed_zone(["+05:30"])
    ('Etc/GMT-2', 'UTC', None)
    """
    # As hhmm, with its sign.
    values = {int(re.sub("[:A-Z]", "", offset).ljust(5, "0")) for offset in offsets}
    if len(values) != 1:
        return None
    hours, minutes = divmod(values.pop(), 100)
    return None if minutes or not -12 <= hours <= 14 else _format_fixed_zone(hours)


def _format_fixed_zone(hours: int) -> str:
    return f"Etc/GMT{-hours:+d}" if hours else "UTC"
