"""How many directions two seeds have nearly in common."""

from collections.abc import Iterator

from repdiff.report.findings import describe_range
from repdiff.report.measurements import StudyResults
from repdiff.report.settings import Style
from repdiff.report.summaries import summarise

_SHARED = 0.9


def finding(study: StudyResults, style: Style) -> Iterator[str]:
    """Say in how many directions two seeds of each model correlate strongly."""
    rows = study.shown(study.rows[study.rows["measure"] == "sigma"])
    shared = rows.assign(value=rows["value"] > _SHARED)
    counts = shared.groupby(["a", "seed_a", "seed_b"], sort=False, as_index=False)["value"].sum()
    ranks = rows.groupby("a")["index"].max()
    yield from describe_range(
        f"The number of directions in which two seeds correlate above {_SHARED}",
        summarise(counts, ["a"]),
        lambda row: f"{style.name('model', row['a'])} (of {ranks[row['a']]:.0f})",
    )
