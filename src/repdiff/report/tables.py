"""The tables of an experiment, with those of pairs that studies share, and their files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from repdiff.atomic import write_text
from repdiff.errors import InputError
from repdiff.report.captions import count_seeds, describe_run, small_print
from repdiff.report.findings import finding
from repdiff.report.formats import ResultTable, as_csv, as_markdown, format_table, widen
from repdiff.report.latex import as_latex, as_macros
from repdiff.report.manifest import FINDINGS
from repdiff.report.measurements import StudyResults
from repdiff.report.settings import Selection, Style
from repdiff.report.summaries import FEWEST_SEEDS, pair_summary

READING = (
    "TD and accuracy are those of logistic heads on test images. "
    "CCA and CKA are printed as distances, one minus the similarity."
)


def tables_of(study: StudyResults) -> dict[str, ResultTable]:
    """Return a study's tables by file name, leaving out those with nothing to print."""
    found = {study.name + ending: table for ending, table in study.call(study.declared.tables)}
    found = {name: table for name, table in found.items() if len(table.frame) and table.measures}
    if study.name not in found:
        raise InputError(f"style: show.{study.name} leaves its main table empty. List more.")
    return found | {study.name: replace(found[study.name], headline=True)}


def spread_note(study: StudyResults, table: ResultTable) -> str:
    """Return the sentence that says what a table's ± means, or why it has none."""
    if not count_seeds(study):
        return ""
    if count_seeds(study) < FEWEST_SEEDS:
        spread = "an interval" if table.intervals else "a standard error"
        return f"Means; {spread} needs {FEWEST_SEEDS} seeds."
    return "" if table.intervals else "Mean ± standard error over seeds, where seeds differ."


def write_tables(studies: Sequence[StudyResults], style: Style, results: Path) -> None:
    """Write every table as CSV, Markdown and LaTeX, with the findings and the macros.

    Hiding a row takes no macro away, so that a paper's text still compiles.
    """
    folder = results / "tables"
    headlines: dict[str, ResultTable] = {}
    for study in studies:
        tables, words, notes = tables_of(study), describe_run(study), small_print(study)
        for name, table in tables.items():
            text, note = format_table(table, style), f"{spread_note(study, table)} {notes}".strip()
            write_text(folder / f"{name}.csv", as_csv(table, words))
            write_text(folder / f"{name}.md", as_markdown(text, note))
            write_text(folder / f"{name}.tex", as_latex(text, note, name))
        if study.show != Selection():
            tables = tables_of(replace(study, show=Selection()))
        headlines |= {name: table for name, table in tables.items() if table.headline}
    found = {study.declared.title: finding(study, style) for study in studies}
    write_text(
        results / FINDINGS,
        "".join(f"{k}: {' '.join(text.split())}\n" for k, text in found.items() if text),
    )
    write_text(
        folder / "macros.tex", as_macros(headlines, {s.name: describe_run(s) for s in studies})
    )


def of_pairs(study: StudyResults) -> Iterator[tuple[str, ResultTable]]:
    """Yield the table of a study of pairs. If all are seeds of one model, it is named once."""
    summary, pair = pair_summary(study.rows), ["a", "b"]
    if summary["a"].equals(summary["b"]):
        summary, pair = summary.rename(columns={"a": "model"}), ["model"]
    yield "", pair_table(study, summary, pair, f"{study.declared.description} {READING}")


def pair_table(
    study: StudyResults,
    summary: pd.DataFrame,
    pair: list[str],
    caption: str,
    intervals: bool = False,
) -> ResultTable:
    """Make a table with a row for each pair and task. Measures without a task are in each row."""
    summary = study.shown(summary)
    tasked, frame = summary["task"] != "", summary[pair].drop_duplicates()
    for part, keys in ((summary[tasked], [*pair, "task"]), (summary[~tasked], pair)):
        if len(part):
            frame = frame.merge(widen(part, keys, intervals), on=pair, how="left")
    frame = frame.assign(task=frame["task"].fillna("") if "task" in frame else "")
    return ResultTable(
        frame, [*pair, "task"], study.measures(summary), caption, intervals=intervals
    )
