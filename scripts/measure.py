from pkgutil import resolve_name
from typing import TYPE_CHECKING

from repdiff.measures.streaming import computing_on
from repdiff.pipeline.cache.running import cached
from repdiff.spreadsheets import csv_text

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    device = None
    if snakemake.config["device"] == "cuda":
        from repdiff.devices import choose_device, device_name

        device = choose_device("cuda")
        run.facts.update(device=device_name(device))
    with computing_on(device):
        rows = resolve_name(run.settings["entry"])(run.cache, **run.settings["arguments"])
    (run.out / "measurements.csv").write_bytes(csv_text(rows).encode())
