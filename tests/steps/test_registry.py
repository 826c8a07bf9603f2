"""Tests that custom step classes are registered, and cannot replace built-in steps."""

import subprocess
import sys

import pytest

import fastprep as fp
from fastprep.errors import UsageError
from fastprep.step.registry import STEP_REGISTRY
from fastprep.steps import find_step


def test_custom_step_cannot_replace_a_built_in_step():
    built_in = fp.Scale
    with pytest.raises(UsageError) as raised:

        class Scale(fp.Step):
            pass

    assert (raised.value.code, raised.value.fields["key"]) == ("reserved_step_key", "scale")
    assert find_step("scale") is built_in


def test_key_is_reserved_before_the_built_in_step_is_imported():
    script = """
import sys
from fastprep.errors import UsageError
from fastprep.step import Step
try:
    class OneHot(Step): pass
except UsageError as error:
    print(error.code, "fastprep.steps.features.one_hot" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["reserved_step_key", "False"]


def test_redefining_a_custom_step_replaces_it(monkeypatch):
    monkeypatch.setitem(STEP_REGISTRY, "redefined", fp.Step)
    for _ in range(2):

        class Redefined(fp.Step):
            pass

        assert find_step("redefined") is Redefined


def test_trait_defined_as_an_attribute_is_refused():
    with pytest.raises(fp.UsageError) as caught:

        class Jitter(fp.Step):
            @property
            def training_only(self):
                return True

    assert (caught.value.code, caught.value.fields["trait"]) == (
        "trait_as_attribute",
        "training_only",
    )
