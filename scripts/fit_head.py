from typing import TYPE_CHECKING

from repdiff.datasets.labelled import ImageSubset
from repdiff.pipeline.cache.running import cached
from repdiff.pipeline.jobs.heads import write_head

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    settings = run.settings
    subsets = {s: ImageSubset(run.entry("images"), s, rows) for s, rows in settings["rows"].items()}
    features, relabel, head = run.entry("features"), settings["relabel"], settings["head"]
    run.facts.update(write_head(run.out, features, subsets, relabel, head, run.provenance))
