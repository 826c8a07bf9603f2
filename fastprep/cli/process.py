"""Interpreter and library settings, which only the command applies because it owns its process."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_ENVIRONMENT_DEFAULTS = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # The default pool releases pages, which is slow.
    "OPENBLAS_THREAD_TIMEOUT": "20",  # Idle threads would spin for a tenth of a second.
    "PYDANTIC_DISABLE_PLUGINS": "__all__",  # Discovery reads every installed package.
    # In fewer arenas, Polars' threads reuse each other's freed pages instead of faulting new ones.
    "_RJEM_MALLOC_CONF": f"oversize_threshold:0,narenas:{((os.process_cpu_count() or 1) + 1) // 2}",
}

# A run uses a fraction of what these packages import. The filter also overrides explicit `lazy`
# statements, so it must accept the packages that have them.
_LAZY_IMPORTERS = {"fastprep", "numpy", "polars", "pyarrow.parquet.core", *sys.stdlib_module_names}
_EAGER_MODULES = {
    "numpy._distributor_init",  # Imported for its side effect of loading BLAS.
    # Error handlers need these when the process can open no more files.
    *("fastprep.errors", "fastprep.messages", "polars.exceptions", "shutil", "string.templatelib"),
}


def configure_process(uses_cluster: bool) -> None:
    # Start-up is mostly imports, whose objects stay alive, so garbage collection is wasted.
    gc.set_threshold(200_000)
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    if not uses_cluster:  # cloudpickle cannot serialize a closure's unresolved lazy imports.
        sys.set_lazy_imports_filter(_is_lazy_import)
        sys.set_lazy_imports("all")


@contextmanager
def skip_teardown() -> Iterator[None]:
    """If the block raises `SystemExit`, end the process without freeing each module and object.

    Threads are still joined, and the exit handlers that the block registers still run.
    """
    exit_status: object = None

    @atexit.register  # Handlers run in reverse order, so this one follows those of the block.
    def exit_immediately() -> None:
        if isinstance(exit_status, int):
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(exit_status)

    try:
        yield
    except SystemExit as request:
        exit_status = request.code
        raise


def _is_lazy_import(importer: str | None, imported: str, names: tuple[str, ...] | None) -> bool:
    # Importing the submodule `col` later would replace its package's unresolved function `col`.
    if names and imported.rpartition(".")[2] in names:
        return False
    if not _EAGER_MODULES.isdisjoint([imported, *(f"{imported}.{name}" for name in names or ())]):
        return False
    return importer in _LAZY_IMPORTERS or (importer or "").partition(".")[0] in _LAZY_IMPORTERS
