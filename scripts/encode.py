from pkgutil import resolve_name
from typing import TYPE_CHECKING

from repdiff.datasets.factors.store import STORE
from repdiff.models.spec import spec_from_settings
from repdiff.pipeline.cache.running import cached
from repdiff.pipeline.jobs.representations.request import EncodeRequest

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run:
    settings, given = run.settings, run.settings["settings"]
    weights, model = run.files.get(settings.get("file", "")), settings.get("file")
    if "model" in settings:
        weights, model = run.entry("model") / "weights.safetensors", run.entry("model").name
    if "own_model" in settings:
        model = settings["own_model"]["name"]
        given = given | {"model": spec_from_settings(settings["own_model"], run.cache, run.files)}
    origin = {"model": model, "dataset": run.entry("factors").name, "layer": settings["layer"]}
    store, device = run.entry("factors") / STORE, snakemake.config["device"]
    job = EncodeRequest(
        store, given, settings["seed"], weights, device, run.out, origin | run.provenance
    )
    run.facts.update(resolve_name(settings["entry"])(job) or {})
