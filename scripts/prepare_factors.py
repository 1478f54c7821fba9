from typing import TYPE_CHECKING

from repdiff.datasets.factors.prepare import prepare_factors
from repdiff.datasets.factors.store import STORE
from repdiff.pipeline.cache.running import cached
from repdiff.pipeline.jobs.status import describe_data

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    settings = run.settings
    paths = [run.files[file] for file in settings["files"]]
    read, arguments = run.registered(settings["entry"]), settings["arguments"]
    source = read(dict(zip(settings["names"], paths, strict=True)), **arguments)
    rows, shares, out = settings["rows"], settings["split"], run.out / STORE
    prepare_factors(source, arguments["factors"], rows, shares, run.provenance, out)
    run.facts.update(describe_data(run, len(source.indices), snakemake.config))
