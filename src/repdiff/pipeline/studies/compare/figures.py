"""The figures of the compare study: its pairs, their drift, and heat maps of their layers."""

from collections.abc import Iterator, Sequence

import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from repdiff.pipeline.studies.compare.model_map import model_map
from repdiff.pipeline.studies.compare.summaries import at_equal_depth, layer_summary, shown_layers
from repdiff.report import panels
from repdiff.report.figures import dot_figures
from repdiff.report.layout import TALLEST, Drawing, grid, grid_shape, legend_above, pages
from repdiff.report.measurements import StudyResults
from repdiff.report.names import slugs
from repdiff.report.style import Theme
from repdiff.report.summaries import LAYERS, headline_summary

# In inches: the colour bar with its labels, and the largest heat map.
_BAR = 0.75
_LARGEST = 2.8


def drawings(study: StudyResults, theme: Theme) -> Iterator[Drawing]:
    """Draw the pairs at their last layers, the map of models, the drift and the heat maps."""
    caption = "Each pair of models at their last listed layers."
    yield from dot_figures(study, headline_summary(study.rows), ["a", "b"], caption, theme)
    layers = shown_layers(study, layer_summary(study.rows))
    yield from model_map(study, theme)
    yield from _drift(layers[layers["measure"].isin(study.measures(layers))], theme)
    tasks, style = slugs(filter(None, study.rows["task"].unique())), theme.style
    for measure in study.measures(layers):
        for task, cells in layers[layers["measure"] == measure].groupby("task", sort=False):
            pairs = [own for _, own in cells.groupby(["a", "b"], sort=False) if len(own) > 1]
            on = f" on {style.name('task', task)}" if task else ""
            caption = f"{style.measure(measure).text}{on}, layer by layer: means over checkpoints."
            ending = f"-layers-{measure}" + (f"-{tasks[task]}" if task else "")
            label = theme.label(measure) + (f" on {theme.text(on[4:], 1.4)}" if task else "")
            for page, figure in _heat_maps(pairs, label, theme) if pairs else ():
                yield Drawing(ending + page, caption, figure)


def _drift(layers: pd.DataFrame, theme: Theme) -> Iterator[Drawing]:
    """Draw a panel for each pair, which compares each layer of A with B's layer at that depth."""
    level = layers[at_equal_depth(layers)]
    pairs = [
        own for _, own in level.groupby(["a", "b"], sort=False) if own["layer_a"].nunique() > 1
    ]
    pairs = [own for own in pairs if own["layer_b"].nunique() > 1]
    for page, chosen in pages(pairs, 6):
        down, across = grid_shape(theme, len(chosen), 2.2)
        names, width = pd.concat(chosen)["layer_a"].unique(), theme.style.inches / across - 0.5
        height = 1.2 + 2.5 * theme.line + panels.tallest_label(names, theme)
        figure, axes = grid(theme, len(chosen), (down, across), height)
        for ax, pair in zip(axes, chosen, strict=True):
            for (measure, task), cells in pair.groupby(["measure", "task"], sort=False):
                on = f" on {theme.text(theme.name('task', task), 1.4)}" if task else ""
                look = theme.look("measure", f"{measure} {task}")
                look["label"] = theme.label(measure) + on
                panels.by_layer(ax, cells, list(pair["layer_a"].unique()), width, theme, **look)
            titles = (theme.name(side, pair[side].iloc[0]) for side in "ab")
            ax.set_title(theme.text(" vs ".join(titles), width))
        caption = "Drift by layer: each layer of the first model against the second's at its depth."
        yield Drawing(f"-drift{page}", caption, legend_above(figure, theme))


def _heat_maps(
    pairs: Sequence[pd.DataFrame], label: str, theme: Theme
) -> Iterator[tuple[str, Figure]]:
    """Draw a heat map for each pair, all on one scale of colours."""
    cells = pd.concat(pairs)
    norm = Normalize(cells["mean"].min(), cells["mean"].max())
    labels = panels.tallest_label(pd.unique(cells[LAYERS].to_numpy().ravel()), theme)
    labels += 2.5 * theme.line
    across = grid_shape(theme, len(pairs), 1.3 + labels, _BAR)[1]
    side = min(max((theme.style.inches - _BAR) / across - labels, 0.6), _LARGEST)
    for page, own in pages(pairs, across * max(1, int(TALLEST / (side + labels)))):
        down = -(-len(own) // across)
        figure, axes = grid(theme, len(own), (down, across), side + labels)
        figure.set_layout_engine("compressed")
        for ax, pair in zip(axes, own, strict=True):
            mesh = panels.heat_map(ax, pair, norm, side, theme)
            ax.set_box_aspect(1)
        bar = figure.colorbar(mesh, ax=axes, label=label, aspect=20 * down, pad=0.02)
        bar.outline.set_visible(False)
        yield page, figure
