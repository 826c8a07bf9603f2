"""Recognize common column names, the only evidence of a header in a table of strings."""

import re
from collections.abc import Sequence

from fastprep.io.read.csv.grammar import Row

_WORDS = (
    "id|key|code|number|no|name|surname|title|label|description|comment|note|remark|status|type"
    "|kind|category|class|group|level|role|department|team|company|customer|client|supplier|vendor"
    "|employee|manager|owner|author|user|contact|product|item|brand|model|sku|colou?r|size|unit"
    "|value|amount|price|cost|quantity|count|age|gender|sex|language|currency|date|time|year|month"
    "|address|street|city|town|county|state|province|region|country|location|zip|postcode|e-?mail"
    "|phone|url|website|vorname|nachname|ort|stadt|land|straße|kunde|artikel|nom|prénom|ville|pays"
    "|adresse|nombre|apellido|ciudad|país|dirección|nome|cognome|città|cidade|naam|plaats"
)
# The syntax is valid in both Python and Polars.
COLUMN_NAME_PATTERN = (
    rf"^(?:[A-Za-z]+_)?(?i:{_WORDS})s?$"
    r"|^[A-Za-z]+(?:Name|Id|ID|Code|Type| (?i:name|id|code|type|number|date|address))$"
)


def has_column_names(fields: Sequence[str]) -> bool:
    """Return whether `fields` are distinct, and most are common column names.

    >>> has_column_names(["Last name", "City"]), has_column_names(["Ohio State", "Iowa City"])
    (True, False)
    """
    names = list(filter(None, fields))
    match_count = sum(re.match(COLUMN_NAME_PATTERN, name) is not None for name in names)
    return len(set(names)) == len(names) > 1 and match_count * 2 > len(names)


def has_name_like_values(body: Sequence[Row]) -> bool:
    """Return whether rows of `body` resemble a header, as those of a data dictionary do."""
    return any(has_column_names(row.fields) for row in body)
