import pickle
from dataclasses import FrozenInstanceError, asdict, dataclass, field, replace
from functools import cached_property
from itertools import product

import pytest

from fastprep.core.frozen_dataclass import frozen_dataclass


@frozen_dataclass
class Interval:
    start: int
    stop: int = 10
    label: str = field(default="", compare=False, repr=False)

    @cached_property
    def length(self):
        return self.stop - self.start


@dataclass(frozen=True)
class StandardInterval:
    start: int
    stop: int = 10
    label: str = field(default="", compare=False, repr=False)


@frozen_dataclass(kw_only=True)
class SteppedInterval(Interval):
    step: int = 1


def test_equality_and_repr_match_a_standard_dataclass():
    arguments = [(1,), (1, 10), (1, 10, "a"), (2,), (1, 3)]
    for left, right in product(arguments, repeat=2):
        expected = StandardInterval(*left) == StandardInterval(*right)
        assert (Interval(*left) == Interval(*right)) is expected
        assert len({Interval(*left), Interval(*right)}) == (1 if expected else 2)
        assert f"Standard{Interval(*left)!r}" == repr(StandardInterval(*left))
    assert Interval(1) != SteppedInterval(1) != SteppedInterval(1, step=2)


@pytest.mark.parametrize("name", ["start", "stop", "unknown"])
def test_assignment_and_deletion_raise(name):
    with pytest.raises(FrozenInstanceError, match=name):
        setattr(Interval(1), name, 5)
    with pytest.raises(FrozenInstanceError, match=name):
        delattr(Interval(1), name)


def test_dataclass_functions_and_pickling_work():
    interval = replace(SteppedInterval(1, step=2), stop=4)
    assert asdict(interval) == {"start": 1, "stop": 4, "label": "", "step": 2}
    assert interval.length == 3
    assert pickle.loads(pickle.dumps(interval)) == interval


def test_explicit_methods_and_identity_comparison_are_kept():
    @frozen_dataclass(eq=False)
    class Token:
        value: int

        def __repr__(self):
            return "token"

    assert Token(1) != Token(1)
    assert repr(Token(1)) == "token"
