from typing import TYPE_CHECKING

from repdiff.datasets.altered import alter
from repdiff.datasets.labelled import write_labelled
from repdiff.pipeline.cache.running import cached
from repdiff.pipeline.jobs.status import describe_data

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    paths = [run.files[file] for file in run.settings["files"]]
    splits = run.registered(run.settings["entry"])(paths)
    if "altered" in run.settings:
        splits = alter(splits, **run.settings["altered"])
    rows = write_labelled(run.out, splits, run.provenance)
    run.facts.update(describe_data(run, sum(rows.values()), snakemake.config), rows=rows)
