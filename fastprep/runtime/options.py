"""Validates the keywords of a public call, and separates run options from read options."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import field, fields
from typing import Any

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.options import validate_options
from fastprep.errors import UsageError, suggest_choices
from fastprep.io.filesystem.discovery import PathLike
from fastprep.io.read import ReadOptions
from fastprep.messages import Option
from fastprep.runtime.keywords import MemoryLimit, ProgressCallback

TARGET_HINT = (
    "Keep the target as a column of the table, and name it: Recipe(..., target='churned'). "
    "For X and y, use fastprep.sklearn."
)


@frozen_dataclass
class RunOptions:
    """The values of `RunKeywords` and `DatabaseKeywords`."""

    memory: MemoryLimit | None = None
    """The peak memory, in bytes or as text such as "2GB". The default is half of what is free."""
    threads: int | None = None
    """The maximum number of concurrent tasks. `POLARS_MAX_THREADS` limits Polars itself."""
    temp_dir: PathLike | None = None
    """The directory for temporary files."""
    cluster: object = None
    """A Dask client, or the address of a scheduler, to run on."""
    storage_options: dict[str, Any] | None = field(default=None, repr=False)
    """The credentials and settings of the object store."""
    table: str | None = None
    """The table to read from a database URI, as `name` or `schema.name`."""
    query: str | None = field(default=None, repr=False)
    """The SQL query to read from a database URI."""
    progress: ProgressCallback | None = None
    """Called with a `Progress` as each pass starts, advances and ends."""
    mask_key: str | bytes | None = field(default=None, repr=False)
    """The secret key of `Mask`. The default is the environment variable `FASTPREP_MASK_KEY`."""
    references: Mapping[str, object] | None = field(default=None, repr=False)
    """The frame or path of each reference table that `Lookup` or `Rule` names."""

    @property
    def reference_paths(self) -> list[PathLike]:
        return [path for data in (self.references or {}).values() for path in get_input_paths(data)]

    def __post_init__(self) -> None:
        if not isinstance(self.references, Mapping | None):
            raise UsageError(
                t"{Option('references')} must map each name to a table, as in "
                t"{{'customers': 'customers.parquet'}}.",
                code="invalid_references",
            )
        if self.threads is None:
            return
        if type(self.threads) is not int or self.threads < 1:
            raise UsageError(
                t"{Option('threads')} must be a positive integer, not {self.threads!r}.",
                code="invalid_threads",
            )
        if self.cluster is not None:
            raise UsageError(
                t"{Option('threads')} applies to local runs only. With {Option('cluster')}, set "
                t"the thread count of the Dask workers instead.",
                code="threads_with_cluster",
            )


_RUN_OPTION_NAMES = tuple(option.name for option in fields(RunOptions))


def split_options(
    options: Mapping[str, Any],
    read: ReadOptions | None = None,
    caller: Callable[..., object] | None = None,
) -> tuple[RunOptions, ReadOptions]:
    """Return the run options in `options`, and its read options applied on top of `read`.

    The error for an unknown keyword also suggests the parameters of `caller`.
    """
    run_values = {name: options[name] for name in _RUN_OPTION_NAMES if name in options}
    read_values = {name: value for name, value in options.items() if name not in run_values}
    for name in read_values:
        if name not in ReadOptions.model_fields:
            hint = _suggest_option(name, caller)
            raise UsageError(t"There is no option {name!r}. {hint}", code="unknown_option")
    if read is None:
        read = validate_options(ReadOptions, read_values, "read")
    elif read_values:
        recipe_values = {name: getattr(read, name) for name in read.model_fields_set}
        read = validate_options(ReadOptions, recipe_values | read_values, "read")
    return RunOptions(**run_values), read


def get_input_paths(data: object) -> list[PathLike]:
    """Return the paths and glob patterns in `data`. A frame has none."""
    items = data if isinstance(data, list | tuple) else [data]
    return [item for item in items if isinstance(item, str | os.PathLike)]


def _suggest_option(name: str, caller: Callable[..., object] | None) -> str:
    if name == "y":
        return TARGET_HINT
    parameters = inspect.signature(caller).parameters.values() if caller else ()
    own_names = [
        parameter.name for parameter in parameters if parameter.default is not parameter.empty
    ]
    return suggest_choices(name, [*own_names, *ReadOptions.model_fields, *_RUN_OPTION_NAMES])
