"""A limit on a number of rows, written as a count (`100`) or a fraction (`"2%"` or `0.02`)."""

import re
from typing import Self, override

from fastprep.core.frozen_dataclass import frozen_dataclass

_RELATIVE_TOLERANCE = 1e-12


@frozen_dataclass
class RowLimit:
    amount: float
    is_fraction: bool

    @classmethod
    def parse(cls, limit: float | str) -> Self | None:
        """Return the limit, or None if `limit` is neither a count nor a fraction up to 1."""
        text = f"{limit:.15f}" if isinstance(limit, float) else str(limit)
        if not (match := re.fullmatch(r"\s*(\d+|\d*\.\d+)\s*(%?)\s*", text)):
            return None
        number, percent_sign = match.groups()
        is_fraction = bool(percent_sign) or "." in number
        amount = float(number) / (100 if percent_sign else 1)
        return None if is_fraction and amount > 1 else cls(amount, is_fraction)

    def is_exceeded(self, count: int, total_count: int) -> bool:
        """Return whether `count` rows out of `total_count` are above the limit."""
        actual = count / max(total_count, 1) if self.is_fraction else count
        return actual > self.amount * (1 + _RELATIVE_TOLERANCE)

    @override
    def __str__(self) -> str:
        return f"{self.amount * 100:g}%" if self.is_fraction else f"{self.amount:,.0f}"
