"""Test the documentation's code blocks, links, message codes and generated pages."""

import re
import runpy
import shutil
from operator import attrgetter
from pathlib import Path

import jsonschema
import pytest

import fastprep as fp
from fastprep.reference import build_pages
from fastprep.reference.recipe_schema import build_recipe_schema
from fastprep.serialization.recipe_file import parse_yaml
from fastprep.steps import get_built_in_steps

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/[0-9]*.py"))


def extract_code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def extract_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def read_files(pattern):
    return "".join(path.read_text("utf-8") for path in ROOT.glob(pattern))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_code_blocks(page, "python")], ids=attrgetter("name")
)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    source = "\n".join(extract_code_blocks(page, "python"))
    exec(compile(source, str(page), "exec"), {"__name__": "manual"})


@pytest.mark.parametrize("example", EXAMPLES, ids=attrgetter("name"))
def test_example_assertions_pass(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(example.parent)
    runpy.run_path(str(example), run_name="__main__")


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", ROOT / "examples/README.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_link_targets_and_anchors_exist(page):
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
        relative_path, _, anchor = link.partition("#")
        target = page.parent / relative_path if relative_path else page
        if not target.exists() or (anchor and anchor not in extract_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


def test_generated_pages_are_current():
    stale_pages = [
        name
        for name, content in build_pages().items()
        if (ROOT / "docs" / name).read_text("utf-8") != content
    ]
    assert not stale_pages, "Run: python -m fastprep.reference docs"


def test_every_export_is_in_a_reference_page():
    pages = build_pages()
    headings = re.findall(r"(?m)^### (\w+)$", pages["api.md"] + pages["steps.md"])
    guides = read_files("docs/errors.md") + read_files("docs/custom-steps.md")
    documented_names = {*headings, *re.findall(r"\bfp\.(\w+)", guides)}
    assert set(fp.__all__) - documented_names == set()


def test_documented_message_codes_exist():
    section = read_files("docs/errors.md").split("\n## Common codes\n")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", section))
    codes = re.findall(r"`(\w+)`", first_cells)
    source = read_files("fastprep/**/*.py")
    assert codes
    assert [code for code in codes if f'"{code}"' not in source] == []


def test_schema_accepts_documented_recipes():
    validator = jsonschema.Draft202012Validator(build_recipe_schema())
    yaml_blocks = [block for page in PAGES for block in extract_code_blocks(page, "yaml")]
    recipes = [block for block in yaml_blocks if "steps:" in block]
    recipes += [path.read_text("utf-8") for path in ROOT.glob("examples/*.yaml")]
    assert recipes
    for recipe in recipes:
        fp.Recipe.from_yaml(recipe)
        validator.validate(parse_yaml(recipe, "The recipe"))


def test_schema_rejects_misspelled_step_choice_and_option():
    validator = jsonschema.Draft202012Validator(build_recipe_schema())
    for step in ({"dedup": {}}, {"impute": {"strategy": "medain"}}, {"impute": {"column": "a"}}):
        assert not validator.is_valid({"steps": [step]})


def test_every_step_is_exported_and_has_a_contract_test():
    test_source = read_files("tests/steps/**/*.py")
    for step in get_built_in_steps():
        name = step.__name__
        assert name in fp.__all__
        assert re.search(rf"(?m)^    step[\w, ]* = \(?\s*fp\.{name}\(", test_source), name
