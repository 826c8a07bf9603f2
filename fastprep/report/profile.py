"""The result of `fastprep.profile`."""

from typing import Any, override

import numpy as np

from fastprep.report.document import Document
from fastprep.report.json_data import serialize_notices, to_json_value
from fastprep.report.profile_data import ProfileData
lazy from fastprep.report.plots import Plots
lazy from fastprep.report.profile_page import render_profile_page
lazy from fastprep.report.terminal import render_profile_text


class Profile(ProfileData, Document):
    """A table's statistics and findings. `profile["age"]` returns those of one column."""

    @property
    def plots(self) -> Plots:
        """The individual plots, as methods that return Matplotlib figures."""
        return Plots(self)

    @override
    def to_dict(self) -> dict[str, Any]:
        matrix = np.where(np.isnan(self.correlations), None, self.correlations)
        return {
            "source": self.source,
            "rows": self.rows,
            "findings": [finding.to_dict() for finding in self.findings],
            "columns": [column.to_dict() for column in self.columns],
            "duplicates": self.duplicates,
            "duplicate_examples": to_json_value(list(map(vars, self.duplicate_examples))),
            "correlations": {"columns": list(self.correlated), "r": matrix.tolist()},
            "target": self.target,
            "classes": to_json_value(list(map(vars, self.classes))),
            **serialize_notices(self.notices),
        }

    @override
    def to_html(self) -> str:
        return render_profile_page(self)

    @override
    def __repr__(self) -> str:
        return render_profile_text(self)
