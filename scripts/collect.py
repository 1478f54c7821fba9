from typing import TYPE_CHECKING

from repdiff.pipeline.cache.running import published
from repdiff.pipeline.jobs.collection import collect

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with published(snakemake) as run:
    run.settings.update(files=run.files)
    collect(run.cache, run.out / "measurements", **run.settings)
