"""The base classes of steps. A step declares statistics and ops; it never runs a query."""

from fastprep.step.base import Fit, State, Step
from fastprep.step.column_step import ColumnStep, RewritingStep
from fastprep.step.column_usage import get_key_columns, may_read
from fastprep.step.context import Context
from fastprep.step.fitting import DIAGNOSTICS, SKIPPED, fit_with_checks
from fastprep.step.labels import add_step_context, build_step_labels
from fastprep.step.registry import get_mapping_option, to_step_key
from fastprep.step.traits import Traits

__all__ = [
    "DIAGNOSTICS",
    "SKIPPED",
    "ColumnStep",
    "Context",
    "Fit",
    "RewritingStep",
    "State",
    "Step",
    "Traits",
    "add_step_context",
    "build_step_labels",
    "fit_with_checks",
    "get_key_columns",
    "get_mapping_option",
    "may_read",
    "to_step_key",
]
