from typing import TYPE_CHECKING

from repdiff.pipeline.cache.records import read_record
from repdiff.pipeline.cache.running import cached
from repdiff.pipeline.jobs.samples import open_samples, split_samples
from repdiff.pipeline.jobs.status import describe_data
from repdiff.pipeline.jobs.tasks import make_task, write_tasks

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    settings = run.settings
    samples = open_samples(settings["samples"], run.cache, run.files)
    splits, classes = split_samples(samples, settings["samples"], run.files), settings["classes"]
    tasks = [make_task(task, samples, splits, classes, run.files) for task in settings["tasks"]]
    write_tasks(run.out, splits, tasks, run.provenance)
    run.facts.update(describe_data(run, samples.count, snakemake.config))
    store = settings["samples"].get("store")
    origin = read_record(run.cache / store)["facts"] if store else {"own": True}
    run.facts.update({name: origin[name] for name in ("status", "own") if name in origin})
    run.facts.update(rows={name: split.count for name, split in splits.items()})
    if draw := settings["samples"].get("hold_out"):
        run.facts.update(test_share=draw["share"])
