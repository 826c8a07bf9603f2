"""Names and orders the columns that a step derives from other columns."""

from collections.abc import Collection, Iterable, Mapping


def make_unique_names(names: Iterable[str], used_names: set[str]) -> list[str]:
    """Make `names` unique with the suffixes `_2`, `_3`..., and add them to `used_names`."""
    unique_names = []
    for name in names:
        unique_name, number = name, 1
        while unique_name in used_names:
            number += 1
            unique_name = f"{name}_{number}"
        used_names.add(unique_name)
        unique_names.append(unique_name)
    return unique_names


def order_new_columns(
    columns: Iterable[str], derived_columns: Mapping[str, Collection[str]], keep: bool
) -> list[str]:
    """Return `columns`, each replaced by its derived columns or, if `keep`, followed by them."""
    ordered = []
    for name in columns:
        if keep or name not in derived_columns:
            ordered.append(name)
        ordered.extend(derived_columns.get(name, ()))
    return ordered
