"""No step rounds an integer beyond 2**53 to a float unless the recipe asks for it."""

import polars as pl
import pytest

import fastprep as fp

LARGE = 2**53 + 1
DATA = pl.DataFrame({"n": [4, 2**60, LARGE], "x": [0.5, 0.5, float(2**53)]})


@pytest.mark.parametrize(
    "step",
    [
        fp.Derive("y", "n * 1.0"),
        fp.Derive("y", "n - x"),
        fp.Derive("y", "n % 2.0"),
        fp.Derive("y", "coalesce(n, 0.5)"),
        fp.Derive("y", "CASE WHEN n < 5 THEN x ELSE n END"),
        fp.Derive("y", "CASE WHEN n > 5 THEN n ELSE x END"),
        fp.Derive("y", pl.col("n") + 0.0),
        fp.Filter("n = x"),
        fp.Cast({"n": "float"}),
        fp.Interact(["n", "x"]),
    ],
    ids=lambda step: step.key,
)
def test_first_rounded_integer_fails_the_run(step):
    with pytest.raises(fp.DataError, match=rf"Row 3.*{LARGE}.*AS DOUBLE") as caught:
        fp.Recipe(step).clean(DATA)
    assert caught.value.code == "invalid_row"


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("CAST(n AS DOUBLE) * 1.0", float(LARGE)),
        ("n / 1e9", pytest.approx(LARGE / 10**9, rel=1e-15)),
        (pl.col("n") / 1e9, pytest.approx(LARGE / 10**9, rel=1e-15)),
        ("n > 1.5", True),
        ("n > x / 2", True),
        ("CASE WHEN n < 5 THEN n ELSE 0.5 END", 0.5),
    ],
)
def test_explicit_or_harmless_rounding_is_accepted(formula, expected):
    assert fp.Recipe(fp.Derive("y", formula)).clean(DATA).data["y"][2] == expected


def test_cast_applies_the_error_policy_to_rounded_text():
    data = pl.DataFrame({"n": ["1.5", "1e300", f"{LARGE:,}", str(-LARGE), str(2**60), None]})
    result = fp.Recipe(fp.Cast({"n": "float"}, errors="reject")).clean(data, rejects=True)
    assert result.data["n"].to_list() == [1.5, 1e300, 2**60, None]
    assert result.rejects["_row"].to_list() == [3, 4]
