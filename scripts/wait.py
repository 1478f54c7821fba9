import json
from pathlib import Path
from typing import TYPE_CHECKING

from repdiff.pipeline.cache.claims import Maker, wait_for
from repdiff.pipeline.cache.running import reporting

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with reporting(snakemake):
    entry, maker = json.loads(snakemake.params.awaited)
    wait_for(Path(entry), Maker(**maker))
    Path(snakemake.output[0]).touch()
