"""Renders runs, profiles and drift checks as text, JSON and HTML. It runs no queries."""

from fastprep.report.run import PassReport, Report, StepReport

__all__ = ["PassReport", "Report", "StepReport"]
