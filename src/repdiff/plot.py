"""The panels of the workflow's figures, for notebooks and for figures of your own.

Each function takes a data frame of measurements, such as `pd.read_csv` gives for a file in
`results/<name>/measurements/`, draws on `ax` or on a new figure, and returns the axes. `style` is
a dictionary with the keys of the configuration's `style` section; to choose rows, filter the frame.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from repdiff.errors import InputError, suggest
from repdiff.report import panels, summaries
from repdiff.report.layout import own_legend
from repdiff.report.measurements import NUMBERS
from repdiff.report.presentation import CURVE_COLUMNS, PAIR_COLUMNS
from repdiff.report.settings import Style
from repdiff.report.style import Theme
from repdiff.spreadsheets import from_cell

__all__ = ["capacity", "differences", "layers", "pairs", "recipes", "spectrum", "training"]

_Style = Mapping[str, Any] | None
_RECIPES = (*PAIR_COLUMNS, "recipe", "baseline")
_ONE_SEED = {"seed": 0, "seed_a": 0, "seed_b": 0, "task": ""}


def pairs(
    frame: pd.DataFrame, ax: Axes | None = None, *, measure: str | None = None, style: _Style = None
) -> Axes:
    """Plot one measure for each pair of models, with standard errors and a colour for each task.

    Takes the rows of `sanity`, `initialisation` or `compare` (at its last layers), or what
    `repdiff.compare_all` returns. `d_cca` and `d_cka` are one minus `cca_r2` and `cka`.
    `measure` is `td_cls` by default, or the frame's first if it has none.
    """
    rows = _tidy(frame, PAIR_COLUMNS)
    measure = measure or ("td_cls" if rows["measure"].eq("td_cls").any() else rows["measure"][0])
    if "recipe" in rows:
        _select(rows, "recipe", None)
    if measure in summaries.DISTANCES.values():
        rows = summaries.as_printed(rows)
    if "layer_a" in rows:
        summary = summaries.headline_summary(rows)
    else:
        summary = summaries.summarise(summaries.pool_sides(rows), ["a", "b", "task", "measure"])
    return _plot_dots(_select(summary, "measure", measure), ["a", "b"], ax, style)


def differences(
    frame: pd.DataFrame, ax: Axes | None = None, *, measure: str = "td_cls", style: _Style = None
) -> Axes:
    """Plot each recipe of the `robustness` rows minus its baseline, with a 95 % interval."""
    summary = summaries.recipe_differences(_tidy(frame, _RECIPES))
    if summary.empty:
        raise InputError("The frame has no recipe together with its baseline. Keep both.")
    return _plot_dots(_select(summary, "measure", measure), ["recipe", "baseline"], ax, style)


def recipes(
    frame: pd.DataFrame,
    ax: Axes | None = None,
    *,
    measure: str = "td_cls",
    task: str | None = None,
    style: _Style = None,
) -> Axes:
    """Plot a measure against accuracy, for each recipe of the `robustness` rows."""
    summary = summaries.pair_summary(_tidy(frame, _RECIPES), ["recipe"])
    accuracy = _select(_select(summary, "measure", "accuracy"), "task", task)
    task, shown = accuracy["task"].iloc[0], _select(summary, "measure", measure)
    with _drawing(ax, style) as (ax, theme):
        panels.against_accuracy(ax, pd.concat([accuracy, shown]), measure, task, theme)
    return ax


def spectrum(
    frame: pd.DataFrame, ax: Axes | None = None, *, measure: str = "sigma", style: _Style = None
) -> Axes:
    """Plot `sigma` or `td_restricted` of the `spectrum` rows, over the canonical directions."""
    summary = summaries.spectrum_summary(_tidy(frame, (*PAIR_COLUMNS, "index")))
    summary = _select(summary.dropna(subset="index"), "measure", measure)
    with _drawing(ax, style) as (ax, theme):
        panels.spectrum(ax, summary, measure, theme)
    return ax


def layers(
    frame: pd.DataFrame,
    ax: Axes | None = None,
    *,
    measure: str = "cka",
    a: str | None = None,
    b: str | None = None,
    task: str | None = None,
    style: _Style = None,
) -> Axes:
    """Plot a heat map of the `compare` rows. Name `a`, `b` and `task` where there are several."""
    rows = _tidy(frame, (*PAIR_COLUMNS, *summaries.LAYERS))
    rows = rows[rows["layer_a"] != ""]
    for column, name in (("measure", measure), ("a", a), ("b", b), ("task", task)):
        rows = _select(rows, column, name)
    cells = summaries.summarise(rows, ["a", "b", *summaries.LAYERS])
    with _drawing(ax, style) as (ax, theme):
        side = min(ax.bbox.width, ax.bbox.height) / ax.figure.dpi
        mesh = panels.heat_map(ax, cells, Normalize(), side, theme)
        ax.figure.colorbar(mesh, ax=ax, label=theme.label(measure))
    return ax


def capacity(
    frame: pd.DataFrame,
    ax: Axes | None = None,
    *,
    factor: str = "mean",
    probe: str | None = None,
    dataset: str | None = None,
    style: _Style = None,
) -> Axes:
    """Plot test R² over capacity, from the `capacity` rows or from `repdiff.capacity_curve`.

    There is a curve for each `representation`, with a band over the seeds' range. `probe` is the
    frame's first family unless it is named.
    """
    rows = _tidy(frame, CURVE_COLUMNS, dataset="", representation="features")
    rows = _select(_select(_select(rows, "measure", "r2"), "factor", factor), "dataset", dataset)
    probe = probe or rows["probe"].iloc[0]
    rows = _select(rows, "probe", probe)
    with _drawing(ax, style) as (ax, theme):
        panels.capacity_curves(ax, rows, probe, theme)
        panels.limit_r2(ax)
        ax.set_ylabel("Test $R^2$")
    return ax


def training(
    frame: pd.DataFrame, ax: Axes | None = None, *, column: str = "train_loss", style: _Style = None
) -> Axes:
    """Plot a column of a training log. Several logs can be joined, with their names in `model`."""
    along = "step" if "step" in getattr(frame, "columns", ()) else "epoch"
    logs = _tidy(frame, [along, column, "model"], [along, column], model="model")
    with _drawing(ax, style) as (ax, theme):
        panels.training_curves(ax, logs, "model", column, theme)
        ax.set_ylabel(theme.label(column))
    return ax


def _plot_dots(summary: pd.DataFrame, keys: list[str], ax: Axes | None, style: _Style) -> Axes:
    with _drawing(ax, style) as (ax, theme):
        labels, intervals = panels.row_labels(summary, keys, theme), "baseline" in keys
        panels.dots(ax, summary, keys, labels, theme, intervals)
        ax.set_xlabel("Δ " * intervals + theme.label(summary["measure"].iloc[0]))
    return ax


@contextmanager
def _drawing(ax: Axes | None, style: _Style) -> Iterator[tuple[Axes, Theme]]:
    """Yield the axes to draw on and the theme, and add a legend once they are drawn."""
    theme = Theme(Style.checked(style, "style"))
    if ax is None:
        # Here, since it picks a backend. A notebook shows the figures that pyplot has made.
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(theme.style.inches, 3.3), layout="constrained")
    with theme.applied():
        ax = figure.add_subplot() if ax is None else ax
        yield ax, theme
        own_legend(ax, theme)


def _tidy(
    frame: pd.DataFrame, needed: Sequence[str], numbers: Sequence[str] = (), **defaults: Any
) -> pd.DataFrame:
    """Check that a frame has the `needed` columns, and return it with all names as text."""
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise InputError("Give a data frame of measurements that has rows, such as pd.read_csv's.")
    absent = [column for column in needed if column not in frame]
    defaults = _ONE_SEED | defaults
    if lost := [column for column in absent if column not in defaults]:
        raise InputError(
            f"The frame has no column {lost[0]!r}. {suggest(lost[0], map(str, frame))}"
        )
    rows = frame.assign(**{column: defaults[column] for column in absent}).reset_index(drop=True)
    for column in rows.columns.intersection([*needed, *summaries.LAYERS]):
        if column in (*NUMBERS, *numbers):
            rows[column] = pd.to_numeric(rows[column])
        else:
            rows[column] = rows[column].astype(object).map(_name_as_text)
    return rows


def _name_as_text(name: Any) -> str:
    """Return a name as text. Layers named 0, 1, … are read as floats from a column with gaps."""
    return "" if pd.isna(name) else f"{name:g}" if isinstance(name, float) else from_cell(str(name))


def _select(rows: pd.DataFrame, column: str, name: str | None) -> pd.DataFrame:
    """Return the rows whose `column` is `name`.

    Without a name, the column must have a single value, since a mean over several would mislead.
    """
    known = list(rows[column].unique())
    if name is None and len(known) > 1:
        raise InputError(f"The frame has more than one {column}: {', '.join(known)}. Choose one.")
    if name is not None and name not in known:
        raise InputError(f"The frame has no {column} {name!r}. {suggest(name, known)}")
    return rows if name is None else rows[rows[column] == name]
