"""Each measure's rank in each test."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import MaxNLocator

from repdiff.pipeline.studies.benchmark.tables import CLOSE, label, ranks
from repdiff.report.layout import TALLEST, Drawing, grid, legend_above, pages
from repdiff.report.measurements import StudyResults
from repdiff.report.style import Theme


def drawings(study: StudyResults, theme: Theme) -> Iterator[Drawing]:
    """Draw a row for each measure, with a marker at its rank in each test."""
    ranked = ranks(study)
    for ending, entrants in pages(list(ranked.index), int((TALLEST - 0.5) / theme.line)):
        own, places = ranked.loc[entrants], np.arange(len(entrants))
        figure, (ax,) = grid(theme, 1, (1, 1), 0.6 + theme.line * max(len(entrants), 4))
        ax.hlines(places, own.min(axis=1), own.max(axis=1), color="0.85", zorder=0)
        for test in own:
            name = theme.text(theme.style.measure(f"{test}_test").text)
            (look := theme.look("test", test)).update(linestyle="", markersize=3.5)
            ax.plot(own[test], places, label=name, **look)
        ax.plot(own.median(axis=1), places, "k|", markersize=8, markeredgewidth=1.5, label="Median")
        ax.set_yticks(places, [theme.text(label(entrant, theme.style)) for entrant in entrants])
        ax.set_ylim(len(entrants) - 0.5, -0.5)
        ax.set(xlabel="Rank (1 is best)", xlim=(0.3, None))
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        caption = f"Each measure's rank in each test, in the order of the medians. {CLOSE}"
        yield Drawing(ending, caption, legend_above(figure, theme))
