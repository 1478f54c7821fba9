"""The rows of a user's feature file that belong to a data set's splits."""

from repdiff.models.adapters.features import FeatureFile
from repdiff.pipeline.jobs.representations.request import EncodeRequest
from repdiff.pipeline.jobs.samples import factor_samples


def encode(job: EncodeRequest) -> None:
    file = FeatureFile(job.settings["model"], factor_samples(job.store))
    job.write(file, layer=job.settings["layer"])
