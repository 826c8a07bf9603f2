import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fastprep as fp
from fastprep.cli import build_application

MARKUP = "<img src=x onerror=alert(1)>"
FORMULA = "$\\nosuch$</text></svg><b>"
CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "customer": [f"secret-{n}" for n in range(200)],
        MARKUP: [*rng.normal(50, 5, 198).round(2), None, 31337.25],
        FORMULA: [*rng.normal(50, 5, 199).round(2), -271.75],
        "town": [MARKUP] * 120 + ["secret town"] * 78 + ["SECRET TOWN", "\x1b[31m secret"],
        "price": [*(f"{n}.5" for n in range(199)), "secret stray"],
        "sold": [MARKUP] * 180 + ["secret class"] * 20,
    }
)
TABLE = pl.concat([TABLE, TABLE.head(2)])
RECIPE = fp.Recipe(
    fp.Dedupe(),
    fp.Impute([MARKUP, "town"]),
    fp.Outliers(MARKUP),
    fp.Scale(FORMULA),
    fp.Resample(method="over"),
    target="sold",
)


def write_pages(directory, samples):
    source = directory / "<b>.csv" if sys.platform != "win32" else directory / "raw.csv"
    TABLE.write_csv(source)
    fp.profile(source, directory / "profile.html", target="sold", samples=samples)
    fitted = RECIPE.clean(source, report=directory / "run.html", samples=samples).fitted
    batch = TABLE.with_columns(pl.col(MARKUP) * 3, town=pl.lit("<u>secret new</u>"))
    fitted.check(batch, directory / "check.html", samples=samples)
    return directory


@pytest.fixture(scope="module")
def page_directory(tmp_path_factory):
    return write_pages(tmp_path_factory.mktemp("pages"), samples=True)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("There is no Chromium on the PATH.")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS.split())
        yield chromium
        chromium.close()


@pytest.mark.parametrize("name", ["profile", "run", "check"])
def test_page_is_escaped_offline_and_responsive(browser, page_directory, name):
    page, problems, requests = browser.new_page(viewport={"width": 360, "height": 700}), [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (page_directory / f"{name}.html").as_uri())
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert page.locator("img, script, u, h1 b, svg b").count() == 0
    assert page.locator("h3", has_text=MARKUP).count() == 1
    assert page.locator(".bars th", has_text=MARKUP).count() > 0
    if name == "profile":
        assert page.locator("svg text", has_text=MARKUP[:15]).count() > 0
        assert page.locator("svg text", has_text=FORMULA).count() > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    def get_brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        return page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")

    assert get_brightness("dark") < 50 < 200 < get_brightness("light")
    page.close()


def test_run_page_shows_steps_rejects_and_passes(page_directory):
    text = (page_directory / "run.html").read_text(encoding="utf-8")
    expected_phrases = ["202 rows", "2 rows dropped", "rows added", "town: fill", "Classes of sold"]
    expected_phrases += ["duplicate of row 1", "31337.25", "learn impute", "read once"]
    assert [phrase for phrase in expected_phrases if phrase not in text] == []


def test_page_is_written_when_max_rejected_is_exceeded(tmp_path):
    with pytest.raises(fp.TooManyRejects):
        RECIPE.clean(TABLE, tmp_path / "out.csv", report=tmp_path / "run.html", max_rejected=0)
    assert "The output was not written" in (tmp_path / "run.html").read_text(encoding="utf-8")


def test_samples_false_omits_all_values(page_directory, tmp_path):
    write_pages(tmp_path, samples=False)
    fp.profile(TABLE, tmp_path / "profile.json", target="sold", samples=False)
    fitted = RECIPE.clean(TABLE, report=tmp_path / "run.json", samples=False).fitted
    fitted.clean(TABLE, report=tmp_path / "again.html", samples=False)
    fp.Recipe(fp.OneHot("town")).clean(TABLE, report=tmp_path / "levels.html", samples=False)
    private_values = ["secret", "31337", "31,337", "271.75"]
    assert all(
        value in (page_directory / "profile.html").read_text(encoding="utf-8")
        for value in private_values[::2]
    )
    for file in [*tmp_path.glob("*.html"), *tmp_path.glob("*.json")]:
        text = file.read_text(encoding="utf-8").lower()
        assert [value for value in private_values if value in text] == [], file.name


def test_page_of_500_columns_is_under_5_mb():
    wide = pl.DataFrame(rng.normal(size=(100, 500)))
    page = fp.profile(wide).to_html()
    assert 'id="c500"' in page
    assert len(page.encode()) < 5_000_000


def test_notebook_output_is_a_sandboxed_iframe():
    output = fp.profile(TABLE.select("town"))._repr_html_()
    assert output.startswith("<iframe sandbox")
    assert output.count("<") == 2


def test_profile_suggest_and_check_commands(tmp_path, monkeypatch):
    def run_command(line):
        return CliRunner().invoke(build_application(), line.split(), catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("raw.csv")
    TABLE.with_columns(pl.col(FORMULA) * 10).write_csv("new.csv")
    output = run_command("profile raw.csv --target sold").stdout
    assert "202 rows, 6 columns, 2 duplicates" in output
    assert "\x1b" not in output + str(fp.profile(pl.DataFrame({"\x1b[2J": ["\x1b[31m"]})))
    assert json.loads(run_command("profile raw.csv -o -").stdout)["duplicates"] == 2
    assert run_command("suggest raw.csv --id customer -o recipe.yaml").exit_code == 0
    assert run_command("suggest raw.csv").stdout == (tmp_path / "recipe.yaml").read_text()
    assert (
        run_command(
            "clean raw.csv -o out.csv --recipe recipe.yaml --save-fitted fit.json"
        ).exit_code
        == 0
    )
    assert run_command("check raw.csv --fitted fit.json").exit_code == 0
    failed = run_command("check new.csv --fitted fit.json -o check.json")
    assert (failed.exit_code, "nosuch" in failed.stderr) == (1, True)
    assert json.loads((tmp_path / "check.json").read_text())["failed_columns"] == [FORMULA]
    assert (
        run_command(
            "check new.csv --fitted fit.json --max-shift 100% --max-out-of-range 100%"
        ).exit_code
        == 0
    )
    assert run_command("check new.csv --fitted fit.json -o fit.json").exit_code == 2


def test_text_and_json_need_no_plotting_library(tmp_path):
    script = """
import sys
sys.modules["matplotlib"] = sys.modules["jinja2"] = None
import fastprep as fp, polars as pl
profile = fp.profile(pl.DataFrame({"kg": [1.5, 2.5]}))
assert "kg" in str(profile) and "kg" in profile.to_json() and profile._repr_html_() is None
fp.profile("absent.csv", "page.html")
"""
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path
    )
    assert 'pip install ".[plot]"' in process.stderr.splitlines()[-1]
