from typing import TYPE_CHECKING

from repdiff.datasets.factors.store import STORE
from repdiff.devices import choose_device, device_name, one_thread
from repdiff.pipeline.cache.running import cached
from repdiff.training.checkpoints import Checkpoint
from repdiff.training.steps import EncoderJob

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run, one_thread():
    settings, device = run.settings, choose_device(snakemake.config["device"])
    store, checkpoint = run.entry("factors") / STORE, Checkpoint(run.checkpoint)
    job = EncoderJob(store, settings["settings"], settings["seed"], device, run.out, checkpoint)
    facts = run.registered(settings["entry"])(job)
    run.facts.update(facts, device=device_name(device), resumed_after_steps=checkpoint.resumed)
