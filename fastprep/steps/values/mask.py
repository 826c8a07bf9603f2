"""The `Mask` step."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, Self, override
lazy import hmac

import polars as pl
from pydantic import Field, model_validator

from fastprep.core.mask_key import MaskKey, encode_mask_key, get_mask_key
from fastprep.errors import DataError
from fastprep.messages import REDACTED
from fastprep.names import to_hidden_name
from fastprep.ops import Compute, Op, Set
from fastprep.selectors import Columns, Kind
from fastprep.step import ColumnStep, Context, State, Traits
from fastprep.steps._common.distinct import map_distinct_values
from fastprep.steps._common.identifier_text import format_identifier

_PLACEHOLDER = "****"
_DIGEST_BYTES = 16


class Mask(ColumnStep):
    """Pseudonymize or redact personal data (PII), such as names, emails and account numbers.

    The columns become strings, and nulls stay null. Their input values also stay out of the
    rejects, the changes file, reports, fitted files and error messages.

    The method `hash` needs a secret key of at least 16 bytes, from the run option `mask_key` or
    the environment variable `FASTPREP_MASK_KEY`. The key is never stored.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"card": ["4111111111111111", "ann@example.com", None]})
    >>> fp.Recipe(fp.Mask("card", method="partial")).clean(raw).data["card"].to_list()
    ['****1111', '****@example.com', None]
    >>> fp.Recipe(fp.Mask("card")).clean(raw, mask_key="not a real secret key").data["card"][0]
    '3ace61455a929b5960f11642b97597ea'
    """

    columns: Columns = Field(
        kw_only=False, description="A column name, a list of names or a selector."
    )
    method: Literal["hash", "redact", "partial"] = Field(
        default="hash",
        description="`hash` writes the first 32 hexadecimal digits of HMAC-SHA256, so equal values "
        "stay equal. `redact` writes `****`. `partial` writes `****` and the end of the value.",
    )
    keep_last: int = Field(
        default=4,
        ge=1,
        description="For `partial`, the number of final characters to keep, up to half of the "
        "value. An email address keeps its domain instead.",
    )

    @model_validator(mode="after")
    def _validate_method_options(self) -> Self:
        self.validate_options_apply("method", {"keep_last": ("partial",)})
        return self

    @property
    @override
    def traits(self) -> Traits:
        names = self.columns if isinstance(self.columns, tuple) else ()
        return Traits(masks_values=True, raw_text_columns=names, key_columns=names)

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("text", "numeric", "temporal", "boolean")

    @override
    def train(self, state: State, context: Context) -> Iterator[Op]:
        if self.method == "hash" and not context.rehearsal:
            encode_mask_key(get_mask_key())  # A fit alone may never execute the op.
        return self.apply(state, context)

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        texts = {name: format_identifier(name, context.schema[name]) for name in context.columns}
        if self.method == "hash":
            key = None if context.rehearsal else get_mask_key()
            for name, text in texts.items():
                digest_name = to_hidden_name(f"digest {name}")
                compute_digests = partial(_compute_digests, key, name)
                yield Compute({digest_name: text}, compute_digests, {digest_name: pl.String()})
                yield Set({name: pl.col(digest_name)})
        else:
            yield Set({name: self._mask_text(text) for name, text in texts.items()})

    def _mask_text(self, text: pl.Expr) -> pl.Expr:
        if self.method == "redact":
            return pl.when(text.is_not_null()).then(pl.lit(_PLACEHOLDER))
        length = text.str.len_chars().cast(pl.Int64)
        suffix = text.str.slice(length - (length // 2).clip(upper_bound=self.keep_last))
        domain = text.str.extract(r"^[^@\s]+(@[\w-]+(?:\.[\w-]+)+)$")
        return _PLACEHOLDER + pl.coalesce(domain, suffix)


def _compute_digests(key: MaskKey | None, column: str, inputs: pl.DataFrame) -> pl.DataFrame:
    """The key is validated here, because loading a fitted file builds the ops without one."""
    key_bytes, texts = encode_mask_key(key), inputs.to_series()
    if (texts == REDACTED).any():
        raise DataError(
            t"Column {column!r} has the placeholder {REDACTED} of a rejects table, not a value to "
            t"hash. Take those rows from the original input, by their `_row`.",
            code="redacted_input",
        )

    def compute_digest(text: str) -> str:
        return hmac.digest(key_bytes, text.encode(), "sha256")[:_DIGEST_BYTES].hex()

    return map_distinct_values(compute_digest, texts).alias(texts.name).to_frame()
