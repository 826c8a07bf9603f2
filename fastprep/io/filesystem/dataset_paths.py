"""File names inside an output directory: Hive partition keys, part files and marker files.

Each run that writes a directory has a random generation id, which its part files carry in their
names. The names identify what fastprep wrote, without a manifest that other readers would misread.

In an object store, two generations coexist during a commit, and empty marker files select the
visible one. "incoming" hides a generation. "only" overrides it and hides all other generations.
"partitions" hides the others only in the partitions where its generation has part files.

Polars fails on a directory with any other non-empty file, so metadata is also kept in names: the
input files in an "inputs" marker, and which partition values are strings in each part's name.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from urllib.parse import unquote

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
SUCCESS_MARKER = "_SUCCESS"

_STAGING_SUFFIX = ".fastprep-staging"
_PART_NAME = re.compile(r"part-\d{8,}-fp([0-9a-f]{12})(?:-([sev]+))?\.[a-z.]+")
_STRING, _EMPTY_STRING, _OTHER_TYPE = "sev"
# Spark decodes each escaped byte as one character, so only ASCII is escaped.
_UNSAFE_CHARACTER = re.compile(r"(?=[\x00-\x7f])[^\w .\-]")
_COMMIT_MARKER = re.compile(r"_fastprep-(?:incoming|(only|partitions)-(\d+))-([0-9a-f]{12})")
_INPUT_MARKER = re.compile(r"_fastprep-inputs-([0-9a-f]{12})-(\d+)-([0-9a-f]{16})")

type PartitionKey = tuple[tuple[str, str | None], ...]


def create_generation_id() -> str:
    return os.urandom(6).hex()


def get_staging_name(name: str) -> str:
    """Return the name of the hidden sibling directory in which the output `name` is staged."""
    return f".{name}{_STAGING_SUFFIX}"


def is_staging(name: str) -> bool:
    return name.startswith(".") and name.endswith(_STAGING_SUFFIX)


def is_fastprep_file(name: str) -> bool:
    """Return whether `name` is a part or marker file that fastprep writes."""
    return is_marker(name) or parse_generation(name) is not None


def build_part_name(index: int, generation: str, suffix: str, type_codes: str = "") -> str:
    type_suffix = f"-{type_codes}" if type_codes.strip(_OTHER_TYPE) else ""
    return f"part-{index:08}-fp{generation}{type_suffix}{suffix}"


def get_type_code(value: str | None, is_string: bool) -> str:
    """Return the letter that describes one partition value in a part's name."""
    return _EMPTY_STRING if value == "" else _STRING if is_string else _OTHER_TYPE


def parse_generation(path: str) -> str | None:
    """Return the generation id of a part file, or None for any other file."""
    return match[1] if (match := _PART_NAME.fullmatch(path.rpartition("/")[2])) else None


def is_marker(name: str) -> bool:
    return name == SUCCESS_MARKER or is_commit_marker(name) or parse_input_marker(name) is not None


def is_commit_marker(name: str) -> bool:
    return _COMMIT_MARKER.fullmatch(name) is not None


def build_incoming_marker(generation: str) -> str:
    return f"_fastprep-incoming-{generation}"


def build_commit_marker(generation: str, replaces_partitions: bool) -> str:
    return f"_fastprep-{'partitions' if replaces_partitions else 'only'}-1-{generation}"


def get_marker_rank(name: str) -> int:
    """An "incoming" marker has rank 0. Of the others, the highest rank applies."""
    return int(match[2] or 0) if (match := _COMMIT_MARKER.fullmatch(name)) else 0


def build_input_marker(generation: str, file_count: int, digest: int) -> str:
    return f"_fastprep-inputs-{generation}-{file_count}-{digest:016x}"


def parse_input_marker(name: str) -> tuple[int, int] | None:
    """Return the file count and the digest, or None for any other file."""
    return (int(match[2]), int(match[3], 16)) if (match := _INPUT_MARKER.fullmatch(name)) else None


def select_input_markers(names: Iterable[str], parts: Iterable[str]) -> list[str]:
    """Return the input markers among `names` whose generations wrote any of `parts`."""
    generations = set(map(parse_generation, parts))
    matches = filter(None, map(_INPUT_MARKER.fullmatch, names))
    return [match[0] for match in matches if match[1] in generations]


def list_table_roots(directory: str) -> list[str]:
    """Return the possible table roots of a part in `directory`: it, and each Hive parent."""
    parent, _, name = directory.rpartition("/")
    return [directory, *(list_table_roots(parent) if parent and "=" in name else ())]


def find_hidden_parts(paths: Collection[str]) -> set[str]:
    """Return the parts among `paths` that a marker among `paths` hides."""
    markers: dict[str, list[str]] = defaultdict(list)
    for directory, _, name in (path.rpartition("/") for path in paths):
        if is_commit_marker(name):
            markers[directory].append(name)
    if not markers:
        return set()
    parts = {path: generation for path in paths if (generation := parse_generation(path))}
    generations: dict[tuple[str, PartitionKey], set[str]] = defaultdict(set)
    locations = [
        (path, (root, get_partition_key(path)))
        for path in parts
        for root in list_table_roots(path.rpartition("/")[0])
        if root in markers
    ]
    for path, location in locations:
        generations[location].add(parts[path])
    return {
        path
        for path, location in locations
        if _is_hidden(parts[path], markers[location[0]], generations[location])
    }


def _is_hidden(generation: str, markers: list[str], partition_generations: set[str]) -> bool:
    match = _COMMIT_MARKER.fullmatch(max(markers, key=lambda name: (get_marker_rank(name), name)))
    assert match is not None
    scope, _, committed = match.groups()
    if scope == "only" or (scope == "partitions" and committed in partition_generations):
        return generation != committed
    return build_incoming_marker(generation) in markers


def format_hive_directory(column: str, value: str | None) -> str:
    """Return a Hive directory name, escaped so that `value` cannot act as a path or as null.

    >>> format_hive_directory("town", "../a")
    'town=..%2Fa'
    """
    key = re.sub(r"^[._]", _escape, _UNSAFE_CHARACTER.sub(_escape, column))
    if not value:  # Spark rejects `key=`. The part's name distinguishes "" from null.
        return f"{key}={HIVE_NULL}"
    if value == HIVE_NULL or value.lower() == "null":  # DuckDB reads the latter as null.
        return f"{key}={re.sub('^.', _escape, value)}"
    # Windows drops a final dot or space.
    return f"{key}={re.sub('[. ]$', _escape, _UNSAFE_CHARACTER.sub(_escape, value))}"


def parse_partition(path: str) -> dict[str, str | None]:
    """Return the value of each Hive key in a file's relative `path`."""
    return {key: value for key, value, _ in _parse_keys(path)}


def get_partition_key(path: str) -> PartitionKey:
    return tuple(parse_partition(path).items())


def get_string_keys(path: str) -> frozenset[str]:
    """Return the Hive keys in `path` that fastprep wrote from string columns."""
    return frozenset(key for key, _, type_code in _parse_keys(path) if type_code != _OTHER_TYPE)


def _parse_keys(path: str) -> Iterator[tuple[str, str | None, str]]:
    *directories, name = path.split("/")
    match = _PART_NAME.fullmatch(name)
    # `path` may start above or below the table's root, so the codes align at the end.
    type_codes = (match[2] or "" if match else "").rjust(len(directories), _OTHER_TYPE)
    type_codes = type_codes[len(type_codes) - len(directories) :]
    for directory, type_code in zip(directories, type_codes, strict=True):
        key, equals, value = directory.partition("=")
        if key and equals:
            default = "" if type_code == _EMPTY_STRING else None
            yield unquote(key), default if value == HIVE_NULL else unquote(value), type_code


def _escape(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode())
