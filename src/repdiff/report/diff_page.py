"""`diff.html`: how a new model differs from an old one, in one file that asks for no other."""

import math
import warnings
from importlib.metadata import version
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from repdiff.comparison.result import Comparison
from repdiff.report import panels
from repdiff.report.html import render_template
from repdiff.report.layout import grid, render
from repdiff.report.numbers import format_number
from repdiff.report.sentences.limits import describe_limit
from repdiff.report.settings import Style
from repdiff.report.style import Theme
from repdiff.report.verdict import describe_answers, describe_data, write_notes, write_verdict

_TEMPLATE = Path(__file__).with_name("diff.html.jinja")
_MOST_VALUES = 15
_LABELS = {"relative_change": "Relative change", "cka_debiased": "Debiased CKA"}


def draw_page(found: Comparison, samples_checksum: str = "") -> str:
    """Return the page's HTML, which notes the checksum of the samples.csv beside it."""
    return render_template(
        _TEMPLATE,
        found=found,
        samples_checksum=samples_checksum,
        verdict=write_verdict(found),
        notes=write_notes(found),
        data=describe_data(found.data),
        figure=_draw_layers(found),
        slices=_slice_tables(found.slices),
        overall=found.decisions.rate.value,
        widest=float(found.slices["high"].max()) if len(found.slices) else 1,
        describe_answers=describe_answers,
        number=format_number,
        describe_limit=describe_limit,
        version=version("repdiff"),
    )


def _slice_tables(slices: pd.DataFrame) -> list[tuple[str, int, pd.DataFrame]]:
    """List each slice's name, its number of values, and the rows of those that are hit hardest."""
    ranked = slices.sort_values(["low", "disagreement"], ascending=False, kind="stable")
    tables = []
    for name in slices["slice"].unique():
        own = ranked[ranked["slice"] == name]
        shown = own[:_MOST_VALUES].sort_values("disagreement", ascending=False, kind="stable")
        tables.append((name, len(own), shown))
    return tables


def _draw_layers(found: Comparison) -> str | None:
    """Return the SVG of the layers' measures, or None if there is too little to draw."""
    names = {"layer_old": "layer_a", "layer_new": "layer_b", "value": "mean"}
    cells = found.layers.rename(columns=names).assign(a="Old model", b="New model", se=math.nan)
    if cells["mean"].isna().all() or len(cells.drop_duplicates(["layer_a", "layer_b"])) < 2:
        return None
    theme = Theme(Style(width=8, font="sans"))
    with (
        theme.applied(),
        matplotlib.rc_context({"svg.fonttype": "none"}),
        warnings.catch_warnings(),
    ):
        # The browser draws the letters, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph")
        figure = (
            _draw_by_depth(cells, found, theme)
            if found.layers_paired
            else _draw_all_pairs(cells, theme)
        )
        svg = render(figure, ["svg"])["svg"].decode()
    start, end = svg.index("<metadata>"), svg.index("</metadata>") + len("</metadata>")
    # Matplotlib has escaped the text.
    return svg[svg.index("<svg") : start] + svg[end:]


def _draw_by_depth(cells: pd.DataFrame, found: Comparison, theme: Theme) -> Figure:
    layers = list(cells["layer_a"].unique())
    measures = [name for name in _LABELS if name in set(cells["measure"])]
    height = 2 + panels.tallest_label(layers, theme)
    figure, axes = grid(theme, len(measures), (1, len(measures)), height)
    for ax, name in zip(axes, measures, strict=True):
        panels.by_layer(ax, cells[cells["measure"] == name], layers, 7 / len(axes), theme)
        ax.set_ylabel(_LABELS[name])
        if found.first_drift is not None:
            ax.axvline(layers.index(found.first_drift), color="0.6", linestyle=":", zorder=0)
        if found.worst_layer is not None:
            place, colour = layers.index(found.worst_layer.layer), theme.style.cycle[1]
            ax.axvline(place, color=colour, linestyle="--")
            if name == "relative_change":
                # With many layers, its own tick may be among those that are left out.
                label = panels.layer_labels(layers, theme)[place]
                ax.set_title(f"{label} adds most error", color=colour, size=theme.small)
    return figure


def _draw_all_pairs(cells: pd.DataFrame, theme: Theme) -> Figure:
    counts = [cells[side].nunique() for side in ("layer_a", "layer_b")]
    labels = panels.tallest_label(list(cells["layer_b"].unique()), theme) + 3 * theme.line
    cell = min(0.6, 5.5 / max(counts))
    figure, (ax,) = grid(theme, 1, (1, 1), max(1.2, cell * counts[0]) + labels)
    figure.set_figwidth(min(8, cell * counts[1] + 2.8))
    norm = Normalize(min(0.99, cells["mean"].min()), 1)
    mesh = panels.heat_map(ax, cells, norm, cell * max(counts), theme)
    figure.colorbar(mesh, ax=ax, label=_LABELS["cka_debiased"], pad=0.02).outline.set_visible(False)
    return figure
