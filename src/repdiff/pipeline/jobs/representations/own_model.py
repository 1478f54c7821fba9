"""A layer of one of the user's models."""

from repdiff.models.loading import load_entry
from repdiff.pipeline.jobs.representations.request import EncodeRequest, Facts


def encode(job: EncodeRequest) -> Facts:
    spec = job.settings["model"]
    model = load_entry(spec, job.device)
    return {"layer": job.write(model, spec.batch_size, job.settings["layer"])}
