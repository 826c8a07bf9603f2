import polars as pl
import pytest

import fastprep as fp


@pytest.mark.parametrize(
    "expected",
    [
        *("Mary's Cafe", "Mary’s Café", "3rd Floor", "The 1990's", "Don't Stop", "I'll Go"),
        *("O'Brien", "L'Aquila", "Jean-Luc", "'Quoted' Text", "Rock'n'roll", "Mind Your D's"),
        "Re\u0301sume\u0301",
    ],
)
def test_title_case_capitalizes_only_word_starts(expected):
    data = pl.DataFrame({"name": [expected.lower(), expected.upper(), expected, None]})
    actual = fp.Recipe(fp.CleanText(case="title")).clean(data).data["name"]
    assert actual.to_list() == [expected] * 3 + [None]
