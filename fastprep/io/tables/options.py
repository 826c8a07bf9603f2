"""Validates how a load changes its table: `mode`, `key`, `order_by` and `new_columns`."""

from collections.abc import Collection

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import UsageError, suggest_choices
from fastprep.messages import Option

INCREMENTAL_MODES = ("append", "upsert")
_CHOICES = {
    "mode": ("replace", "replace_partitions", *INCREMENTAL_MODES),
    "new_columns": ("raise", "add"),
}


@frozen_dataclass
class LoadOptions:
    """The arguments of `clean` and `transform` that apply to a Delta or database table."""

    mode: str | None = None
    key: tuple[str, ...] = ()
    order_by: tuple[str, ...] = ()
    new_columns: str = "raise"
    partition_by: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None and value not in choices:
                raise UsageError(
                    t"{Option(name)} can't be {value!r}. {suggest_choices(str(value), choices)}",
                    code=f"invalid_{name}",
                )
        if self.mode == "upsert" and not self.key:
            raise UsageError(
                t"{Option('mode', 'upsert')} needs {Option('key')}: the columns that identify "
                t"a row.",
                code="key_required",
            )
        if self.mode != "upsert" and (self.key or self.order_by):
            raise UsageError(
                t"{Option('key')} and {Option('order_by')} apply only to "
                t"{Option('mode', 'upsert')}. Set that mode, or omit them.",
                code="conflicting_options",
            )

    @property
    def is_incremental(self) -> bool:
        """Whether the load skips the input files that the table has recorded."""
        return self.mode in INCREMENTAL_MODES

    def validate_columns(self, columns: Collection[str]) -> None:
        for option in ("key", "order_by", "partition_by"):
            for column in getattr(self, option):
                if column not in columns:
                    raise UsageError(
                        t"{Option(option)} names {column!r}, but the output has no such column. "
                        t"{suggest_choices(column, columns)}",
                        code="unknown_column",
                    )
