"""Drawing one panel on given axes. The figures of every study, and `repdiff.plot`, use these."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Normalize, to_rgb
from matplotlib.ticker import MaxNLocator

from repdiff.report.style import Theme

CAPACITY_AXES = {"fourier": "Random Fourier features", "forest": "Depth of the trees"}
_LONGEST = 16


def row_labels(summary: pd.DataFrame, keys: Sequence[str], theme: Theme) -> dict[tuple, str]:
    """Return the label of each row of a dot plot: a model, a pair, or a recipe and its baseline."""
    labels = {}
    for row in summary[list(keys)].drop_duplicates().itertuples(index=False, name=None):
        names = [theme.name(key, name) for key, name in zip(keys, row, strict=True)]
        plain = (" − " if "baseline" in keys else " vs ").join(names)
        if len(row) == 2 and row[0] == row[1]:
            own = summary[summary["a"].eq(row[0]) & summary["b"].eq(row[0])]
            plain = f"{names[0]}, two seeds" if own["seeds"].max() > 1 else f"{names[0]} vs itself"
        labels[row] = theme.text(plain, min(0.42 * theme.style.inches, 2))
    return labels


def dots(
    ax: Axes,
    summary: pd.DataFrame,
    keys: Sequence[str],
    labels: Mapping[tuple, str],
    theme: Theme,
    intervals: bool = False,
) -> None:
    """Draw one measure with standard errors: a row for each label and a colour for each task.

    With `intervals` the bars are those, and a dot is hollow unless its interval excludes zero.
    """
    tasks, places = list(summary["task"].unique()), {row: y for y, row in enumerate(labels)}
    for task, offset in zip(tasks, np.linspace(-0.5, 0.5, len(tasks) + 2)[1:-1], strict=True):
        # Or else the axis would spread out rounding noise around zero.
        own = summary[summary["task"] == task].round(12)
        y = offset + np.array([places[tuple(row)] for row in own[list(keys)].to_numpy()])
        look: dict[str, Any] = {"color": "0.3", "marker": "h" if intervals else "X"}
        if task:
            label = theme.text(f"Task {theme.name('task', task)}")
            look = theme.look("model", task) | {"label": label}
        look["linestyle"] = "none"
        bars = own["high"] - own["mean"] if intervals else own["se"]
        ax.errorbar(own["mean"], y, xerr=bars if bars.notna().any() else None, **look)
        if intervals:
            unclear = ~(own["low"].gt(0) | own["high"].lt(0)).to_numpy()
            hollow: dict[str, Any] = look | {"markerfacecolor": "white", "label": None, "zorder": 3}
            ax.plot(own["mean"][unclear], y[unclear], **hollow)
    if intervals:
        ax.axvline(0, color="0.4", linewidth=0.7, zorder=1.5)
    ax.update_datalim([(0, 0)])
    ax.margins(x=0.08)
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(lambda x, _: f"{round(x, 12):zg}".replace("-", "−"))
    ax.set_yticks(range(len(labels)), list(labels.values()))
    ax.set_ylim(len(labels) - 0.5, -0.5)


def against_accuracy(
    ax: Axes,
    summary: pd.DataFrame,
    measure: str,
    task: str,
    theme: Theme,
    room: float | None = None,
) -> None:
    """Draw each recipe's measure against its accuracy on one task, with both standard errors."""
    for recipe, own in summary[summary["task"].isin([task, ""])].groupby("recipe", sort=False):
        x, y = (own[own["measure"] == name].iloc[0] for name in ("accuracy", measure))
        bars: dict[str, Any] = {} if np.isnan(x["se"]) else {"xerr": x["se"], "yerr": y["se"]}
        look: dict[str, Any] = theme.look("recipe", recipe) | {"linestyle": "none", "markersize": 5}
        label = theme.text(theme.name("recipe", recipe))
        ax.errorbar(x["mean"], y["mean"], label=label, elinewidth=0.8, **bars, **look)
    ax.margins(0.08)
    ax.set_xlabel(theme.text(f"Accuracy on {theme.name('task', task)}", room))
    ax.set_ylabel(theme.label(measure))


def spectrum(ax: Axes, summary: pd.DataFrame, measure: str, theme: Theme) -> None:
    """Draw `sigma` or `td_restricted` over r, with a band of one standard error."""
    for model, curve in summary[summary["measure"] == measure].groupby("a", sort=False):
        r, mean, look = curve["index"], curve["mean"], theme.look("model", model)
        label = theme.text(f"Two seeds of {theme.name('model', model)}")
        ax.plot(r, mean, label=label, markevery=max(1, len(r) // 8), **look)
        spread = (mean - curve["se"], mean + curve["se"])
        ax.fill_between(r, *spread, color=look["color"], alpha=0.25, linewidth=0)
    ax.set(xlabel="Direction $r$", ylabel=theme.label(measure), ylim=(0, 1.05))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if measure == "td_restricted":
        ax.axhline(64 / 27, color="0.4", linestyle=":", label="Largest possible TD, 64/27")
        ax.set_ylim(0, 2.5)


def curves(
    ax: Axes, rows: pd.DataFrame, kind: str, along: str, theme: Theme, band: bool = True
) -> None:
    """Draw the seeds' mean and range of `value` over `x`, for each name in the column `kind`."""
    for name, own in rows.groupby(kind, sort=False):
        points = own.groupby(along)
        x, y, look = points["x"].mean(), points["value"], theme.look(kind, name)
        label = theme.text(theme.name(kind, name))
        ax.plot(x, y.mean(), label=label, markersize=3.5, markevery=1 + len(x) // 16, **look)
        if band:
            ax.fill_between(x, y.min(), y.max(), color=look["color"], alpha=0.18, linewidth=0)


def capacity_curves(ax: Axes, rows: pd.DataFrame, family: str, theme: Theme) -> None:
    """Draw the R² of one factor over the capacity of one family of probes."""
    x = rows["capacity"] if family in CAPACITY_AXES else np.log1p(rows["capacity"])
    curves(ax, rows.assign(x=x), "representation", "capacity", theme)
    ax.set_xlabel(CAPACITY_AXES.get(family, "ln(1 + capacity)"))
    if family in CAPACITY_AXES:
        ax.set_xscale("log", base=2)


def limit_r2(ax: Axes) -> None:
    """Cut off the axis just below 0, since an untrained probe's R² would squash all else."""
    ax.set_ylim(max(ax.get_ylim()[0], -0.1), 1.03)


def training_curves(ax: Axes, logs: pd.DataFrame, kind: str, column: str, theme: Theme) -> None:
    """Draw one column of training logs over their epochs, or over their steps."""
    along = "epoch" if "epoch" in logs else "step"
    curves(ax, logs.assign(x=logs[along], value=logs[column]), kind, along, theme)
    ax.set_xlabel(theme.label(along))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def heat_map(ax: Axes, cells: pd.DataFrame, norm: Normalize, side: float, theme: Theme) -> QuadMesh:
    """Draw one pair's means, with the first layers at the lower left, `side` inches wide."""
    rows, columns = (list(cells[layer].unique()) for layer in ("layer_a", "layer_b"))
    values = cells.pivot(index="layer_a", columns="layer_b", values="mean").loc[rows, columns]
    x, y = np.arange(len(columns)), np.arange(len(rows))
    edges = (np.arange(len(names) + 1) - 0.5 for names in (columns, rows))
    # Without edges of their own colour, PDF viewers show hairlines between the cells.
    seamless: dict[str, Any] = {"edgecolors": "face", "linewidth": 0.1}
    mesh = ax.pcolormesh(*edges, values, cmap=theme.style.colour_map, norm=norm, **seamless)
    for axis, places, names, model in ((ax.xaxis, x, columns, "b"), (ax.yaxis, y, rows, "a")):
        every = 1 + int(len(names) * 0.9 * theme.line / side)
        texts = layer_labels(names, theme)
        axis.set_ticks(places[::-every], texts[::-every], size=theme.small)
        axis.set_label_text(theme.text(theme.name(model, cells[model].iloc[0]), side))
    ax.tick_params(axis="x", labelrotation=90 * (tallest_label(columns, theme) * len(x) > side))
    ax.tick_params(length=0)
    ax.grid(False)
    ax.spines[:].set_visible(False)
    if side / len(columns) > 4.6 * theme.letter and side / len(rows) > theme.line:
        for (row, column), value in np.ndenumerate(values.to_numpy()):
            light = np.dot(to_rgb(mesh.cmap(norm(value))), (0.3, 0.59, 0.11)) > 0.5
            text = f"{value:.2f}" if abs(value) < 10 else f"{value:.3g}"
            ink = "black" if light else "white"
            ax.text(column, row, text, ha="center", va="center", size=theme.small, color=ink)
    return mesh


def by_layer(
    ax: Axes, cells: pd.DataFrame, layers: Sequence[str], width: float, theme: Theme, **look: Any
) -> None:
    """Draw the `mean` at each of the first model's `layers`, in a panel `width` inches wide."""
    # Or else the axis would spread out rounding noise.
    own = cells.set_index("layer_a")[["mean", "se"]].reindex(layers).round(7)
    x, bars = np.arange(len(layers)), own["se"] if own["se"].notna().any() else None
    look = {"marker": "o", "color": theme.style.cycle[0]} | look
    ax.errorbar(x, own["mean"], bars, **look)
    every = 1 + int(len(layers) * 0.9 * theme.line / width)
    ax.set_xticks(x[::-every], layer_labels(layers, theme)[::-every], size=theme.small)
    ax.tick_params(axis="x", labelrotation=90 * (tallest_label(layers, theme) * len(x) > width))
    ax.ticklabel_format(axis="y", useOffset=False)


def layer_labels(layers: Sequence[str], theme: Theme) -> list[str]:
    """Shorten the names of layers to their ends, and number those that then look the same."""
    names = [theme.name("layer", layer) for layer in layers]
    short = [name if len(name) <= _LONGEST else f"…{_end_of(name)}" for name in names]
    return [
        theme.text(name if short.count(name) == 1 else f"{place} {name}")
        for place, name in enumerate(short, start=1)
    ]


def _end_of(name: str) -> str:
    end = name[-_LONGEST + 1 :]
    return end.partition(".")[2] or end


def tallest_label(layers: Sequence[str], theme: Theme) -> float:
    """Estimate the length of the longest label, in inches."""
    return theme.letter * max(map(len, layer_labels(layers, theme)))
