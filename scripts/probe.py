from typing import TYPE_CHECKING

from repdiff.datasets.factors.store import STORE
from repdiff.devices import choose_device, device_name
from repdiff.pipeline.cache.running import cached
from repdiff.pipeline.studies.capacity.probing import load_problem, run_probes, with_checkpoint
from repdiff.readers.location import resolve_paths
from repdiff.spreadsheets import csv_text
from repdiff.training.checkpoints import Checkpoint

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    settings, device = run.settings, None
    if settings["uses_torch"]:
        device = choose_device(snakemake.config["device"])
        run.facts.update(device=device_name(device))
    factors = run.entry("factors") / STORE
    table = resolve_paths(settings["given"], run.files).get("factors")
    problem = load_problem(run.entry("features"), factors, settings["accuracy"], table)
    problem = with_checkpoint(
        problem, checkpoint := Checkpoint(run.checkpoint), run.entry("features")
    )
    rows = run_probes(problem, settings["measurements"], settings["seeds"], device)
    run.facts.update({"resumed_after_parts": checkpoint.resumed} if checkpoint.resumed else {})
    (run.out / "probes.csv").write_bytes(csv_text(rows).encode())
