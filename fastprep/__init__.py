"""Clean tables of any size, exactly and fast, and report every dropped row."""

# The exports are lazy, so that the command line starts without importing Polars.
from fastprep.core import forking  # noqa: F401 (registers the fork hooks)
from fastprep.version import __version__ as __version__
lazy from fastprep.api.fitted import Fitted
lazy from fastprep.api.profile import profile
lazy from fastprep.api.read import read, scan
lazy from fastprep.api.recipe import Recipe
lazy from fastprep.api.result import Result
lazy from fastprep.api.split import split
lazy from fastprep.api.suggest import suggest
lazy from fastprep.benchmark import bench
lazy from fastprep.errors import (
    DataError,
    FastprepError,
    FastprepNotice,
    MachineError,
    TooManyRejects,
    UsageError,
)
lazy from fastprep.report import Report
lazy from fastprep.selectors import (
    boolean,
    everything,
    floating,
    integer,
    matching,
    numeric,
    temporal,
    text,
)
lazy from fastprep.step import ColumnStep, RewritingStep, Step
lazy from fastprep.steps.columns.drop import Drop
lazy from fastprep.steps.columns.lookup import Lookup
lazy from fastprep.steps.columns.prune import Prune
lazy from fastprep.steps.columns.rename import Rename
lazy from fastprep.steps.columns.select import Select
lazy from fastprep.steps.columns.tidy_names import TidyNames
lazy from fastprep.steps.columns.unnest import Unnest
lazy from fastprep.steps.features.bin import Bin
lazy from fastprep.steps.features.cluster import Cluster
lazy from fastprep.steps.features.date_parts import DateParts
lazy from fastprep.steps.features.days_to import DaysTo
lazy from fastprep.steps.features.frequency_encode import FrequencyEncode
lazy from fastprep.steps.features.interact import Interact
lazy from fastprep.steps.features.lag import Lag
lazy from fastprep.steps.features.one_hot import OneHot
lazy from fastprep.steps.features.ordinal import Ordinal
lazy from fastprep.steps.features.pca import PCA
lazy from fastprep.steps.features.power import Power
lazy from fastprep.steps.features.scale import Scale
lazy from fastprep.steps.features.select_features import SelectFeatures
lazy from fastprep.steps.features.target_encode import TargetEncode
lazy from fastprep.steps.missing.impute import Impute
lazy from fastprep.steps.rows.dedupe import Dedupe
lazy from fastprep.steps.rows.drop_missing import DropMissing
lazy from fastprep.steps.rows.drop_rows import DropRows
lazy from fastprep.steps.rows.explode import Explode
lazy from fastprep.steps.rows.filter import Filter
lazy from fastprep.steps.rows.outliers import Outliers
lazy from fastprep.steps.rows.rule import Rule
lazy from fastprep.steps.rows.sort_rows import SortRows
lazy from fastprep.steps.rows.unpivot import Unpivot
lazy from fastprep.steps.training.resample import Resample
lazy from fastprep.steps.training.sample import Sample
lazy from fastprep.steps.training.shuffle import Shuffle
lazy from fastprep.steps.training.weights import Weights
lazy from fastprep.steps.values.cast import Cast
lazy from fastprep.steps.values.clean_text import CleanText
lazy from fastprep.steps.values.derive import Derive
lazy from fastprep.steps.values.group_rare import GroupRare
lazy from fastprep.steps.values.mark_missing import MarkMissing
lazy from fastprep.steps.values.mask import Mask
lazy from fastprep.steps.values.math import Math
lazy from fastprep.steps.values.parse_units import ParseUnits
lazy from fastprep.steps.values.repair import Repair
lazy from fastprep.steps.values.replace import Replace
lazy from fastprep.steps.values.split_cells import SplitCells
lazy from fastprep.steps.values.standardize_emails import StandardizeEmails
lazy from fastprep.steps.values.standardize_phones import StandardizePhones

__all__ = [
    "PCA",
    "Bin",
    "Cast",
    "CleanText",
    "Cluster",
    "ColumnStep",
    "DataError",
    "DateParts",
    "DaysTo",
    "Dedupe",
    "Derive",
    "Drop",
    "DropMissing",
    "DropRows",
    "Explode",
    "FastprepError",
    "FastprepNotice",
    "Filter",
    "Fitted",
    "FrequencyEncode",
    "GroupRare",
    "Impute",
    "Interact",
    "Lag",
    "Lookup",
    "MachineError",
    "MarkMissing",
    "Mask",
    "Math",
    "OneHot",
    "Ordinal",
    "Outliers",
    "ParseUnits",
    "Power",
    "Prune",
    "Recipe",
    "Rename",
    "Repair",
    "Replace",
    "Report",
    "Resample",
    "Result",
    "RewritingStep",
    "Rule",
    "Sample",
    "Scale",
    "Select",
    "SelectFeatures",
    "Shuffle",
    "SortRows",
    "SplitCells",
    "StandardizeEmails",
    "StandardizePhones",
    "Step",
    "TargetEncode",
    "TidyNames",
    "TooManyRejects",
    "Unnest",
    "Unpivot",
    "UsageError",
    "Weights",
    "bench",
    "boolean",
    "everything",
    "floating",
    "integer",
    "matching",
    "numeric",
    "profile",
    "read",
    "scan",
    "split",
    "suggest",
    "temporal",
    "text",
]
