"""A row for each model and direction. Powers of two and the last are printed."""

from collections.abc import Iterator

from repdiff.report.formats import ResultTable, widen
from repdiff.report.measurements import StudyResults
from repdiff.report.summaries import spectrum_summary


def tables(study: StudyResults) -> Iterator[tuple[str, ResultTable]]:
    """Yield the table of canonical correlations and TD, by model and direction."""
    summary = study.shown(spectrum_summary(study.rows)).rename(columns={"a": "model"})
    indexed = summary["index"].notna()
    frame = widen(summary[indexed].astype({"index": int}), ["model", "index"])
    frame = frame.merge(widen(summary[~indexed], ["model"]), on="model")
    index = frame["index"]
    last = index == index.groupby(frame["model"]).transform("max")
    caption = (
        "Canonical correlations between two seeds, and the largest TD on tasks within the first r "
        "canonical directions. The last two columns are over all directions."
    )
    measures = ["sigma", "td_restricted", "td_worst", "td_mean"]
    yield (
        "",
        ResultTable(
            frame, ["model", "index"], measures, caption, last | (index & (index - 1) == 0)
        ),
    )
