from typing import TYPE_CHECKING

from repdiff.datasets.labelled import ImageSubset
from repdiff.devices import choose_device, device_name
from repdiff.models.direct import features_of
from repdiff.models.model import number_batches, read_blocks
from repdiff.models.trained import load_classifier
from repdiff.pipeline.cache.running import cached
from repdiff.store.features import write_blocks

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

LAYER, BATCH = "penultimate", 128

with cached(snakemake) as run:
    device = choose_device(snakemake.config["device"])
    model = features_of(load_classifier(run.entry("model")), device)
    run.facts.update(device=device_name(device))
    origin = {"model": run.entry("model").name, "dataset": run.entry("images").name, "layer": LAYER}
    for split, rows in run.settings["rows"].items():
        subset = ImageSubset(run.entry("images"), split, rows)
        images, ids = subset.images(), subset.ids()
        batches = number_batches(
            (images[row : row + BATCH] for row in range(0, len(ids), BATCH)), ids
        )
        about = {**origin, "split": split, **run.facts, **run.provenance}
        blocks = read_blocks(model, batches, [LAYER])
        write_blocks(run.out / f"{split}.zarr", blocks, about, len(ids), named=False)
