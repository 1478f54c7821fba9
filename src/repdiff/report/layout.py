"""Putting panels, a legend and a footnote on a figure of the chosen width, and saving it."""

import io
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from repdiff.report.settings import Style
from repdiff.report.style import DPI, Theme

Item = TypeVar("Item")
# In inches: what the panels of one figure may take of a page, beside its legend and caption.
TALLEST = 6.6
BANDS = "Lines are means over seeds, and bands their range"
# Without a date, the same numbers give the same bytes.
_METADATA: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


@dataclass(frozen=True)
class Drawing:
    """A figure, with its caption and the ending of its file name."""

    ending: str
    caption: str
    figure: Figure


def grid_shape(theme: Theme, panels: int, narrowest: float, margin: float = 0.5) -> tuple[int, int]:
    """Return how many panels go down and across. `narrowest` is in inches at font size 9."""
    fitting = (theme.style.inches - margin) / (narrowest * theme.letter / Theme(Style()).letter)
    down = math.ceil(panels / max(1, int(fitting)))
    return down, math.ceil(panels / down)


def grid(
    theme: Theme, panels: int, down_across: tuple[int, int], height: float, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """Make a figure and its panels. `height` is that of one row of panels with their labels."""
    size = theme.style.inches, down_across[0] * height
    figure = Figure(figsize=size, layout="constrained")
    axes = list(figure.subplots(*down_across, squeeze=False, **shared).flat)
    for ax in axes[panels:]:
        ax.remove()
    return figure, axes[:panels]


def curve_grid(theme: Theme, panels: int, **shared: Any) -> tuple[Figure, list[Axes]]:
    """Make a figure whose panels have proportions that suit curves."""
    down, across = grid_shape(theme, panels, 1.3 if theme.style.inches < 4 else 1.5)
    height = min(0.95 + 0.45 * theme.style.inches / across, 3.3, max(TALLEST / down, 1.3))
    lowest = (13 if down == 1 else 10) * theme.line
    return grid(theme, panels, (down, across), max(height, lowest), **shared)


def pages(items: Sequence[Item], most: int = 9) -> Iterator[tuple[str, Sequence[Item]]]:
    """Split items evenly over as many figures as needed, and yield each with its file's ending."""
    size = math.ceil(len(items) / math.ceil(len(items) / max(1, most))) if items else 1
    for page, first in enumerate(range(0, len(items), size), start=1):
        yield f".{page}" if first else "", items[first : first + size]


def label_rows(axes: Iterable[Axes], label: str) -> None:
    """Label the y axis of the first panel of each row."""
    for ax in axes:
        if (place := ax.get_subplotspec()) and place.is_first_col():
            ax.set_ylabel(label)


def legend_above(figure: Figure, theme: Theme, title: str = "") -> Figure:
    """Add one legend for all panels above them. The figure grows to make room for it."""
    keys: dict[str, Any] = {}
    for ax in figure.axes:
        handles, names = ax.get_legend_handles_labels()
        keys |= dict(zip(names, handles, strict=True))
    if not keys:
        return figure
    down, across = _legend_shape(list(keys), figure.get_figwidth(), theme)
    title = _wrap(title, theme.small, figure.get_figwidth())
    lines = down + len(title.splitlines()) + sum(name.count("\n") for name in keys)
    figure.set_figheight(figure.get_figheight() + (lines + 0.6) * 1.05 * theme.line)
    place: dict[str, Any] = {"loc": "outside upper center", "ncols": across}
    legend = figure.legend(list(keys.values()), list(keys), title=title or None, **place)
    legend.get_title().set(color="0.3", multialignment="center")
    return figure


def own_legend(ax: Axes, theme: Theme) -> None:
    """Add a legend above a single panel."""
    if names := ax.get_legend_handles_labels()[1]:
        columns = _legend_shape(names, ax.bbox.width / ax.figure.dpi, theme)[1]
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns)


def add_footnote(figure: Figure, text: str) -> None:
    """Add small print under the figure, which grows to make room for it."""
    text = _wrap(text, 7, figure.get_figwidth())
    figure.set_figheight(figure.get_figheight() + 0.12 * len(text.splitlines()) + 0.06)
    small: dict[str, Any] = {"size": 7, "color": "0.35", "parse_math": False}
    figure.supxlabel(text, x=0.01, ha="left", **small)


def render(figure: Figure, formats: Iterable[str]) -> dict[str, bytes]:
    """Return the figure's file in each format. The slow layout is done once, and shared by all."""
    for text in figure.findobj(Text):
        # Some fonts, STIX among them, ask for much more.
        text.set_linespacing(1.15)
    # Text is fitted to the pixels, so at another resolution a long label would have another width.
    figure.set_dpi(DPI)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    files = {}
    for kind in formats:
        figure.savefig(buffer := io.BytesIO(), format=kind, metadata=_METADATA[kind])
        files[kind] = buffer.getvalue()
    return files


def text_width(text: str, size: float) -> float:
    """Measure the width of a text's longest line, in inches."""
    font = FontProperties(size=size)
    lines = text.splitlines() or [""]
    return max(text_to_path.get_text_width_height_descent(x, font, False)[0] for x in lines) / 72


def _legend_shape(names: Sequence[str], width: float, theme: Theme) -> tuple[int, int]:
    """Return the fewest rows in which a legend fits the width, and its number of columns."""
    widths = [text_width(name, theme.style.font_size) + 3 * theme.line for name in names]
    for down in range(1, len(names)):
        across = math.ceil(len(names) / down)
        if sum(map(max, np.array_split(widths, across))) < width:
            return down, across
    return len(names), 1


def _wrap(text: str, size: float, width: float) -> str:
    letters = max(8, int(len(text) * width / max(text_width(text, size), 0.1)))
    while letters > 8 and text_width(textwrap.fill(text, letters), size) > 0.96 * width:
        letters -= 3
    return textwrap.fill(text, letters)
