"""A map of the compare study's checkpoints, on which those that are alike lie close."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path

from repdiff.measures.own import checked_direction
from repdiff.report.layout import Drawing, grid, legend_above
from repdiff.report.measurements import StudyResults
from repdiff.report.style import Theme
from repdiff.report.summaries import at_last_layers, is_between


def model_map(study: StudyResults, theme: Theme) -> Iterator[Drawing]:
    """Draw three or more checkpoints on a plane, by the first measure at their last layers."""
    rows = study.shown(at_last_layers(study.rows))
    rows = rows[(rows["layer_a"] != "") & (rows["measure"] != "td_excess")]
    measure = next(filter(is_between, study.measures(rows)), None)
    if measure is None:
        return
    rows = rows[rows["measure"] == measure]
    rows = rows[rows["task"] == (task := rows["task"].iloc[0])]
    options = study.run.get("config", {}).get("measure_options", {})
    similarity = checked_direction(measure, options.get(measure)) == "similarity"
    runs, distances = _distances(rows, 1 - rows["value"] if similarity else rows["value"])
    if len(runs) < 3 or not np.isfinite(distances).all() or not distances.any():
        return
    places, held = _classical_scaling(distances)
    figure, (ax,) = grid(theme, 1, (1, 1), min(3.0, 0.8 * theme.style.inches))
    models = runs.get_level_values(0)
    for model in models.unique():
        look: dict[str, Any] = theme.look("model", model) | {"linestyle": "none", "markersize": 6}
        ax.plot(*places[models == model].T, label=theme.text(theme.name("model", model)), **look)
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.1)
    ax.set_xlabel(f"Distance in {'1 − ' * similarity}{theme.label(measure)}")
    on = f" on {theme.style.name('task', task)}" if task else ""
    caption = (
        f"Each checkpoint, placed by {theme.style.measure(measure).text}{on} at its last layer. "
        f"The plane holds {100 * held:.0f} % of the squared distances. Two checkpoints that were "
        "not compared are put as far apart as the shortest way through others, but no further "
        "than any that were."
    )
    yield Drawing("-map", caption, legend_above(figure, theme))


def _distances(rows: pd.DataFrame, values: pd.Series) -> tuple[pd.MultiIndex, np.ndarray]:
    """Return the checkpoints and their distances, averaged over both orders of each pair."""
    ends = [pd.MultiIndex.from_frame(rows[[side, f"seed_{side}"]]) for side in "ab"]
    runs = ends[0].append(ends[1]).unique()
    i, j = map(runs.get_indexer, ends)
    totals, counts = np.zeros((2, len(runs), len(runs)))
    for pair in ((i, j), (j, i)):
        np.add.at(totals, pair, values.clip(lower=0))
        np.add.at(counts, pair, 1)
    known = np.where(counts > 0, totals / np.maximum(counts, 1), np.inf)
    np.fill_diagonal(known, 0)
    ways = shortest_path(csgraph_from_dense(known, null_value=np.inf))
    measured = np.isfinite(known)
    # A way through others is only a bound, and often twice too long.
    guesses = np.where(np.isfinite(ways), np.minimum(ways, known[measured].max()), np.inf)
    return runs, np.where(measured, known, guesses)


def _classical_scaling(distances: np.ndarray) -> tuple[np.ndarray, float]:
    """Place points on a plane by their distances, and return the share of the spread it holds."""
    centring = np.eye(len(distances)) - 1 / len(distances)
    spreads, axes = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    top = np.maximum(spreads[:-3:-1], 0)
    places = axes[:, :-3:-1] * np.sqrt(top)
    # An axis has no sign of its own, and the same numbers should give the same picture.
    return places * np.where(places[0] > 0, -1, 1), float(top.sum() / np.abs(spreads).sum())
