"""`pytest benchmarks` times every step and format. With `--tiny`, it only verifies the results."""

import pytest

from benchmarks.case_calls import TOOLS

TINY_ROW_COUNT = 1_000


def pytest_addoption(parser):
    parser.addoption("--rows", type=int, default=100_000, help="The row count of each table.")
    parser.addoption("--tools", default=",".join(TOOLS), help="Comma-separated tools to time.")
    parser.addoption("--tiny", action="store_true", help="Run once on 1,000 rows, without timing.")
    parser.addoption("--record-counts", action="store_true", help="Rewrite counts.json.")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.option.doctestmodules = False
    if config.getoption("tiny", False):
        config.option.benchmark_disable = True
        config.option.rows = TINY_ROW_COUNT


def pytest_collection_modifyitems(config, items):
    def is_selected(item):
        tool = item.callspec.params.get("tool") if hasattr(item, "callspec") else None
        return tool is None or tool in config.getoption("tools", tool).split(",")

    items[:] = filter(is_selected, items)


@pytest.fixture
def row_count(request):
    return request.config.getoption("rows")
