"""The rows of a user's feature file that belong to a data set's splits."""

from repdiff.models.adapters.features import FeatureFile
from repdiff.pipeline.jobs.representations.request import EncodeRequest
from repdiff.pipeline.jobs.samples import index_factor_source


def encode(job: EncodeRequest) -> None:
    file = FeatureFile(job.settings["model"], index_factor_source(job.store))
    job.write(file, layer=job.settings["layer"])
