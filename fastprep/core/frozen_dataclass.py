"""A frozen dataclass decorator that compiles only `__init__`, to shorten imports.

`dataclass(frozen=True)` compiles six methods for each class, which takes four times as long. A
command defines about 130 such classes before it reads any data.
"""

from collections.abc import Callable
from dataclasses import FrozenInstanceError, dataclass, field, fields
from functools import partial
from operator import attrgetter
from reprlib import recursive_repr
from typing import Any, dataclass_transform, overload


@overload
def frozen_dataclass[Instance](cls: type[Instance], /) -> type[Instance]: ...
@overload
def frozen_dataclass[Instance](
    *, eq: bool = True, repr: bool = True, kw_only: bool = False
) -> Callable[[type[Instance]], type[Instance]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen_dataclass(
    cls: Any = None, /, *, eq: bool = True, repr: bool = True, kw_only: bool = False
) -> Any:
    """Make `cls` an immutable dataclass. A subclass that adds fields must use this decorator too.

    >>> @frozen_dataclass
    ... class Point:
    ...     x: int
    ...     y: int = 0
    >>> Point(1), Point(1) == Point(1, 0)
    (Point(x=1, y=0), True)
    """
    if cls is None:
        return partial(frozen_dataclass, eq=eq, repr=repr, kw_only=kw_only)
    dataclass(cls, eq=False, repr=False, kw_only=kw_only)
    methods: dict[str, object] = {"__setattr__": _initialize_field, "__delattr__": _reject_deletion}
    if repr:
        methods["__repr__"] = _format_instance
    if eq:
        get_key = attrgetter("__class__", *(item.name for item in fields(cls) if item.compare))
        methods["__hash__"] = lambda self: hash(get_key(self))
        methods["__eq__"] = lambda self, other: (
            get_key(self) == get_key(other) if type(other) is type(self) else NotImplemented
        )
    for name, method in methods.items():
        if vars(cls).get(name) is None:  # A class that defines `__eq__` has `__hash__ = None`.
            setattr(cls, name, method)
    return cls


def _initialize_field(self: Any, name: str, value: object) -> None:
    """Allow the one assignment that `__init__` makes to each field."""
    attributes = self.__dict__
    if name in attributes or name not in self.__dataclass_fields__:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")
    attributes[name] = value


def _reject_deletion(self: object, name: str) -> None:
    raise FrozenInstanceError(f"cannot delete field {name!r}")


@recursive_repr()
def _format_instance(self: Any) -> str:
    arguments = (f"{item.name}={getattr(self, item.name)!r}" for item in fields(self) if item.repr)
    return f"{type(self).__qualname__}({', '.join(arguments)})"
