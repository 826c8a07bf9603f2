"""Type evidence from a column's name and from its use in a recipe."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

from fastprep.core.frozen_dataclass import frozen_dataclass

type NameKind = Literal["code", "list", "interval", "temporal", "quantity"]

_WORDS: dict[NameKind, str] = {
    "code": "id uuid guid code zip zipcode postcode postal plz phone telephone tel fax ip ipv4 "
    "address addr netmask subnet gateway version ver firmware sku serial isbn ssn cpf dni "
    "iban hash oid icd cusip",
    "list": "ids codes list tags picked selected choices options answers responses chapter section",
    "interval": "range band bracket ratio odds score scoreline result duration elapsed pace lap "
    "length runtime verse size sizes dimensions",
    "temporal": "date datum fecha day dob birthday birthdate born time timestamp datetime "
    "zeit uhrzeit hora heure at on start end begin created updated modified expiry expires due "
    "arrival departure opens closes",
    "quantity": "amount amt price cost total sum balance revenue sales profit loss income salary "
    "wage fee tax count qty quantity population pop volume weight mass area distance rate "
    "net gross budget debit credit betrag preis saldo umsatz menge montant prix importe precio "
    "valor eur usd gbp kg km",
}
_KINDS = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_NUMBERED_NOUNS = "account batch case customer invoice item lot model order part ticket"
_NUMBER_SUFFIXES = ("no", "nr", "num", "number")
_WORD = re.compile(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[^\W\d_A-Z]+[0-9]*")


@frozen_dataclass
class ColumnHints:
    """Evidence about one column that is not in its values."""

    name: str = ""
    is_id: bool = False
    """Whether the recipe lists the column in `ids`."""
    is_key: bool = False
    """Whether a step compares its values for equality, as in `Dedupe` or `by`."""
    needs_local_time: bool = False
    """Whether a step derives a local date or time of day from it."""
    is_cast: bool = False
    """Whether a step converts it, so that the reader's inferred type affects no output."""

    @property
    def kind(self) -> NameKind | None:
        return classify_name(self.name)

    @property
    def must_stay_distinct(self) -> bool:
        """Whether distinct text must not convert to equal numbers."""
        return self.is_key or self.kind == "code"

    @property
    def is_birth_date(self) -> bool:
        return bool(re.search("(?i)birth|born|dob|geburt|naissance|nacimiento", self.name))


type HintLookup = Callable[[str], ColumnHints]
"""Maps a column name to its hints. `ColumnHints` itself is a lookup that uses only the name."""


@lru_cache(maxsize=4096)
def classify_name(name: str) -> NameKind | None:
    """Return the kind of data that the last word of `name`, or else an earlier word, implies.

    >>> [classify_name(name) for name in ("ZipCode", "phone_price", "Total 2024", "part no", "x")]
    ['code', 'quantity', 'quantity', 'code', None]
    """
    words = [word.lower() for word in _WORD.findall(name)]
    kinds = [_KINDS.get(word) or _KINDS.get(word.rstrip("0123456789")) for word in words]
    if len(words) > 1 and words[-1] in _NUMBER_SUFFIXES:
        is_code = kinds[-2] == "code" or words[-2] in _NUMBERED_NOUNS.split()
        return "code" if is_code else None
    if kinds[-2:] == ["interval", "temporal"] and words[-1] == "time":  # Such as `lap_time`.
        return "interval"
    if kinds and kinds[-1]:
        return kinds[-1]
    return next((kind for kind in kinds if kind in ("temporal", "quantity")), None)
