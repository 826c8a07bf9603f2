"""The return value of `Recipe.clean` and `Fitted.clean`."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, override

from fastprep.report import Report
lazy from fastprep.api.fitted import Fitted


class Result[Frame = Any]:
    """The cleaned `data`, of type `Frame`, with the `rejects`, `report` and `fitted` recipe."""

    report: Report
    """The row counts, notices and learned values of the run."""

    def __init__(
        self,
        get_data: Callable[[], Frame],
        get_rejects: Callable[[], object],
        report: Report,
        get_fitted: Callable[[], Fitted],
        get_changes: Callable[[], object] = lambda: None,
    ) -> None:
        self._get_data, self._get_rejects, self._get_fitted = get_data, get_rejects, get_fitted
        self._get_changes = get_changes
        self.report = report

    @property
    def fitted(self) -> Fitted:
        """The fitted recipe, which applies the learned values to new data."""
        return self._get_fitted()

    @cached_property
    def data(self) -> Frame:
        """A frame of the input's type (Polars for a path), or a lazy scan of `output`."""
        return self._get_data()

    @cached_property
    def rejects(self) -> Any:
        """A frame for `rejects=True`, a lazy scan for a path, and otherwise None."""
        return self._get_rejects()

    @cached_property
    def changes(self) -> Any:
        """A frame for `changes=True`, a lazy scan for a path, and otherwise None."""
        return self._get_changes()

    @override
    def __repr__(self) -> str:
        return self.report.summary()
