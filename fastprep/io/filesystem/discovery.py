"""Expands a path, glob, directory or list into input files, on disk or in an object store."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
lazy from urllib.request import url2pathname

from fastprep.errors import UsageError, suggest_closest
from fastprep.io.filesystem import dataset_paths
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.filesystem.files import InputFile, LocalFile, RemoteFile, create_changed_error
from fastprep.io.filesystem.object_store import ObjectInfo, ObjectStore, StorageOptions, is_url
from fastprep.io.formats import SUFFIXES

type PathLike = str | os.PathLike[str]
type PathComponents = tuple[str, ...]

_GLOB_CHARACTER = re.compile(r"[*?[]")
_LISTING_ATTEMPTS = 4


def find_files(
    data: PathLike | Iterable[PathLike],
    storage_options: StorageOptions = None,
    suffixes: Collection[str] | None = None,
) -> list[InputFile]:
    """Return the files of `data`. A list keeps its order; other matches sort in natural order."""
    specs = [data] if isinstance(data, str | os.PathLike) else list(data)
    if not specs:
        raise create_no_inputs_error()
    return [
        file
        for spec in specs
        for file in _expand_path(normalize_path(spec), storage_options, suffixes)
    ]


def create_no_inputs_error() -> UsageError:
    return UsageError("The list of inputs is empty. Give at least one file.", code="no_inputs")


def read_text(path: PathLike, storage_options: StorageOptions = None) -> str:
    """Return the content of one UTF-8 file, such as a recipe."""
    path = normalize_path(path)
    if not is_url(path) and os.path.exists(path) and not os.path.isdir(path):
        # `path` may be a pipe, whose size is unknown.
        with translate_os_errors(f"reading {path}"), open(path, "rb") as stream:
            data = stream.read()
    elif file := _find_single_file(path, storage_options):
        data = file.read(0, file.size)
    else:
        raise _create_not_found_error(path)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(
            t"Line {line} of {path} is not UTF-8. Save it as UTF-8.", code="invalid_encoding"
        ) from error


def is_file(path: PathLike, storage_options: StorageOptions = None) -> bool:
    path = normalize_path(path)
    return (
        _find_single_file(path, storage_options) is not None
        if is_url(path)
        else os.path.isfile(path)
    )


def normalize_path(path: PathLike) -> str:
    """Return `path` as a string, with `~` and `file://` resolved."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
        raise UsageError(
            t"{path!r} is not a path. Give the name of a file or directory.", code="invalid_path"
        )
    text = os.fspath(path)
    if text.startswith("file://"):
        return url2pathname(text.removeprefix("file://"))
    return os.path.expanduser(text)


class PathPattern:
    """A directory or glob, split into a literal `root` and a `pattern` for the paths below it."""

    def __init__(self, spec: str, suffixes: Collection[str] | None = None) -> None:
        self.suffixes = tuple(suffixes or SUFFIXES)
        names = spec.replace(os.sep, "/").rstrip("/").split("/")
        literal_count = len(names)
        for index, name in enumerate(names):
            if _GLOB_CHARACTER.search(name) and not os.path.isdir("/".join(names[: index + 1])):
                literal_count = index
                break
        self.root = "".join(name + "/" for name in names[:literal_count])
        self.pattern = tuple(name for name in names[literal_count:] if name not in ("", "."))

    def matches(self, names: Sequence[str], *, is_directory: bool = False) -> bool:
        """Return whether the relative path `names` is selected, or may contain a selected file."""
        return self._matches(self.pattern, tuple(names), is_directory)

    def _matches(self, pattern: PathComponents, names: PathComponents, is_directory: bool) -> bool:
        if not names:
            return is_directory or not pattern
        if not pattern or pattern == ("**",):
            visible = not any(name.startswith((".", "_")) and "=" not in name for name in names)
            return visible and (is_directory or names[-1].lower().endswith(self.suffixes))
        component_pattern, name = pattern[0], names[0]
        if component_pattern == "**" and self._matches(pattern[1:], names, is_directory):
            return True
        if name.startswith(".") and not component_pattern.startswith("."):
            return False
        if component_pattern == "**":
            return self._matches(pattern, names[1:], is_directory)
        is_match = (
            name == component_pattern
            or fnmatchcase(name, component_pattern)
            or fnmatchcase(_lowercase_suffix(name), _lowercase_suffix(component_pattern))
        )
        if not is_match or dataset_paths.is_marker(name):
            return False
        return self._matches(pattern[1:], names[1:], is_directory)


def _lowercase_suffix(name: str) -> str:
    """Lowercase the file extension, so that `*.csv` also matches `MAY.CSV`."""
    return re.sub(r"(\.\w+){1,2}$", lambda match: match[0].lower(), name)


def _expand_path(
    spec: str, options: StorageOptions, suffixes: Collection[str] | None
) -> list[InputFile]:
    if file := _find_single_file(spec, options):
        return [file]
    search = PathPattern(spec, suffixes)
    if is_url(spec):
        files = _list_remote_files(ObjectStore.from_url(spec, options), spec, search)
    else:
        files = _list_local_files(spec, search)
    if not files:
        if search.pattern:
            raise UsageError(
                t"No file matches {spec}. Check the pattern and the working directory.",
                code="no_matching_files",
            )
        if not os.path.isdir(spec):
            raise _create_not_found_error(spec)
        raise UsageError(
            t"The directory {spec} holds no table files, such as .csv or .parquet. "
            t"To read other files, give a pattern such as {os.path.join(spec, '*.txt')}.",
            code="no_matching_files",
        )
    for names, file in files.items():
        file.partitions = dataset_paths.parse_partition(path := "/".join(names))
        file.string_keys = dataset_paths.get_string_keys(path)
    return [files[names] for names in sorted(files, key=_get_natural_sort_key)]


def _find_single_file(path: str, options: StorageOptions) -> InputFile | None:
    if is_url(path):
        store = ObjectStore.from_url(path, options)
        if path.endswith("/") or "*" in path:
            return None
        with store.translate_errors(f"looking for {path}"):
            info = store.get_info(path)
        return RemoteFile.from_info(info, store) if info else None
    try:
        mode = os.stat(path).st_mode
    except PermissionError as error:
        raise UsageError(
            t"You have no permission to access {path}. Check its parent directories.",
            code="permission_denied",
        ) from error
    except OSError:
        return None
    if stat.S_ISDIR(mode):
        return None
    if not stat.S_ISREG(mode):
        raise UsageError(
            t"{path} is a pipe or a device. Send it to standard input, and give - as the path.",
            code="not_a_regular_file",
        )
    return LocalFile.from_path(path)


def _create_not_found_error(path: str) -> UsageError:
    directory, name = os.path.split(path)
    hint = ""
    if (
        not is_url(path)
        and os.access(directory or ".", os.R_OK)
        and os.path.isdir(directory or ".")
    ):
        hint = suggest_closest(
            name, (other for other in os.listdir(directory or ".") if other != name)
        )
    return UsageError(t"There is no file {path}. {hint or 'Check the path.'}", code="no_such_file")


def _get_natural_sort_key(names: PathComponents) -> tuple[list[list[str | int]], PathComponents]:
    """Return a key that compares digit runs as numbers, so that day2 sorts before day10."""
    keys: list[list[str | int]] = []
    for name in names:
        tokens = re.split(r"([0-9]+)", name.casefold())
        keys.append([int(token) if index % 2 else token for index, token in enumerate(tokens)])
    return keys, names


def _list_local_files(spec: str, search: PathPattern) -> dict[PathComponents, InputFile]:
    if not os.path.isdir(search.root or "."):
        return {}
    for _ in range(_LISTING_ATTEMPTS):
        directory_inodes: dict[str, int] = {}
        with translate_os_errors(f"listing {spec}"):
            try:
                files = dict(_walk_directory(search, (), (), directory_inodes))
                # A concurrent commit swaps a directory, which changes its inode.
                if all(
                    os.stat(directory).st_ino == inode
                    for directory, inode in directory_inodes.items()
                ):
                    return files
            except FileNotFoundError as error:
                if os.path.islink(error.filename):
                    raise UsageError(
                        t"{error.filename} is a broken symbolic link. Repair or remove it.",
                        code="broken_link",
                    ) from error
    raise create_changed_error(spec, "listed")


def _walk_directory(
    search: PathPattern,
    names: PathComponents,
    ancestor_ids: tuple[tuple[int, int], ...],
    directory_inodes: dict[str, int],
) -> Iterator[tuple[PathComponents, InputFile]]:
    directory = search.root + "/".join(names) or "."
    status = os.stat(directory)
    if (identity := (status.st_dev, status.st_ino)) in ancestor_ids:  # A symbolic link cycle.
        return
    directory_inodes[directory] = status.st_ino
    for entry in list(os.scandir(directory)):
        child_names = (*names, entry.name)
        if not search.matches(child_names, is_directory=entry.is_dir()):
            continue
        if entry.is_dir():
            yield from _walk_directory(
                search, child_names, (*ancestor_ids, identity), directory_inodes
            )
        else:
            yield child_names, LocalFile.from_path(search.root + "/".join(child_names))


def _list_remote_files(
    store: ObjectStore, spec: str, search: PathPattern
) -> dict[PathComponents, InputFile]:
    if not store.to_key(search.root):
        raise UsageError(
            t"{spec} does not name a single bucket. Use patterns only after the bucket name.",
            code="invalid_url",
        )
    with store.translate_errors(f"listing {spec}"):
        literal_prefix = spec.rstrip("/") + "/"
        if search.pattern and "*" not in spec and store.list_objects(literal_prefix):
            search.root, search.pattern = literal_prefix, ()
        start = len(search.root)
        return {
            names: RemoteFile.from_info(info, store)
            for info in _list_visible_objects(store, search.root, spec)
            if search.matches(names := tuple(info.url[start:].split("/")))
            and (info.size or store.get_info(info.url))  # It may be a directory marker.
        }


def _list_visible_objects(store: ObjectStore, root: str, spec: str) -> list[ObjectInfo]:
    """Return the objects below `root`, except the part files that a commit marker hides."""
    previous_listing: set[str] = set()
    for _ in range(_LISTING_ATTEMPTS + 1):
        objects = store.list_objects(root)
        listing = {info.url for info in objects if dataset_paths.parse_generation(info.name)}
        if not listing:
            return objects
        parent_roots = dataset_paths.list_table_roots(root.rstrip("/"))[1:]
        parent_objects = (
            info for url in parent_roots for info in store.list_objects(url, recursive=False)
        )
        listing |= {
            info.url for info in (*objects, *parent_objects) if dataset_paths.is_marker(info.name)
        }
        # A listing is not atomic. Two equal listings are a consistent snapshot.
        if listing == previous_listing:
            hidden_parts = dataset_paths.find_hidden_parts(listing)
            return [info for info in objects if info.url not in hidden_parts]
        previous_listing = listing
    raise create_changed_error(spec, "listed")
