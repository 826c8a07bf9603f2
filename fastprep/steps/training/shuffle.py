"""The `Shuffle` step."""

from collections.abc import Iterator
from typing import override

from pydantic import Field

from fastprep.core.expressions import build_shuffle_key
from fastprep.core.options import Seed
from fastprep.ops import Op, Sort
from fastprep.step import Context, State, Step, Traits


class Shuffle(Step):
    """Shuffle the training rows. The order depends only on `seed`.

    Only `recipe.clean` shuffles.

    >>> import fastprep as fp, polars as pl
    >>> fp.Recipe(fp.Shuffle()).clean(pl.DataFrame({"n": [1, 2, 3, 4]})).data["n"].to_list()
    [2, 3, 1, 4]
    """

    seed: Seed = Field(default=0, kw_only=False)

    @property
    @override
    def traits(self) -> Traits:
        return Traits(training_only=True)

    @override
    def train(self, state: State, context: Context) -> Iterator[Op]:
        yield Sort(build_shuffle_key(self.seed))
