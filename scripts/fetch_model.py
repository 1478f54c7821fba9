from pkgutil import resolve_name
from typing import TYPE_CHECKING

from repdiff.pipeline.cache.running import cached

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    run.facts.update(resolve_name(run.settings["entry"])(out=run.out, **run.settings["arguments"]))
