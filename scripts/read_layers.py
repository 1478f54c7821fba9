from typing import TYPE_CHECKING

from repdiff.models.spec import spec_from_settings
from repdiff.pipeline.cache.running import cached
from repdiff.pipeline.jobs.samples import open_samples, split_samples
from repdiff.pipeline.studies.compare.layers import with_arrays, write_layers

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    settings, device = run.settings, snakemake.config["device"]
    spec = spec_from_settings(settings["model"], run.cache, run.files)
    samples = open_samples(settings["samples"], run.cache, run.files)
    splits = split_samples(samples, settings["samples"], run.files)
    spec, layers = with_arrays(spec, settings["layers"], settings.get("maybe_arrays"))
    facts = write_layers(run.out, spec, layers, splits, device, run.provenance)
    run.facts.update(facts)
