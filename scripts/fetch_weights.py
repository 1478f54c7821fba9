from typing import TYPE_CHECKING

from repdiff.models.hub import fetch_weights
from repdiff.pipeline.cache.running import cached

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    run.facts.update(fetch_weights(**run.settings, to=run.out / "weights.safetensors"))
