"""Check that an allocation fits the memory budget before any row is read."""

from typing import override

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import UsageError
from fastprep.messages import Option
from fastprep.stats.base import Stat, StatBudget, StatCoroutine


@frozen_dataclass(eq=False)
class MemoryReservation(Stat):
    """Raises `UsageError` if `size` bytes exceed the result budget. Reads no rows."""

    name = "memory_reservation"

    size: int
    purpose: str
    remedy: str

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[None]:
        yield from ()
        if self.size > budget.result_bytes:
            raise UsageError(
                t"Holding {self.purpose} needs about {self.size / 1e6:,.0f} MB, but "
                t"{budget.result_bytes / 1e6:,.0f} MB are available. "
                t"Increase {Option('memory')}, or {self.remedy}.",
                code="insufficient_memory",
            )
