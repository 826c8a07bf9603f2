"""Structured text for errors and notices: a stable code, named fields and late formatting."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from string.templatelib import Interpolation, Template, convert
from typing import Self, override

REDACTED = "(redacted)"
"""The placeholder for a value that a message, report or table withholds."""


@dataclass(frozen=True)
class Option:
    """A reference to a run or read option. The command line formats it as a flag.

    >>> str(Option("footer", 0)), str(Option("header", False)), str(Option("separator"))
    ('`footer: 0`', '`header: false`', '`separator`')
    """

    name: str
    value: str | int | bool | None = None

    @override
    def __str__(self) -> str:
        if self.value is None:
            return f"`{self.name}`"
        value = str(self.value).lower() if isinstance(self.value, bool) else self.value
        return f"`{self.name}: {value}`"


class Message(str):
    """The text of an error or notice, with a `code` and `fields` for programs to inspect.

    In a t-string, each interpolated variable or attribute becomes a field of that name, and
    keyword arguments add others. An interpolated `Message` or t-string is inlined.

    >>> column, null_count = "age", 1200
    >>> notice = Message(t"Column {column!r} has {null_count:,} nulls.", code="has_nulls")
    >>> notice, notice.code, notice.fields
    ("Column 'age' has 1,200 nulls.", 'has_nulls', {'column': 'age', 'null_count': 1200})
    """

    code: str
    fields: dict[str, object]
    parts: tuple[str | Option, ...]

    def __new__(cls, text: str | Template, /, code: str = "", **fields: object) -> Self:
        inferred_fields: dict[str, object] = {}
        parts = tuple(_expand_parts(text, inferred_fields))
        message = super().__new__(cls, "".join(map(str, parts)))
        message.code = code or (text.code if isinstance(text, Message) else "")
        message.fields, message.parts = inferred_fields | fields, parts
        return message

    @override
    def __getnewargs__(self) -> tuple[str]:
        return (str(self),)

    def render(self, format_option: Callable[[Option], str]) -> str:
        """Return the text, with each `Option` formatted by `format_option`."""
        return "".join(
            format_option(part) if isinstance(part, Option) else part for part in self.parts
        )

    def get_scalar_fields(self) -> Mapping[str, object]:
        """Return the fields that JSON can hold as strings, integers or booleans."""
        return {name: value for name, value in self.fields.items() if isinstance(value, str | int)}


def join_messages(separator: str, texts: Iterable[str | Template]) -> Message:
    """Join `texts` as `str.join` does, but keep their `Option` parts."""
    parts = [part for text in texts for part in (separator, Interpolation(Message(text)))]
    return Message(Template(*parts[1:]))


def to_json_record(text: str) -> dict[str, object]:
    """Return the `code`, `message` and scalar `fields` of an error or notice as JSON data."""
    message = Message(text)
    return {"code": message.code, "message": str(message), "fields": message.get_scalar_fields()}


def _expand_parts(text: str | Template, fields: dict[str, object]) -> Iterator[str | Option]:
    """Yield the literal text and options of `text`, and add its named values to `fields`."""
    if isinstance(text, Message):
        fields.update(text.fields)
        yield from text.parts
        return
    if isinstance(text, str):
        yield text
        return
    for item in text:
        if isinstance(item, str):
            yield item
        elif isinstance(item.value, Option):
            yield item.value
        elif isinstance(item.value, Message | Template):
            yield from _expand_parts(item.value, fields)
        else:
            formatted = format(convert(item.value, item.conversion), item.format_spec)
            if all(name.isidentifier() for name in item.expression.split(".")):
                # Other objects are stored as text, so that every message can be pickled.
                is_scalar = isinstance(item.value, str | int | float | None)
                name = item.expression.rpartition(".")[2].lstrip("_").lower()
                fields[name] = item.value if is_scalar else formatted
            yield formatted
