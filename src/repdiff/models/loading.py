"""From a spec to a model, through the spec's adapter."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from itertools import combinations
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.gpus import device_for
from repdiff.models.model import Model, ModelHead, ModelInfo
from repdiff.models.registry import ADAPTERS
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel
from repdiff.samples.join import SampleIndex


def resolve_model(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    """Find a model's files, and read what it declares without loading its weights.

    Downloads are put or linked into a new folder in `scratch`, which must outlive the model.
    """
    with spec.build_errors():
        adapter = import_module(ADAPTERS[spec.adapter].module)
        if not hasattr(adapter, "resolve"):
            return ResolvedModel(spec, ModelInfo(spec.title))
        return adapter.resolve(spec, Path(mkdtemp(prefix="model-", dir=scratch)))


def load_model(model: ResolvedModel, use: ModelUse) -> Model:
    """Build the model, with its weights."""
    spec, adapter = model.spec, ADAPTERS[model.spec.adapter]
    may_draw_weights = adapter.needs_inputs and not adapter.python_types
    seed = _seeded_by_name(spec.name, use.device) if may_draw_weights else nullcontext()
    with seed, spec.build_errors():
        return import_module(adapter.module).load(spec, model.info, use)


def refuse_shared_weights(specs: Sequence[ModelSpec]) -> None:
    """Refuse two modules of which one was made by changing the other, which is then lost."""
    from torch import nn  # A file of features is read without it.

    from repdiff.models.copies import share_weights

    for a, b in combinations([x for x in specs if isinstance(x.source, nn.Module)], 2):
        if (a.file or b.file) and share_weights(a.source, b.source):
            raise InputError(
                f"{a.title} and {b.title} share weights and cannot be copied, so a checkpoint "
                "would change both. Have the function build new modules on each call."
            )
        if a.source is not b.source and _changed_module(a) is _changed_module(b):
            raise InputError(
                f"{a.title} and {b.title} are one module, since PEFT puts its adapter into the "
                "model that it is given. Give the base model's folder or name, or give PEFT a "
                "copy.deepcopy of it."
            )


def _changed_module(spec: ModelSpec) -> Any:
    """Return the module within a `PeftModel` if the adapter has changed it, or else the source."""
    if spec.adapter != "peft":
        return spec.source
    from repdiff.models.adapters import peft

    return peft.base_model_of(spec.source) if peft.changes_base_model(spec.source) else spec.source


def load_entry(spec: ModelSpec, device: str, modality: str = "image") -> Model:
    """Load an entry of `models`, whose files the workflow has fetched.

    It has its head of classes if the entry lists `classes`.
    """
    head = ModelHead.CLASSES if spec.outputs else ModelHead.NONE
    use = ModelUse(head, modality, device=device)
    return load_model(ResolvedModel(spec, ModelInfo(spec.title)), use)


def load_features(spec: ModelSpec, samples: SampleIndex, splits: Sequence[np.ndarray]) -> Model:
    """Load an entry of `models` that looks up these rows of the samples, and needs no inputs."""
    use = ModelUse(samples=samples, splits=splits)
    return load_model(ResolvedModel(spec, ModelInfo(spec.title)), use)


@contextmanager
def _seeded_by_name(name: str, device: str | None) -> Iterator[None]:
    """Two models with random weights are two draws, and each is the same in every job."""
    import torch  # A file of features is read without it.

    seed = zlib.crc32(name.encode())
    on_gpu = device_for(str(device or "auto")).startswith("cuda") and torch.cuda.is_available()
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed_all(seed)
        yield
