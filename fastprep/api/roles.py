"""Validates the `target` and `ids` arguments of the public calls."""

from fastprep.core.options import Name, Names, Options


class Roles(Options):
    """The columns that are not features."""

    target: Name | None = None
    ids: Names = ()
