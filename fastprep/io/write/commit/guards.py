"""Rejects an output that would overwrite an input or another output, or be read as an input."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from fastprep.errors import FastprepError, UsageError
from fastprep.io.filesystem import dataset_paths
from fastprep.io.filesystem.discovery import PathPattern, find_files
from fastprep.io.filesystem.object_store import ObjectStore, StorageOptions, is_url

type PathComponents = tuple[str, ...]


class OverlapGuard:
    def __init__(self, inputs: Sequence[str], storage_options: StorageOptions) -> None:
        self._inputs = inputs
        self._options = storage_options
        self._outputs: list[str] = []
        self._get_spellings = cache(self._list_spellings)

    def add_output(
        self, path: str, part_suffix: str | None = None, partition_columns: Sequence[str] = ()
    ) -> None:
        """Validate and record an output: a file, or a directory of `part_suffix` files."""
        for other in self._outputs:
            if self._is_within(path, other) or self._is_within(other, path):
                raise UsageError(
                    t"The outputs {other} and {path} are the same, or one is inside the other. "
                    t"Give each output a separate path.",
                    code="overlapping_outputs",
                )
        self._outputs.append(path)
        if path == "-":
            return
        part: PathComponents = ()
        if part_suffix:
            directories = (
                dataset_paths.format_hive_directory(column, "0") for column in partition_columns
            )
            part = (*directories, dataset_paths.build_part_name(0, "0" * 12, part_suffix))
        for spec in self._inputs:
            if overwritten_input := self._find_overwritten_input(spec, path):
                raise UsageError(
                    t"The output {path} would replace the input {overwritten_input}. "
                    t"Choose another output.",
                    code="output_overwrites_input",
                )
            if self._would_be_read_as_input(spec, path, part):
                raise UsageError(
                    t"The next run would read the output {path} as part of the input {spec}. "
                    t"Put the output elsewhere, or narrow the input.",
                    code="output_inside_input",
                )

    def _is_within(self, inner: str, outer: str) -> bool:
        if "-" in (inner, outer):
            return inner == outer
        return any(True for _ in self._iter_relative_paths(inner, outer)) or _is_same_file(
            inner, outer
        )

    def _find_overwritten_input(self, spec: str, output: str) -> str | None:
        if spec == "-":
            return "on standard input" if _is_same_file(0, output) else None
        if self._is_within(spec, output):
            return spec
        is_multi_file = not (is_url(spec) or os.path.isfile(spec))
        if is_multi_file and not is_url(output) and os.path.exists(output):
            with suppress(FastprepError):  # The reader reports a missing input.
                files = (file.path for file in find_files(spec))
                return next((file for file in files if self._is_within(file, output)), None)
        return None

    def _would_be_read_as_input(self, spec: str, output: str, part: PathComponents) -> bool:
        if spec == "-" or os.path.isfile(spec):
            return False
        search = PathPattern(spec)
        return any(
            search.matches((*names, *part))
            for names in self._iter_relative_paths(output, search.root or ".")
        )

    def _iter_relative_paths(self, path: str, root: str) -> Iterator[PathComponents]:
        """Yield `path` relative to `root`, with and without symbolic links resolved."""
        for root_components in self._get_spellings(root):
            for components in self._get_spellings(path):
                if components[: len(root_components)] == root_components:
                    yield components[len(root_components) :]

    def _list_spellings(self, path: str) -> set[PathComponents]:
        if is_url(path):
            store = ObjectStore.from_url(path, self._options)
            return {(store.service + ":", *store.to_key(path).split("/"))}
        parent, name = os.path.split(os.path.abspath(path))
        resolved_paths = (os.path.join(os.path.realpath(parent), name), os.path.realpath(path))
        return {
            tuple(os.path.normcase(spelling).rstrip(os.sep).split(os.sep))
            for spelling in (os.path.abspath(path), *resolved_paths)
        }


def _is_same_file(first: str | int, other: str) -> bool:
    try:
        return os.path.samestat(os.stat(first), os.stat(other))
    except OSError:
        return False
