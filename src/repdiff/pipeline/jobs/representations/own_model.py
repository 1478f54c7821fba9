"""A layer of one of the user's models."""

from repdiff.devices import choose_device
from repdiff.models.loading import open_model
from repdiff.pipeline.jobs.representations.request import EncodeRequest, Facts


def encode(job: EncodeRequest) -> Facts:
    spec = job.settings["model"]
    encoder = open_model(spec, choose_device(job.device))
    return {"layer": job.write(encoder, spec.batch_size, job.settings["layer"])}
