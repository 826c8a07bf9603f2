"""The typed keywords that every public call accepts. Importing this module loads no library."""

import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypedDict

from fastprep.core.read_keywords import Flag, ReadKeywords
lazy from fastprep.engine.memory.budget import Budget
lazy from fastprep.engine.scheduling.runner import Progress

# Aliases are evaluated on use, so the command line can read the flags without importing Polars.
type MemoryLimit = int | str | Budget
type ProgressCallback = Callable[[Progress], None]


class RunKeywords(TypedDict, total=False):
    """The resources and secrets of a run. Only `references` and `mask_key` affect its result."""

    memory: Annotated[
        MemoryLimit | None,
        Flag("The peak memory, such as 2GB. The default is half of the free memory.", "SIZE"),
    ]
    threads: Annotated[
        int | None, Flag("The maximum number of concurrent tasks. The default is the core count.")
    ]
    temp_dir: Annotated[
        str | os.PathLike[str] | None,
        Flag("The directory or object-store prefix for temporary files.", "DIRECTORY"),
    ]
    cluster: Annotated[object, Flag("Run on the Dask scheduler at this address.", "ADDRESS")]
    storage_options: Annotated[
        dict[str, Any] | None,
        Flag("A setting of the object store.", "KEY=VALUE", ("--storage-option",), True),
    ]
    references: Annotated[
        Mapping[str, object] | None,
        Flag("A reference table that the recipe names.", "NAME=PATH", ("--reference",), True),
    ]
    progress: ProgressCallback | None
    mask_key: str | bytes | None  # No flag: other users can read the arguments of a process.


class DatabaseKeywords(TypedDict, total=False):
    """What to read from a database URI. A recipe can't set these, since it runs no code."""

    table: Annotated[str | None, Flag("The table to read from a database URI.", "NAME")]
    query: Annotated[str | None, Flag("The SQL query to read from a database URI.", "SQL")]


class Keywords(ReadKeywords, DatabaseKeywords, RunKeywords, total=False):
    """The read options and the run options."""
