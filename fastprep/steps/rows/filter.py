"""The `Filter` step."""

from collections.abc import Iterator
from typing import Literal, override

from pydantic import Field

from fastprep.ops import Op, Reject
from fastprep.step import Context, State, Step
from fastprep.steps._common.formulas import (
    Formula,
    compile_condition,
    format_formula,
    uses_local_time,
)
from fastprep.steps._common.reasons import format_reason


class Filter(Step):
    """Keep the rows that meet a condition, or drop them.

    NaN is missing, and a comparison with a missing value is neither true nor false. As in SQL,
    such a row does not meet the condition.

    >>> import fastprep as fp, polars as pl
    >>> raw = pl.DataFrame({"age": [12, 40, None]})
    >>> fp.Recipe(fp.Filter("age >= 18")).clean(raw).data["age"].to_list()
    [40]
    """

    condition: Formula = Field(kw_only=False, description="SQL, such as `age >= 18`.")
    action: Literal["keep", "drop"] = Field(
        default="keep", description="Whether to keep or drop the rows that meet the condition."
    )

    @override
    def needs_local_time(self, name: str) -> bool:
        return uses_local_time(self.condition, name)

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        condition = compile_condition(self.condition, context.schema)
        is_met = condition.value.fill_null(False)
        outcome = "does not meet" if self.action == "keep" else "meets"
        reason = format_reason(condition.columns, f"{outcome} {format_formula(self.condition)}")
        yield from condition.ops
        yield Reject(~is_met if self.action == "keep" else is_met, reason)
