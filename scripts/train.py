import csv
from typing import TYPE_CHECKING

from repdiff.datasets.labelled import ImageSubset, LabelledSplit
from repdiff.devices import choose_device, device_name
from repdiff.models.architectures.classifier import save_classifier
from repdiff.pipeline.cache.running import cached
from repdiff.training.checkpoints import Checkpoint
from repdiff.training.classifier import train_classifier
from repdiff.training.recipe import Recipe

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    settings, device = run.settings, choose_device(snakemake.config["device"])
    train, test = (
        LabelledSplit(subset.images(), subset.labels(settings["relabel"]))
        for subset in (
            ImageSubset(run.entry("images"), "train", settings["train_rows"]),
            ImageSubset(run.entry("images"), "test", None),
        )
    )
    checkpoint, compiled = Checkpoint(run.checkpoint), snakemake.config["compile"]
    recipe = Recipe(**settings["recipe"])
    classifier, history = train_classifier(
        settings["network"], recipe, train, test, settings["seed"], device, checkpoint, compiled
    )
    save_classifier(run.out, classifier, train.images.shape[1:])
    with (run.out / "log.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, history[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(history)
    run.facts.update(
        device=device_name(device),
        compiled=compiled,
        resumed_after_epochs=checkpoint.resumed,
        train_rows=len(train.labels),
        test_accuracy=history[-1]["test_accuracy"],
    )
