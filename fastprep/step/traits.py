"""Defines `Traits`, the facts that a step declares to the planner, the reader and reports."""

from collections.abc import Collection
from dataclasses import dataclass

from fastprep.core.references import ReferenceKey
from fastprep.selectors import Kind


@dataclass(frozen=True, kw_only=True, slots=True)
class Traits:
    """Facts about a step that depend only on its options. Each default suits a plain step."""

    training_only: bool = False
    """Only `recipe.clean` runs the step, which defines `train` instead of `apply`."""
    resamples: bool = False
    """The step changes the class distribution, so no step that learns may follow it."""
    stores_training_rows: bool = False
    """`state["rows"]` holds training rows. Saving gives a notice, and reports show their count."""
    collects_training_rows: bool = False
    """Fitting needs the training rows in one process, so it cannot run on a cluster."""
    preserves_scale: bool = False
    """The step only fills, clips or casts values, so earlier steps can still be inverted."""
    sorts_rows: bool = False
    """The step only reorders rows, so `transform` skips it."""
    names_columns_by_value: bool = False
    """The names of the columns that it adds contain values of its input columns."""
    multiplies_rows: bool = False
    """One row can become several, so single records and the scikit-learn adapters refuse it."""
    reference_keys: Collection[ReferenceKey] = ()
    """The reference tables that the step's `Join` ops read."""
    violation_limit: float | str | None = None
    """The count or fraction of rows that may match its ops with `is_rule` before `clean` fails."""
    masks_values: bool = False
    """The values that the step overwrites are secret: no other output of a run may hold them."""
    corrects_values: bool = False
    """The step rewrites strings only to correct them, so the run page may show the old values."""

    default_kinds: tuple[Kind, ...] | None = None
    """The column kinds selected when `columns` is not set. None means `takes()`."""
    requires_numeric: bool | None = None
    """A string column that is numeric except for a few values is an error. None means true if
    `takes()` has "numeric" and not "text"."""
    skips_identifiers: bool = False
    """A selection by type excludes identifiers and codes."""
    named_columns: Collection[str] = ()
    """Columns named by options other than `columns`, which are never skipped as identifiers."""
    excluded_columns: Collection[str] = ()
    """Columns, besides those in `by` and `order_by`, that a selector must not match."""

    reads_all_columns: bool = False
    """The step may read columns that its options do not name."""
    raw_text_columns: Collection[str] = ()
    """Columns that a text reader must leave as strings, unless an earlier step may read them."""
    key_columns: Collection[str] = ()
    """Columns, besides those in `by`, whose values the step compares for equality."""
    replaced_tokens: Collection[str] = ()
    """Strings that the step replaces in its columns, so the reader gives no notice about them."""
