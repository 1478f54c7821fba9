"""Which representation small probes read best and worst, on the first data set."""

from collections.abc import Iterator

from repdiff.report.findings import Row, describe_range, describe_significance
from repdiff.report.formats import with_error
from repdiff.report.measurements import StudyResults
from repdiff.report.settings import Style
from repdiff.report.summaries import summarise


def finding(study: StudyResults, style: Style) -> Iterator[str]:
    """Name the least and the most explicit representation, each with its best R².

    The R² is needed because a flat curve is explicit however low it lies.
    """
    rows = study.shown(study.rows[study.rows["factor"] == "mean"])
    curved = rows["measure"].eq("explicitness") & rows["value"].notna()
    measure = "explicitness" if curved.any() else "informativeness"
    if (scored := rows[rows["measure"] == measure].dropna(subset="value")).empty:
        return
    dataset, probe = scored.iloc[0][["dataset", "probe"]]
    rows = rows[(rows["dataset"] == dataset) & (rows["probe"] == probe)]
    best = rows[rows["measure"] == "informativeness"].groupby("representation")["value"].mean()

    def named(row: Row) -> str:
        name = style.name("representation", row["representation"])
        return (
            f"{name} (best R² {with_error(best[row['representation']])})" if curved.any() else name
        )

    rows = rows[rows["measure"] == measure]
    where = f"On {style.name('dataset', dataset)}, with {style.name('probe', probe)} probes"
    summary = summarise(rows, ["representation"])
    yield from describe_range(f"{where}, {measure}", summary, named)
    yield from describe_significance(rows, summary, ["representation"])
