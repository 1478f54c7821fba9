from typing import TYPE_CHECKING

from repdiff.pipeline.cache.running import published
from repdiff.pipeline.jobs.collection import collect
from repdiff.pipeline.plan.redraw import draw
from repdiff.report.settings import Style

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with published(snakemake) as run:
    collect(run.cache, run.out / "measurements", **run.settings["collect"] | {"files": run.files})
    draw(run.out, Style(**run.settings["style"]), run.out)
