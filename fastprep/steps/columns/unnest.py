"""The `Unnest` step."""

from collections.abc import Iterator
from typing import override

import polars as pl
from pydantic import Field

from fastprep.core.schema import TableSchema
from fastprep.errors import UsageError
from fastprep.names import col
from fastprep.ops import Add, Keep, Op
from fastprep.selectors import Columns
from fastprep.step import ColumnStep, Context, State
from fastprep.steps._common.nested import select_nested_columns


class Unnest(ColumnStep):
    """Flatten struct columns, such as nested JSON objects, into one column for each field.

    The fields take the position of their struct, and are named `<column>_<field>`. Structs within
    structs are flattened too. For lists, use `Explode`.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"user": [{"name": "Li", "home": {"city": "Lima"}}], "kg": [2]})
    >>> fp.Recipe(fp.Unnest()).clean(raw).data.columns
    ['user_name', 'user_home_city', 'kg']
    """

    columns: Columns | None = Field(
        default=None,
        kw_only=False,
        description="A name, a list or a selector. By default, all struct columns except the "
        "target and ids.",
    )
    separator: str = Field(default="_", description="The text between a struct's name and a field.")

    @override
    def select_columns(self, table_schema: TableSchema) -> Context:
        context = super().select_columns(table_schema)
        return select_nested_columns(context, table_schema, self.columns, (pl.Struct,))

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        fields: dict[str, pl.Expr] = {}
        output_names = []
        for name, dtype in context.schema.items():
            if name not in context.columns:
                output_names.append(name)
                continue
            for column, value in self._iter_fields(name, col(name), dtype):
                if column in fields:
                    raise UsageError(
                        t"Two fields would be named {column!r}. Choose another `separator`.",
                        code="duplicate_column",
                    )
                fields[column] = value
                output_names.append(column)
        yield Add(fields)
        yield Keep(output_names)

    def _iter_fields(
        self, name: str, value: pl.Expr, dtype: pl.DataType
    ) -> Iterator[tuple[str, pl.Expr]]:
        if not isinstance(dtype, pl.Struct):
            yield name, value
            return
        # The fields are numbered, as Polars would read a name such as `*` as a pattern.
        numbered = value.struct.rename_fields([str(index) for index in range(len(dtype.fields))])
        for index, (field, field_type) in enumerate(pl.Schema(dtype).items()):
            yield from self._iter_fields(
                name + self.separator + field, numbered.struct.field(str(index)), field_type
            )
