"""Tables, figures and report from a `measurements/` folder, without the workflow."""

import os
import tempfile
from collections.abc import Collection
from pathlib import Path

from repdiff.errors import InputError
from repdiff.overwriting import check_folder
from repdiff.pipeline.cache.stamps import (
    STAMPS,
    check_publishable,
    listed_files,
    publish,
    staged_files,
)
from repdiff.pipeline.plan.studies import catalogue
from repdiff.report.figures import write_figures
from repdiff.report.measurements import read_logs, read_studies
from repdiff.report.page import write_report
from repdiff.report.settings import Style
from repdiff.report.tables import write_tables

_RULES = ("tables", "figures", "report")


def draw(results: Path, style: Style, out: Path, apart: bool = False, processes: int = 1) -> None:
    """Write all into `out`, without stamps. `apart` gives each rule a folder of its own there.

    Further `processes` import the main module again, which a rule's script does not allow.
    """
    measurements = results / "measurements"
    studies = read_studies(measurements, style, catalogue())
    tables, figures, report = (out / rule if apart else out for rule in _RULES)
    write_figures(studies, read_logs(measurements), style, figures, processes)
    write_tables(studies, style, tables)
    write_report(studies, style, measurements, figures, report)


def redraw(results: Path, style: Style, out: Path, inputs: Collection[Path] = ()) -> None:
    """Replace the tables, figures and report in `out`, once all of them are drawn.

    The files get stamps as the workflow's do. So those of an earlier style are withdrawn, and the
    workflow sees that what is there is not its own. Files that were edited since, and the
    `inputs`, are refused.
    """
    if out.resolve() != results.resolve() and (out / "measurements").exists():
        raise InputError(f"{out} has measurements of its own. Give --out another folder.")
    check_folder(out)
    stamps = [stamp for rule in _RULES for stamp in (out / STAMPS).glob(f"{rule}-*")]
    withdrawn = [name for stamp in stamps for name in listed_files(stamp)]
    check_publishable(out, [*withdrawn, "report.html"], inputs, keep_edits=True)
    with tempfile.TemporaryDirectory() as folder:
        draw(results, style, Path(folder), apart=True, processes=os.cpu_count() or 1)
        staged = {rule: Path(folder, rule) for rule in _RULES}
        drawn = [name for part in staged.values() for name in staged_files(part)]
        check_publishable(out, [*withdrawn, *drawn], inputs, keep_edits=True)
        for rule, part in staged.items():
            publish(part, out / STAMPS / f"{rule}-redrawn")
