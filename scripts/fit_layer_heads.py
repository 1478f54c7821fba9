from typing import TYPE_CHECKING

from repdiff.pipeline.cache.running import cached
from repdiff.pipeline.studies.compare.layer_heads import fit_heads, warn_if_classes_unused

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    model, head, classes = (run.settings[name] for name in ("model", "head", "classes"))
    features, labels = run.entry("features"), run.entry("labels")
    scores = fit_heads(run.out, model, features, labels, head, classes, run.provenance)
    if run.settings["declared"]:
        warn_if_classes_unused(model, scores)
    run.facts.update(tasks=scores)
