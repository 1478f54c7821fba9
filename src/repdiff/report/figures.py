"""The figures of an experiment, with those that studies share, and their files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from repdiff.atomic import atomic, write_text
from repdiff.report import panels
from repdiff.report.captions import describe_run, needs_footnote
from repdiff.report.layout import (
    BANDS,
    TALLEST,
    Drawing,
    add_footnote,
    curve_grid,
    grid,
    grid_shape,
    label_rows,
    legend_above,
    pages,
    render,
    text_width,
)
from repdiff.report.manifest import PREVIEWS
from repdiff.report.measurements import StudyResults
from repdiff.report.settings import Style
from repdiff.report.style import Theme
from repdiff.report.summaries import is_between, pair_summary

_KINDS = {"model": ["task", "a", "b"], "recipe": ["recipe"], "representation": ["representation"]}
BARS = "Bars are standard errors over seeds"
_INTERVALS = "Bars are 95 % intervals; a dot is filled if its bar excludes zero"
_COLUMNS = ("train_loss", "test_loss", "train_accuracy", "test_accuracy")
Logs = Mapping[str, pd.DataFrame]


class Curve(NamedTuple):
    """A training curve: the `log` of a network, drawn as `name`.

    `kind` says whether that is the name of a model, a recipe or a representation.
    """

    log: str
    kind: str
    name: str


def write_figures(
    studies: Sequence[StudyResults], logs: Logs, style: Style, results: Path, processes: int = 1
) -> None:
    """Draw every study's figures, in each of the style's formats and as a PNG for the report."""
    write = partial(_write_study, theme=theme_for(studies, style), results=results)
    # The most rows first, since those take longest.
    work = sorted(_with_logs(studies, logs), key=lambda part: -len(part[0].rows))
    if (processes := min(processes, len(work))) > 1:
        # A fork could wait forever for a lock that another thread of the caller held.
        with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
            previews = list(pool.map(write, *zip(*work, strict=True)))
    else:
        previews = [write(*part) for part in work]
    listed = json.dumps([preview for own in previews for preview in own], indent=1)
    write_text(results / PREVIEWS / "index.json", f"{listed}\n")


def theme_for(studies: Sequence[StudyResults], style: Style) -> Theme:
    """Assign colours to the names in all rows, so that hiding a curve changes no other's colour."""
    theme = Theme(style)
    for study in studies:
        for kind, columns in _KINDS.items():
            for column in study.rows.filter(columns):
                theme.reserve_colours(kind, study.rows[column].unique())
    return theme


def drawings(study: StudyResults, logs: Logs, theme: Theme) -> Iterator[Drawing]:
    """Yield all figures of a study. They must be drawn and saved within `theme.applied()`."""
    for part in (study.call(study.declared.figures, theme), training_figures(study, logs, theme)):
        for drawing in part:
            if theme.style.footnote and needs_footnote(study):
                add_footnote(drawing.figure, describe_run(study))
            yield drawing


def _with_logs(studies: Sequence[StudyResults], logs: Logs) -> Iterator[tuple[StudyResults, Logs]]:
    """Pair each study with the logs to draw. Shared models are drawn only with the first study."""
    drawn: set[Curve] = set()
    for study in studies:
        networks = set(curves_of(study, logs))
        yield study, {} if networks <= drawn else logs
        drawn |= networks


def _write_study(study: StudyResults, logs: Logs, theme: Theme, results: Path) -> list[dict]:
    previews, formats = [], theme.style.formats
    with theme.applied():
        for drawing in drawings(study, logs, theme):
            name = study.name + drawing.ending
            about = {"study": study.name, "name": name, "caption": drawing.caption}
            for kind, content in render(drawing.figure, sorted({*formats, "png"})).items():
                file = f"{'figures' if kind in formats else PREVIEWS}/{name}.{kind}"
                with atomic(results / file) as unfinished:
                    unfinished.write_bytes(content)
                if kind == "png":
                    previews.append(about | {"file": file})
    return previews


def of_pairs(study: StudyResults, theme: Theme) -> Iterator[Drawing]:
    """Yield the dot plot of a study that compares pairs of models."""
    return dot_figures(study, pair_summary(study.rows), ["a", "b"], study.declared.caption, theme)


def dot_figures(
    study: StudyResults, summary: pd.DataFrame, keys: Sequence[str], caption: str, theme: Theme
) -> Iterator[Drawing]:
    """Draw a panel for each measure, with a row for each of `keys` and a colour for each task."""
    summary, differences = study.shown(summary), "baseline" in keys
    measures = study.measures(summary)
    if not (differences or study.show.measures):
        measures = list(filter(is_between, measures))
    if not measures:
        return
    labels = panels.row_labels(summary, keys, theme)
    margin = max(text_width(label, theme.style.font_size) for label in labels.values()) + 0.15
    down, across = grid_shape(theme, len(measures), 1.3 if differences else 0.9, margin)
    lines = max(label.count("\n") + 1 for label in labels.values())
    tasks = summary.loc[summary["task"] != "", "task"].nunique()
    row, below = theme.line * max(lines + 0.4, 0.7 + 0.6 * tasks), 3.6 * theme.line
    title = if_spread(_INTERVALS if differences else BARS, summary)
    for page, own in pages(list(labels), int((TALLEST / down - below) / row)):
        height = below + max(len(own) * row, 3 * theme.line)
        figure, axes = grid(theme, len(measures), (down, across), height, sharey=True)
        rows = summary[pd.MultiIndex.from_frame(summary[list(keys)]).isin(own)]
        for ax, measure in zip(axes, measures, strict=True):
            named = {key: labels[key] for key in own}
            panels.dots(ax, rows[rows["measure"] == measure], keys, named, theme, differences)
            label = theme.label(measure, (theme.style.inches - margin) / across)
            ax.set_xlabel(f"Δ {label}" if differences else label)
            ax.locator_params(axis="x", nbins=3 if differences else 4)
        ending = "-differences" * differences + page
        yield Drawing(ending, caption, legend_above(figure, theme, title))


def if_spread(title: str, summary: pd.DataFrame) -> str:
    """Return the title of a legend about error bars, or nothing if no row has an error."""
    return title if summary["se"].notna().any() else ""


def of_models(study: StudyResults) -> list[Curve]:
    """Return a training curve for each model that the study shows."""
    models = pd.unique(study.shown(study.rows)[["a", "b"]].to_numpy().ravel())
    return [Curve(model, "model", model) for model in models]


def curves_of(study: StudyResults, logs: Logs) -> list[Curve]:
    """Return those of the study's training curves for which there is a log."""
    return [curve for curve in study.call(study.declared.curves) if curve.log in logs]


def training_figures(study: StudyResults, logs: Logs, theme: Theme) -> Iterator[Drawing]:
    """Draw the loss and accuracy of the study's networks over their training."""
    if not (curves := curves_of(study, logs)):
        return
    if (kind := curves[0].kind) == "representation":
        yield from _encoders(curves, logs, theme)
    else:
        rows = pd.concat(logs[log].assign(**{kind: name}) for log, _, name in curves)
        figure, axes = curve_grid(theme, len(_COLUMNS))
        for ax, column in zip(axes, _COLUMNS, strict=True):
            panels.training_curves(ax, rows, kind, column, theme)
            ax.set_ylabel(theme.label(column))
        caption = (
            "Training, on each network's own classes. Training values are over the batches as they "
            "were augmented or attacked. Test values are on a sample until the last epoch."
        )
        yield Drawing("-training", caption, legend_above(figure, theme, BANDS))


def _encoders(curves: Sequence[Curve], logs: Logs, theme: Theme) -> Iterator[Drawing]:
    """Draw each encoder's loss in a panel of its own, since the losses are not of one kind."""
    for page, own in pages(curves):
        figure, axes = curve_grid(theme, len(own))
        for ax, (log, _, name) in zip(axes, own, strict=True):
            rows = logs[log].assign(representation=name)
            panels.training_curves(ax, rows, "representation", "loss", theme)
            ax.set_title(theme.text(theme.name("dataset", log.removesuffix(f"-{name}")), 1.5))
        label_rows(axes, theme.label("loss"))
        caption = "The loss of each trained representation: squared error, or a VAE's objective."
        yield Drawing(f"-training{page}", caption, legend_above(figure, theme, BANDS))
