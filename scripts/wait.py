import json
from pathlib import Path
from typing import TYPE_CHECKING

from repdiff.pipeline.cache.claims import Claim, wait_for
from repdiff.pipeline.cache.running import reporting

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with reporting(snakemake):
    entry, claim = json.loads(snakemake.params.awaited)
    wait_for(Path(entry), Claim(**claim))
    Path(snakemake.output[0]).touch()
