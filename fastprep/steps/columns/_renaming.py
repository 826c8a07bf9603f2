"""The base class of steps that rename columns."""

from collections.abc import Iterator
from typing import override

from fastprep.core.expressions import Schema
from fastprep.ops import Op, Relabel
from fastprep.step import Context, State, Step


class RenamingStep(Step, abstract=True):
    """A step that renames columns, and restores the original names in `invert`."""

    def get_renames(self, state: State, context: Context) -> dict[str, str]:
        """Return the new name of each renamed column, by its old name."""
        raise NotImplementedError

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        yield Relabel(self.get_renames(state, context))

    @override
    def invert(self, state: State, context: Context, present: Schema) -> Iterator[Op]:
        renames = self.get_renames(state, context)
        yield Relabel({new: old for old, new in renames.items() if new in present})
