import json
from pathlib import Path
from typing import TYPE_CHECKING

from repdiff.datasets.download import download
from repdiff.pipeline.cache.digests import write_receipt
from repdiff.pipeline.cache.running import reporting

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with reporting(snakemake):
    file, path = json.loads(snakemake.params.file), Path(snakemake.output[0])
    download(file["url"], file["md5"], path)
    if file["md5"] is None or file["keyed_by_url"]:
        write_receipt(path, file["url"])
