"""The figures of the capacity study. A line is the mean over seeds, and its band their range."""

from collections.abc import Iterator, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repdiff.report import panels
from repdiff.report.figures import Curve
from repdiff.report.layout import BANDS, Drawing, curve_grid, label_rows, legend_above, pages
from repdiff.report.measurements import StudyResults
from repdiff.report.names import slugs
from repdiff.report.style import Theme


def drawings(study: StudyResults, theme: Theme) -> Iterator[Drawing]:
    """Draw the figures of the rows that the style shows."""
    return capacity_figures(study.shown(study.rows), theme)


def curves(study: StudyResults) -> list[Curve]:
    """Return a training curve for each data set and representation that is shown."""
    cases = study.shown(study.rows)[["dataset", "representation"]].drop_duplicates().to_numpy()
    return [Curve(f"{dataset}-{name}", "representation", name) for dataset, name in cases]


def capacity_figures(rows: pd.DataFrame, theme: Theme) -> Iterator[Drawing]:
    """Draw each family's curves, then the bounds, traces and data curves of each data set.

    The first family's curves are the main figure, whose file name has no ending.
    """
    scores, slug = rows[rows["measure"] == "r2"], slugs(rows["dataset"].unique())
    for order, (family, own) in enumerate(scores.groupby("probe", sort=False)):
        if order and own["capacity"].nunique() == 1:
            continue
        ending, probes = f"-{family}" if order else "", f"{theme.name('probe', family)} probes"
        for page, figure in _curves(own[own["factor"] == "mean"], "dataset", family, theme):
            yield Drawing(ending + page, f"Test R² of {probes}, averaged over factors.", figure)
        for dataset, factors in own[own["factor"] != "mean"].groupby("dataset", sort=False):
            caption = f"Test R² of {probes} for each factor of {theme.name('dataset', dataset)}."
            for page, figure in _curves(factors, "factor", family, theme):
                yield Drawing(f"{ending}-{slug[dataset]}-factors{page}", caption, figure)
    for dataset, own in rows[rows["factor"] == "mean"].groupby("dataset", sort=False):
        title = theme.name("dataset", dataset)
        if len(bounded := own[own["measure"].eq("jacobian_norm") & (own["width"] > 0)]):
            caption = f"Test R² on {title}, against two bounds on the probe's Lipschitz constant."
            figure = _bounds(own[own["probe"] == bounded["probe"].iloc[0]], theme)
            yield Drawing(f"-{slug[dataset]}-bounds", caption, figure)
        if len(traces := own[own["measure"] == "trace_r2"]):
            caption = f"Test R² on {title} while a probe trains."
            yield Drawing(f"-{slug[dataset]}-mixes", caption, _traces(traces, theme))
        if len(losses := own[own["measure"] == "data_loss"]):
            caption = f"A logistic head's test loss on {title}, averaged over factors."
            yield Drawing(f"-{slug[dataset]}-data", caption, _data_curves(losses, theme))


def _curves(
    rows: pd.DataFrame, panel: str, family: str, theme: Theme
) -> Iterator[tuple[str, Figure]]:
    for page, groups in pages(list(rows.groupby(panel, sort=False))):
        figure, axes = curve_grid(theme, len(groups), sharey=True)
        for ax, (title, own) in zip(axes, groups, strict=True):
            panels.capacity_curves(ax, own, family, theme)
            ax.set_title(theme.text(theme.name(panel, title), 1.5 if len(groups) > 1 else None))
        yield page, _label_r2_figure(figure, axes, theme, BANDS)


def _bounds(rows: pd.DataFrame, theme: Theme) -> Figure:
    probe = ["representation", "seed", "capacity"]
    scores = rows[rows["measure"] == "r2"]
    figure, axes = curve_grid(theme, 2, sharey=True)
    for ax, bound in zip(axes, ("jacobian_norm", "spectral_product"), strict=True):
        x = rows.loc[rows["measure"] == bound, [*probe, "value"]].rename(columns={"value": "x"})
        # A bound need not grow with capacity, so a line can turn back and a band would hide it.
        panels.curves(ax, scores.merge(x, on=probe), "representation", "capacity", theme, False)
        ax.set(xlabel=theme.label(bound, theme.style.inches / 2 - 0.4), xscale="log")
        ax.minorticks_off()
    return _label_r2_figure(
        figure, axes, theme, "Means over seeds, joined in the order of capacity"
    )


def _traces(rows: pd.DataFrame, theme: Theme) -> Figure:
    groups = rows.groupby(["learning_rate", "scaling", "width"], sort=False)
    figure, axes = curve_grid(theme, len(groups), sharey=True)
    for ax, ((rate, scaling, width), own) in zip(axes, groups, strict=True):
        panels.curves(ax, own.assign(x=own["step"]), "representation", "step", theme)
        probe = f"MLP of width {width:.0f}" if width else "Linear probe"
        inputs = "whitened" if scaling == "whiten" else "as they are"
        ax.set(title=f"{probe},\nfeatures {inputs}", xlabel=f"Steps at rate {rate}", xscale="log")
        ax.minorticks_off()
    return _label_r2_figure(figure, axes, theme, BANDS)


def _data_curves(rows: pd.DataFrame, theme: Theme) -> Figure:
    figure, (ax,) = curve_grid(theme, 1)
    panels.curves(ax, rows.assign(x=rows["rows"]), "representation", "rows", theme)
    ax.set(xlabel="Training rows", ylabel="Test loss, in nats", xscale="log")
    ax.minorticks_off()
    return legend_above(figure, theme, BANDS)


def _label_r2_figure(
    figure: Figure, axes: Sequence[Axes], theme: Theme, legend_title: str
) -> Figure:
    panels.limit_r2(axes[0])
    label_rows(axes, "Test $R^2$")
    return legend_above(figure, theme, legend_title)
