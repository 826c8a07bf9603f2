"""The option type for fractions, written as `0.05` or `"5%"`."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field


def _parse_fraction(value: object) -> object:
    text = str(value).strip()
    if percent := re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*%", text):
        return float(percent[1]) / 100
    # A bare 1 more often means 1% than 100%, and would disable a check.
    if re.fullmatch(r"[1-9]\d*\.?\d*", text):
        raise ValueError(f"Write {text}%, or a fraction under 1")
    return value


Fraction = Annotated[float, BeforeValidator(_parse_fraction), Field(ge=0, allow_inf_nan=False)]
