"""Defines the `Rename` step."""

from typing import override

from pydantic import Field, field_validator

from fastprep.core.options import Name
from fastprep.errors import UsageError
from fastprep.names import is_hidden
from fastprep.step import Context, State
from fastprep.steps.columns._renaming import RenamingStep


class Rename(RenamingStep):
    """Rename columns simultaneously, so that two can swap. The target and ids keep their roles.

    >>> import fastprep as fp, polars as pl
    >>> fp.Recipe(fp.Rename({"wt": "kg"})).clean(pl.DataFrame({"wt": [2.5]})).data.columns
    ['kg']
    """

    names: dict[Name, Name] = Field(
        kw_only=False, description="A mapping from old names to new names."
    )

    @field_validator("names")
    @classmethod
    def _validate_new_names(cls, names: dict[str, str]) -> dict[str, str]:
        if any(not new or is_hidden(new) for new in names.values()):
            raise ValueError("A new name must be printable text")
        return names

    @override
    def get_renames(self, state: State, context: Context) -> dict[str, str]:
        renames = dict(zip(context.match_columns(self.names), self.names.values(), strict=True))
        if len(renames) < len(self.names):
            raise UsageError(
                t"Two keys of `names` match the same column. List each column once.",
                code="duplicate_column",
            )
        return renames
