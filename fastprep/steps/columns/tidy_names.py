"""Defines the `TidyNames` step."""

from collections import Counter
from typing import Literal, override

import polars as pl
from pydantic import Field

from fastprep.core.state_format import StateFormat
from fastprep.step import ColumnStep, Context, State
from fastprep.steps._common.patterns import strip_accents
from fastprep.steps.columns._renaming import RenamingStep

_SYMBOL_REPLACEMENTS = {"%": " percent ", "#": " number ", "&": " and ", "'": "", "’": ""}
_WORD_BOUNDARY_PATTERNS = (r"([\p{Ll}\d])(\p{Lu})", r"(\p{Lu})(\p{Lu}\p{Ll}{2})")


class TidyNames(ColumnStep, RenamingStep):
    """Normalize column names to one case style, without spaces, punctuation or accents.

    `%`, `#` and `&` become words. A duplicate name gets a numeric suffix. As in any step, the
    target and ids are skipped unless they are named.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"Unit Price (€)": [2], "customerID": [7], "Größe %": [1]})
    >>> fp.Recipe(fp.TidyNames()).clean(raw).data.columns
    ['unit_price', 'customer_id', 'grosse_percent']
    """

    method: Literal["snake", "upper", "camel", "pascal"] = Field(
        default="snake", description="`unit_price`, `UNIT_PRICE`, `unitPrice` or `UnitPrice`."
    )

    state_format = StateFormat(templates={"names": "becomes {!r}"})

    @property
    @override
    def learns(self) -> bool:
        return False

    @override
    def get_renames(self, state: State, context: Context) -> dict[str, str]:
        return {old: new for old, new in state["names"].items() if old in context.schema}

    @override
    def fit(self, context: Context) -> State:
        normalized = dict(
            zip(context.columns, map(self._join_words, _split_words(context.columns)), strict=True)
        )
        renames = {old: new for old, new in normalized.items() if new != old}
        used_names, reserved_names = (
            context.schema.keys() - renames.keys(),
            set(normalized.values()),
        )
        collision_counts = Counter[str]()
        for old, new in renames.items():
            name = new
            while name in used_names or (name != new and name in reserved_names):
                collision_counts[new] += 1
                name = f"{new}_{collision_counts[new] + 1}"
            renames[old] = name
            used_names.add(name)
        return {"names": renames}

    def _join_words(self, words: list[str]) -> str:
        words = words or ["column"]
        if self.method in ("snake", "upper"):
            return "_".join(words) if self.method == "snake" else "_".join(words).upper()
        first = words[0] if self.method == "camel" else words[0].capitalize()
        return first + "".join(map(str.capitalize, words[1:]))


def _split_words(names: tuple[str, ...]) -> list[list[str]]:
    text = strip_accents(pl.first()).str.replace_many(
        list(_SYMBOL_REPLACEMENTS), list(_SYMBOL_REPLACEMENTS.values())
    )
    for pattern in _WORD_BOUNDARY_PATTERNS:
        text = text.str.replace_all(pattern, "${1} ${2}")
    words = text.str.to_lowercase().str.extract_all(r"[\p{L}\p{M}\p{N}]+")
    return pl.Series(names, dtype=pl.String).to_frame().select(words).to_series().to_list()
