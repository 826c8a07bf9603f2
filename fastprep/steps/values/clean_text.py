"""The `CleanText` step."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Literal, override

import polars as pl
from pydantic import Field

from fastprep.names import col
from fastprep.ops import Op
from fastprep.selectors import Kind
from fastprep.step import Context, RewritingStep, State, Traits
from fastprep.steps._common.distinct import map_distinct_strings
from fastprep.steps._common.patterns import (
    Pattern,
    collapse_whitespace,
    has_capture_group,
    strip_accents,
)

# Zero-width joiners are kept, because Persian, Indic scripts and emoji need them.
_INVISIBLE = ["\u200b", "\u2060", "\ufeff", "\u00ad"]
# U+FDD0 is a noncharacter, which Unicode reserves for internal use.
_PLACEHOLDER = "\ufdd0X"


class CleanText(RewritingStep):
    """Normalize text: whitespace, letter case, accents and regular expression replacements.

    The options apply in the order `extract`, `remove`, `replace`, `accents`, `case`, `spaces`. A
    value that ends up empty becomes missing. Patterns support no look-around or back-references.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"city": ["  São   PAULO!", "?"]})
    >>> step = fp.CleanText(case="title", accents="strip", remove="[!?]")
    >>> fp.Recipe(step).clean(raw).data["city"].to_list()
    ['Sao Paulo', None]
    """

    spaces: Literal["collapse", "trim", "remove", "keep"] = Field(
        default="collapse",
        description="`collapse` trims, and replaces each run of whitespace with one space. It and "
        "`remove` also drop zero-width spaces and soft hyphens.",
    )
    case: Literal["keep", "lower", "upper", "title"] = Field(
        default="keep", description="The letter case to convert to."
    )
    accents: Literal["keep", "strip"] = Field(
        default="keep",
        description="`strip` removes diacritics from Latin and Greek letters, such as `é` and `ø`.",
    )
    extract: Pattern | None = Field(
        default=None, description="Keep only the first match of this pattern, or its first group."
    )
    remove: Pattern | None = Field(default=None, description="Delete every match of this pattern.")
    replace: dict[Pattern, str] = Field(
        default={},
        description=r"Patterns, in order, each with its replacement. `\1` or `$1` is a group.",
    )

    @property
    @override
    def traits(self) -> Traits:
        # A pattern can remove or mask part of a value.
        return Traits(corrects_values=not (self.extract or self.remove or self.replace))

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("text",)

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        keeps_ascii = "".join(self.replace.values()).isascii()
        clean = partial(
            _clean_series, self._build_expression(False), self._build_expression(keeps_ascii)
        )
        cleaned_columns = {}
        for name in context.columns:
            text = col(name).map_batches(clean, pl.String, is_elementwise=True)
            cleaned_columns[name] = (
                text if context.schema[name] == pl.String else text.cast(pl.Categorical)
            )
        yield self.rewrite(cleaned_columns, materialize=True)

    def _build_expression(self, is_ascii: bool) -> pl.Expr:
        text = pl.first()
        if self.extract is not None:
            text = text.str.extract(self.extract, int(has_capture_group(self.extract)))
        if self.remove is not None:
            text = text.str.replace_all(self.remove, "")
        for pattern, replacement in self.replace.items():
            text = text.str.replace_all(
                f"(?:{pattern})", _to_polars_replacement(replacement, has_capture_group(pattern))
            )
        if self.accents == "strip" and not is_ascii:
            text = strip_accents(text)
        if self.case == "title":
            text = _to_title_case(text)
        elif self.case != "keep":
            text = getattr(text.str, f"to_{self.case}case")()
        if self.spaces == "collapse":
            return collapse_whitespace(
                text if is_ascii else text.str.replace_many(_INVISIBLE, [""])
            )
        if self.spaces == "remove":
            return text.str.replace_all(rf"[\s{''.join(_INVISIBLE)}]+", "")
        return text.str.strip_chars() if self.spaces == "trim" else text


def _to_title_case(text: pl.Expr) -> pl.Expr:
    """Capitalize each word, as in `Mary's`, `3rd` and `O'Brien`.

    Polars starts a word after every non-letter. Where the word continues, a placeholder letter
    takes the capital instead, and is then removed.
    """
    return (
        text.str.replace_all(r"([\p{N}\p{M}]|\b['’])(\p{L})", f"${{1}}{_PLACEHOLDER}${{2}}")
        .str.replace_all(rf"(?i)\b([dlo]['’]){_PLACEHOLDER}(\p{{L}}{{2}})", "${1}${2}")
        .str.to_titlecase()
        .str.replace_all(_PLACEHOLDER, "", literal=True)
    )


def _clean_series(
    general_expression: pl.Expr, ascii_expression: pl.Expr, series: pl.Series
) -> pl.Series:
    def clean(distinct: pl.Series) -> pl.DataFrame:
        empty_to_null = pl.when(pl.first().str.len_bytes() > 0).then(pl.first())
        is_ascii = distinct.str.len_bytes().equals(distinct.str.len_chars())
        return (
            distinct.to_frame()
            .select_seq(ascii_expression if is_ascii else general_expression)
            .select_seq(empty_to_null)
        )

    return map_distinct_strings(clean, series).to_series()


def _to_polars_replacement(replacement: str, has_groups: bool) -> str:
    """Convert `\\1` and `$1` to Polars' `${1}`, and escape any other `$`."""
    if not has_groups:
        return replacement.replace("$", "$$")
    return re.sub(
        r"[\\$](\d+)|\$\{(\w+)\}|\$",
        lambda match: f"${{{match[1] or match[2]}}}" if len(match[0]) > 1 else "$$",
        replacement,
    )
