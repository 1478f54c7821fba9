from pkgutil import resolve_name
from typing import TYPE_CHECKING

from repdiff.models.registry import ADAPTERS
from repdiff.pipeline.cache.running import cached

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    fetch = resolve_name(str(ADAPTERS[run.settings["adapter"]].fetch))
    run.facts.update(fetch(out=run.out, **run.settings["arguments"]))
