"""σ and TD over the canonical directions."""

from collections.abc import Iterator

from repdiff.report import panels
from repdiff.report.figures import if_spread
from repdiff.report.layout import Drawing, curve_grid, legend_above
from repdiff.report.measurements import StudyResults
from repdiff.report.style import Theme
from repdiff.report.summaries import spectrum_summary


def drawings(study: StudyResults, theme: Theme) -> Iterator[Drawing]:
    """Draw the canonical correlations and the restricted TD side by side."""
    summary = study.shown(spectrum_summary(study.rows))
    figure, axes = curve_grid(theme, 2)
    for ax, measure in zip(axes, ("sigma", "td_restricted"), strict=True):
        panels.spectrum(ax, summary, measure, theme)
    bands = if_spread("Bands are standard errors over seeds", summary)
    caption = "Canonical correlations, and the largest TD on tasks within the first r directions."
    yield Drawing("", caption, legend_above(figure, theme, bands))
