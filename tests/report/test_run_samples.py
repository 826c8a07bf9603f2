"""The changed values, clusters and header of the HTML run page."""

import re
from datetime import datetime

import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import create_partitioned_budget

DATA = pl.DataFrame(
    {
        "visits": [1, 2, 3, 4],
        "name": ["Maria Alvarez", "Tom Okafor", "Maria Alvares", "Li Wen"],
        "street": ["4 Elm Road", "17 High Street", "4 ELM ROAD", "90 QUAY LANE"],
        "age": [30, None, 30, 50],
    }
)
STEPS = [
    fp.CleanText("street", case="title"),
    fp.Impute("age"),
    fp.Dedupe(["name", "street"], method="fuzzy"),
    fp.Shuffle(),
]


@pytest.fixture
def render_page(tmp_path):
    def render(recipe, **options):
        memory = create_partitioned_budget(DATA, 2) if options.pop("partitioned", False) else None
        recipe.clean(DATA, report=tmp_path / "run.html", memory=memory, **options)
        return (tmp_path / "run.html").read_text(encoding="utf-8")

    return render


def get_section_text(page, title):
    """Return the words of the table under the heading `title`, or None if there is none."""
    match = re.search(rf"(?s)<h2>{title}.*?</thead>(.*?)</table>", page)
    return match and " ".join(re.sub(r"<.*?>", " ", match[1]).split())


@pytest.mark.parametrize("partitioned", [False, True])
def test_page_lists_changes_clusters_and_changed_columns_first(render_page, partitioned):
    page = render_page(fp.Recipe(*STEPS), partitioned=partitioned)
    assert get_section_text(page, "Changed values") == (
        "clean_text street 2 3 4 ELM ROAD 4 Elm Road 4 90 QUAY LANE 90 Quay Lane "
        "impute age 1 2 – 30"
    )
    assert re.fullmatch(
        r"1 kept Maria Alvarez 4 Elm Road 3 duplicate [\d.]+ Maria Alvares 4 Elm Road",
        get_section_text(page, "Clusters"),
    )
    assert re.findall(r"<h3><span>(\w+)", page)[:2] == ["street", "age"]


def test_renamed_column_keeps_its_change_count(render_page):
    page = render_page(fp.Recipe(STEPS[0], fp.Rename({"street": "address"})))
    assert re.findall(r"<h3><span>(\w+)", page)[0] == "address"


def test_samples_false_leaves_only_counts(render_page):
    page = render_page(fp.Recipe(*STEPS), samples=False)
    assert get_section_text(page, "Changed values") == "clean_text street 2 impute age 1"
    assert get_section_text(page, "Clusters") is None
    assert not re.search(r"(?i)elm road|maria", page)


@pytest.mark.parametrize(
    "step",
    [
        fp.Mask(["name", "street"], method="redact"),
        fp.Drop(["name", "street"]),
        fp.CleanText(["name", "street"], replace={r"\w": "x"}),
    ],
    ids=repr,
)
def test_removed_values_are_redacted(render_page, step):
    page = render_page(fp.Recipe(*STEPS, step))
    assert "(redacted)" in get_section_text(page, "Clusters")
    assert "name: equal" in page  # The weight of the column.
    assert not re.search(r"(?i)elm road|quay|maria", page)


def test_pages_name_their_recipe_and_date(render_page, tmp_path):
    start = datetime.now().astimezone().replace(second=0, microsecond=0)
    recipe = fp.Recipe(*STEPS[:2])
    recipe.save(tmp_path / "tidy.yaml")
    recipe.fit(DATA, tmp_path / "fit.json")
    pages = {
        "Recipe: clean_text, impute": render_page(recipe),
        "Recipe: tidy.yaml": render_page(fp.Recipe.load(tmp_path / "tidy.yaml")),
        "Recipe: fit.json": fp.Fitted.load(tmp_path / "fit.json").check(DATA).to_html(),
        "Data frame": fp.profile(DATA).to_html(),
    }
    for expected, page in pages.items():
        assert expected in page
        assert datetime.fromisoformat(re.search(r'<time datetime="(.*?)"', page)[1]) >= start
