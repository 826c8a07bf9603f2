"""Selects the plots of a profile and renders its HTML page."""

from fastprep.report.figures import render_svg
from fastprep.report.pages import render_page
from fastprep.report.plots import Plots
from fastprep.report.profile_data import ProfileData
from fastprep.report.summaries import MAX_DISCRETE_VALUE_COUNT, ColumnProfile
from fastprep.report.terminal import summarize_values

_MAX_HISTOGRAM_COUNT = 40
_MAX_PLOTS_PER_SECTION = 3


def render_profile_page(profile: ProfileData) -> str:
    plots = Plots(profile)
    flagged_names = set[str]()
    for finding in profile.findings:
        if finding.severity != "low":
            flagged_names.update(finding.columns)
    flagged_first = sorted(profile.columns, key=lambda column: column.name not in flagged_names)
    continuous = [column for column in flagged_first if _is_continuous(column)]
    numeric = [column for column in continuous if column.envelope is not None]
    by_outlier_count = sorted(numeric, key=lambda column: -column.outliers["zscore"])
    series_names = [
        column.name for column in by_outlier_count if column.outliers["iqr"] or profile.timeline
    ]
    box_names = [
        column.name for column in numeric if column.name != profile.target and profile.classes
    ]
    has_pairs = sum(bool(profile[name].outliers) for name in profile.correlated) > 1
    return render_page(
        "profile",
        profile=profile,
        flagged_names=flagged_names,
        is_continuous=_is_continuous,
        summarize_values=summarize_values,
        histograms={
            column.name: render_svg(plots.card(column.name))
            for column in continuous[:_MAX_HISTOGRAM_COUNT]
        },
        series=[render_svg(plots.series(name)) for name in series_names[:_MAX_PLOTS_PER_SECTION]],
        boxes=[
            render_svg(plots.box(name, profile.target))
            for name in box_names[:_MAX_PLOTS_PER_SECTION]
        ],
        heatmap=render_svg(plots.correlations()) if has_pairs else None,
        pairs=render_svg(plots.pairs()) if has_pairs and profile.sample is not None else None,
    )


def _is_continuous(column: ColumnProfile) -> bool:
    return column.histogram is not None and (column.distinct or 0) > MAX_DISCRETE_VALUE_COUNT
