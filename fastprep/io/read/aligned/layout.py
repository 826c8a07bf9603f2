"""How lines of aligned text split into fields, and their vectorized conversion.

Conversion only inserts `SEPARATOR`, so line numbers are unchanged and removing it restores the
original text. A line that does not fit the layout stays whole, and so becomes a bad line.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import UsageError
from fastprep.io.read.content import find_invalid_byte

SEPARATOR = "\x1f"
_LINE = pl.col("line")
_TOKEN_OR_WORDS = r"^\s*(?:\S+|[^\d\s]+(?: [^\d\s]+)+)?\s*$"

type LayoutKind = Literal["whitespace", "aligned", "fixed"]


@frozen_dataclass
class AlignedLayout:
    kind: LayoutKind
    """`whitespace` splits at runs of spaces and tabs. `aligned` splits at inferred `offsets`,
    which must not divide a token. `fixed` splits at given `offsets`, the last of which ends the
    record."""
    field_count: int
    offsets: tuple[int, ...] = ()
    """Character offsets. With `whitespace`, the fallback for lines with another token count."""

    def to_json(self) -> dict[str, object]:
        return {"kind": self.kind, "field_count": self.field_count, "offsets": list(self.offsets)}

    @classmethod
    def from_json(cls, data: Mapping[str, object]) -> AlignedLayout:
        match data:
            case {
                "kind": "whitespace" | "aligned" | "fixed" as kind,
                "field_count": int(field_count),
                "offsets": list(offsets),
            } if all(isinstance(offset, int) for offset in offsets):
                return cls(kind, field_count, tuple(offsets))
        raise UsageError(
            t"The fitted file has an invalid text layout, {data!r}. Fit the recipe again.",
            code="invalid_fitted_file",
        )

    def convert_lines(self, lines: pl.Series, quote: str) -> pl.Series:
        """Return `lines`, which have no terminators, with `SEPARATOR` between their fields."""
        if self.kind != "whitespace":
            return self._split_at_offsets(lines)
        tokens = lines.str.extract_all(f"[ \\t]*(?:{get_token_pattern(quote)})")
        is_regular = tokens.list.len() == self.field_count
        converted = tokens.list.join(SEPARATOR)
        if is_regular.all():
            return converted
        return converted.zip_with(
            is_regular, self._split_at_offsets(lines) if self.offsets else lines
        )

    def split_lines(self, lines: Sequence[str], quote: str) -> list[list[str]]:
        """Return the trimmed fields of each sampled line."""
        converted = self.convert_lines(pl.Series(lines, dtype=pl.String), quote)
        return [[field.strip() for field in line.split(SEPARATOR)] for line in converted]

    def _split_at_offsets(self, lines: pl.Series) -> pl.Series:
        fields = [
            _LINE.str.slice(start, end - start) for start, end in pairwise((0, *self.offsets))
        ]
        remainder = _LINE.str.slice(self.offsets[-1])
        if self.kind == "fixed":
            checks = [remainder.str.strip_chars() == ""]
        else:
            fields.append(remainder)
            checks = [~_LINE.str.slice(n - 1, 2).str.contains(r"\S\S") for n in self.offsets]
        if self.kind == "whitespace":
            checks += [field.str.contains(_TOKEN_OR_WORDS) for field in fields]
        is_horizontal_rule = _LINE.str.contains("^ *[-=]{4}[-= ]*$")
        fits = pl.all_horizontal(*checks, _LINE != "") | is_horizontal_rule
        converted = pl.when(fits).then(pl.concat_str(fields, separator=SEPARATOR)).otherwise(_LINE)
        return lines.to_frame("line").select(converted).to_series()


def get_token_pattern(quote: str) -> str:
    """Return a pattern, for both Python and Polars, of a quoted string or a run of non-blanks."""
    if not quote:
        return "[^ \\t]+"
    escaped = f"\\x{ord(quote):02x}"
    return f"(?:{escaped}[^{escaped}]*{escaped})+[^ \\t]*|[^ \\t]+"


@frozen_dataclass
class SeparatorInserter:
    """A `TextContent` filter that converts the lines after a prefix of titles and header."""

    layout: AlignedLayout
    quote: str
    prefix_length: int
    converted_prefix: bytes
    max_line_bytes: int

    def __call__(self, blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
        yield self.converted_prefix
        pending, skip_length = b"", self.prefix_length
        for block in blocks:
            pending += block[skip_length:]
            skip_length = max(skip_length - len(block), 0)
            # A final CR may be the first half of CRLF.
            end = max(pending.rfind(b"\n"), pending.rfind(b"\r", 0, -1)) + 1
            if end:
                yield self._convert_block(pending[:end])
                pending = pending[end:]
            elif len(pending) > self.max_line_bytes:
                yield pending  # The reader reports the limit.
                pending = b""
        if pending:
            yield self._convert_block(pending)

    def _convert_block(self, block: bytes) -> bytes:
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        # The reader reports invalid bytes with their line number, so they pass through.
        position = find_invalid_byte(block)
        end = len(block) if position is None else block.rfind(b"\n", 0, position) + 1
        lines = pl.Series([block[:end].decode()]).str.split("\n").explode()
        converted = self.layout.convert_lines(lines, self.quote)
        text: str = converted.str.join("\n").item()
        return text.encode() + block[end:]
