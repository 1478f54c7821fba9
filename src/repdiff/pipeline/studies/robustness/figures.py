"""The recipes against their accuracy, and against their baselines."""

from collections.abc import Iterator

from repdiff.report import panels
from repdiff.report.captions import job_name, scope
from repdiff.report.figures import BARS, Curve, dot_figures, if_spread
from repdiff.report.layout import Drawing, curve_grid, legend_above
from repdiff.report.measurements import StudyResults
from repdiff.report.style import Theme
from repdiff.report.summaries import ON_OWN_CLASSES, is_between, pair_summary, recipe_differences


def drawings(study: StudyResults, theme: Theme) -> Iterator[Drawing]:
    """Draw each recipe against its accuracy, and its difference from its baseline."""
    summary = study.shown(pair_summary(study.rows, ["recipe"]))
    between = list(filter(is_between, study.measures(summary)))
    between = between or list(filter(is_between, summary["measure"].unique()))
    measure = "td_cls" if "td_cls" in between else between[0]
    tasks = [task for task in summary["task"].unique() if task]
    figure, axes = curve_grid(theme, len(tasks))
    for ax, task in zip(axes, tasks, strict=True):
        room = theme.style.inches / min(len(tasks), 3) - 0.5
        panels.against_accuracy(ax, summary, measure, task, theme, room)
    caption = "How far two seeds of each recipe differ, against the accuracy of their heads."
    yield Drawing("", caption, legend_above(figure, theme, if_spread(BARS, summary)))

    differences = recipe_differences(study.rows)
    differences = differences[~differences["measure"].isin(ON_OWN_CLASSES)]
    caption = (
        "Each recipe minus its baseline. Left of zero, two seeds are more alike, or less accurate."
    )
    yield from dot_figures(study, differences, ["recipe", "baseline"], caption, theme)


def curves(study: StudyResults) -> Iterator[Curve]:
    """Yield each recipe's training curve. One without models of its own has the shared model's."""
    model, jobs = study.rows["a"].iloc[0], scope(study)["jobs"]
    trained = {job_name(job).rpartition("-seed")[0] for job in jobs if job.startswith("models/")}
    for recipe in study.shown(study.rows)["recipe"].unique():
        if logs := [name for name in (f"{model}-{recipe}", model) if name in trained]:
            yield Curve(logs[0], "recipe", recipe)
