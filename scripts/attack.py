from typing import TYPE_CHECKING

from repdiff.datasets.labelled import ImageSubset, LabelledSplit
from repdiff.devices import choose_device, device_name
from repdiff.models.trained import load_classifier
from repdiff.pipeline.cache.running import cached
from repdiff.training.attack import measure_robust_accuracy

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    settings, device = run.settings, choose_device(snakemake.config["device"])
    subset = ImageSubset(run.entry("images"), settings.get("split", "test"), settings["rows"])
    test = LabelledSplit(subset.images(), subset.labels(settings["relabel"]))
    classifier = load_classifier(run.entry("model"))
    found = measure_robust_accuracy(classifier, test, settings["attack"], device)
    run.facts.update(found, rows=len(test.labels), device=device_name(device))
