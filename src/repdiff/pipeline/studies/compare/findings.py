"""How far apart the models are at their last layers."""

from collections.abc import Iterator

from repdiff.report.findings import describe_range, leading_measure, pair_in_words
from repdiff.report.measurements import StudyResults
from repdiff.report.settings import Style
from repdiff.report.summaries import headline_summary


def finding(study: StudyResults, style: Style) -> Iterator[str]:
    """Name the closest and the furthest pair of models at their last layers."""
    headline = headline_summary(study.rows)
    if len(summary := leading_measure(study, headline[headline["layer_a"] != ""])):
        subject = f"At the last layers, {style.measure(summary['measure'].iloc[0]).text}"
        yield from describe_range(subject, summary, lambda row: pair_in_words(row, style))
        if summary["se"].isna().all():
            yield "These checkpoints are too few to tell whether other seeds would agree."
