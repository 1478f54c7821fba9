from typing import TYPE_CHECKING

from repdiff.pipeline.cache.records import read_record
from repdiff.pipeline.cache.running import cached
from repdiff.pipeline.jobs.samples import open_samples
from repdiff.pipeline.jobs.status import describe_data
from repdiff.pipeline.jobs.tasks import make_task, write_tasks

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    settings = run.settings
    samples = open_samples(settings["samples"], run.cache, run.files)
    tasks = [make_task(task, samples, settings["classes"], run.files) for task in settings["tasks"]]
    write_tasks(run.out, samples, tasks, run.provenance)
    run.facts.update(describe_data(run, samples.count, snakemake.config))
    store = settings["samples"].get("store")
    origin = read_record(run.cache / store)["facts"] if store else {"own": True}
    run.facts.update({name: origin[name] for name in ("status", "own") if name in origin})
    run.facts.update(rows={split: len(rows) for split, rows in samples.rows.items()})
