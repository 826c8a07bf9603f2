"""An inconsistent fitted file fails at load, with a fastprep error."""

import json
from pathlib import Path

import pytest

import fastprep as fp

V1_PATH = Path(__file__).parents[1] / "formats" / "v1" / "fitted.json"


def find_containers(value):
    """Yield every non-empty list and object in `value`."""
    if isinstance(value, list | dict) and value:
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from find_containers(item)


def assert_damaged(document):
    with pytest.raises(fp.UsageError) as caught:
        fp.Fitted.from_json(json.dumps(document))
    assert caught.value.code == "damaged_fitted_file"


@pytest.fixture
def current_document():
    """A fitted file that has every step, migrated to the current format."""
    return json.loads(fp.Fitted.load(V1_PATH).to_json())


@pytest.mark.parametrize("section", ["learned", "schema", "reading", "reference"])
def test_any_lost_item_is_detected(current_document, section):
    containers = list(find_containers(current_document[section]))
    assert len(containers) > 10
    for container in containers:
        original = container.copy()
        container.pop() if isinstance(container, list) else container.popitem()
        assert_damaged(current_document)
        container.clear()
        container.extend(original) if isinstance(container, list) else container.update(original)
    assert fp.Fitted.from_json(json.dumps(current_document)).learned


@pytest.mark.parametrize("index", [9, 15, 16, 23, 26, 28, 29, 30, 32, 33])
def test_shortened_columns_in_version_1_are_detected(index):
    document = json.loads(V1_PATH.read_text())
    document["learned"][index]["columns"].pop()
    assert_damaged(document)


@pytest.mark.parametrize("value", [None, "text", [1.0]])
def test_non_numeric_parameter_is_detected(current_document, value):
    current_document["learned"][29]["state"]["curves"]["income"]["mean"] = value
    assert_damaged(current_document)


def test_reformatted_file_loads(current_document):
    loaded = fp.Fitted.from_json(json.dumps(current_document, indent=2))
    assert json.loads(loaded.to_json()) == current_document


@pytest.mark.parametrize(
    "path",
    [
        (9, "groups", "age", "value", 0, "value"),
        (10, "using"),
        (10, "rows", "value"),
        (10, "mean", "value"),
        (11, "using"),
        (15, "bounds", "income", "groups", "value", 2, "value"),
        (16, "rows", "value"),
        (24, "encodings", "region", "names"),
        (24, "encodings", "region", "levels", "value"),
        (25, "counts", "region", "value", 1, "value"),
        (27, "encodings", "region", "names"),
        (28, "bins", "age", "edges"),
        (32, "centres", "shape"),
        (33, "explained"),
    ],
    ids=str,
)
def test_shortened_list_in_version_1_is_detected(path):
    document = json.loads(V1_PATH.read_text())
    value = document["learned"][path[0]]["state"]
    for key in path[1:]:
        value = value[key]
    value.pop()
    assert_damaged(document)
