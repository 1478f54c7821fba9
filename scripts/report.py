from pathlib import Path
from typing import TYPE_CHECKING

from repdiff.pipeline.cache.running import published
from repdiff.report.measurements import read_studies
from repdiff.report.page import write_report
from repdiff.report.settings import Style

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with published(snakemake) as run:
    folder, style = Path(snakemake.input.measurements[0]).parent, Style(**run.settings["style"])
    studies = read_studies(folder, style, run.settings["catalogue"])
    write_report(studies, style, folder, folder.parent, run.out)
