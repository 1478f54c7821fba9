"""The rows of a user's feature file that belong to a data set's splits."""

from repdiff.datasets.factors.store import SPLITS, load_split
from repdiff.models.loading import load_features
from repdiff.pipeline.jobs.representations.request import EncodeRequest
from repdiff.pipeline.jobs.samples import index_factor_source


def encode(job: EncodeRequest) -> None:
    splits = [load_split(job.store, split).sample_ids for split in SPLITS]
    file = load_features(job.settings["model"], index_factor_source(job.store), splits)
    job.write(file, layer=job.settings["layer"])
