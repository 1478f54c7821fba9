import json
from pkgutil import resolve_name

import pytest
import torch
from factor_files import prepare

from repdiff.datasets.factors.store import SPLITS, load_split
from repdiff.devices import one_thread
from repdiff.pipeline.jobs.representations.registry import REPRESENTATIONS
from repdiff.pipeline.jobs.representations.request import EncodeRequest
from repdiff.store.features import read_features
from repdiff.training.checkpoints import Checkpoint
from repdiff.training.steps import EncoderJob

CPU = torch.device("cpu")


@pytest.fixture(scope="session")
def few_sprites(tmp_path_factory):
    """A store of 24, 8 and 8 rows."""
    store = tmp_path_factory.mktemp("few") / "store"
    prepare("sprites", store.parent, store, rows=40, shares=(60, 20, 20))
    return store


@pytest.fixture(scope="session")
def many_sprites(tmp_path_factory):
    """A store of 400, 100 and 100 rows."""
    store = tmp_path_factory.mktemp("many") / "store"
    prepare("sprites", store.parent, store, rows=600, shares=(4 / 6, 1 / 6, 1 / 6))
    return store


@pytest.fixture
def train(tmp_path_factory):
    """Train as a job does, and return the file of weights and the facts."""

    def run(name, store, seed=0, **changes):
        known, out = REPRESENTATIONS[name], tmp_path_factory.mktemp("trained")
        job = EncoderJob(store, known.settings | changes, seed, CPU, out, Checkpoint())
        with one_thread():
            facts = resolve_name(known.train)(job)
        return out / "weights.safetensors", json.loads(json.dumps(facts))

    return run


@pytest.fixture
def encode(tmp_path_factory):
    """Encode as a job does, and return the features of each split and the facts."""

    def run(name, store, seed=0, weights=None, **changes):
        known, out = REPRESENTATIONS[name], tmp_path_factory.mktemp("encoded")
        entry = resolve_name(known.encode)
        with one_thread():
            facts = entry(
                EncodeRequest(store, known.settings | changes, seed, weights, "cpu", out, {})
            )
        features = {}
        for split in SPLITS:
            features[split], ids = read_features(out / f"{split}.zarr")
            assert ids.tolist() == load_split(store, split).sample_ids.tolist()
        return features, json.loads(json.dumps(facts))

    return run
