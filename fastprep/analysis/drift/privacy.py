"""Decides what a drift reference may store about a dropped, encoded or rewritten column."""

import hashlib
from collections.abc import Sequence

import polars as pl

from fastprep import ops
from fastprep.core.expressions import get_referenced_columns, is_text
from fastprep.core.frames import build_frame
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.runtime.fit import FittedStep
from fastprep.runtime.private_columns import ColumnVersion, Lineage
from fastprep.runtime.redaction import has_stored_table


@frozen_dataclass
class _Rewrite:
    """The ops with which one step computes a text column from that column alone."""

    name: str
    dtype: pl.DataType
    step_ops: Sequence[ops.Set | ops.Compute]

    def apply(self, text: pl.Series) -> pl.Series:
        frame = build_frame([text.cast(self.dtype, strict=False).alias(self.name)])
        for op in self.step_ops:
            if isinstance(op, ops.Set):
                frame = frame.with_columns(**op.columns)
            else:
                frame = frame.with_columns(op.function(frame.select(**op.inputs)))
        return frame[self.name].alias("").cast(pl.String)


@frozen_dataclass
class ColumnPrivacy:
    """Which values of one input column the drift reference may summarize."""

    rewrites: Sequence[_Rewrite]
    """The ops that produce the summarized values. If empty, the input values are summarized."""
    is_public: bool
    """Whether those values reach the output, and so may be stored and shown."""
    is_used: bool
    """Whether the output depends on them, so that a coarse histogram is worth storing."""
    may_hash: bool
    """Whether an encoder stores them. A digest of any other value could be brute-forced."""

    @classmethod
    def from_lineage(
        cls, name: str, lineage: Lineage, fitted_steps: Sequence[FittedStep]
    ) -> ColumnPrivacy:
        version, rewrites = lineage.sources[name], []
        if version.is_secret:
            return cls((), is_public=False, is_used=False, may_hash=False)
        is_filtered = version.is_filtered
        while version.successor and (rewrite := _get_rewrite(version, lineage, fitted_steps)):
            version = version.successor
            is_filtered |= version.is_filtered
            rewrites.append(rewrite)
        # A filter may reject exactly the values that a mask leaves unchanged.
        is_public = not version.is_private and not (rewrites and is_filtered)
        may_hash = False
        if version.fate == "encoded":
            step_index, current_name = lineage.locate_end(version)
            may_hash = has_stored_table(fitted_steps[step_index].state, current_name)
        return cls(rewrites, is_public, version.is_used, may_hash)

    def rewrite_text(self, text: pl.Series) -> pl.Series:
        """Apply `rewrites`. Nulls are preserved, so that an increase in nulls is detected."""
        rewritten = text.alias("")
        for rewrite in self.rewrites:
            rewritten = rewrite.apply(rewritten)
        return rewritten.zip_with(text.is_not_null(), rewritten.clear(1))


def hash_categories(text: pl.Series) -> pl.Series:
    """Replace each distinct value by a digest that is stable across versions of Polars."""
    categories = text.alias("").drop_nulls().unique()
    digests = [
        hashlib.blake2b(category.encode(), digest_size=8).hexdigest() for category in categories
    ]
    return text.alias("").replace(categories, pl.Series(digests, dtype=pl.String))


def _get_rewrite(
    version: ColumnVersion, lineage: Lineage, fitted_steps: Sequence[FittedStep]
) -> _Rewrite | None:
    """Return None unless a step rewrites `version` from text to text, reading no other column."""
    if version.fate != "rewritten" or not is_text(version.dtype):
        return None
    step_index, name = lineage.locate_end(version)
    fitted_step, trace = fitted_steps[step_index], lineage.steps[step_index]
    available, is_written = {name}, False
    selected: list[ops.Set | ops.Compute] = []
    for op in fitted_step.step.apply(fitted_step.state, fitted_step.build_context(trace.before)):
        if isinstance(op, ops.Set):
            columns = {
                output: value
                for output, value in op.columns.items()
                if get_referenced_columns([value], trace.before.columns) <= available
            }
            if name in op.columns and name not in columns:
                return None
            available = (available - op.columns.keys()) | columns.keys()
            is_written |= name in columns
            selected.append(ops.Set(columns))
        elif isinstance(op, ops.Compute):
            inputs = get_referenced_columns(op.inputs.values(), trace.before.columns)
            if inputs <= available:
                available |= op.outputs.keys()
                selected.append(op)
    stays_text = name in trace.after.columns and is_text(trace.after.columns[name])
    return _Rewrite(name, version.dtype, selected) if is_written and stays_text else None
