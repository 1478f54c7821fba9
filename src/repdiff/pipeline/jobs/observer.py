"""The process that runs a user's code on a few inputs, for `cache.behaviour`.

It answers each line of JSON with one. The answer to a rule's request has `parts`, which are a few
numbers for each thing that was computed, and the `libraries` whose random draws they depend on.
"""

import json
import os
import platform
import random
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import invalidate_caches
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch

from repdiff.datasets.factors.store import STORE, image_blocks, load_split
from repdiff.errors import InputError
from repdiff.models import fingerprint
from repdiff.models.architectures.adapted import Adapted
from repdiff.models.loading import load_entry
from repdiff.models.modalities import modality_of
from repdiff.models.model import read_blocks
from repdiff.models.spec import ModelSpec, spec_from_settings
from repdiff.models.trained import load_classifier, load_weights
from repdiff.models.weights import WEIGHTS
from repdiff.pipeline.jobs.samples import open_samples, split_samples
from repdiff.samples.batch import Batch

_SAMPLES, _MOST_VALUES = 8, 256
# Other processors round otherwise. As for a fingerprint, they are allowed this share of the largest
# value, and this many times the effect of a nudge to the images.
_SHARE, _TIMES, _NUDGE = 1e-4, 10, 1e-6


def observe_architecture(network: Mapping[str, Any]) -> dict[str, Any]:
    """Observe all that a training starts from: the first weights, and both modes of the network."""
    built, shape = Adapted(**network["arguments"]), network["arguments"]["image_shape"]
    weights = list(built.parameters())
    parts = {
        "sizes": _part([weight.numel() for weight in weights]) | {"tolerance": 0},
        "trained": _part([weight.requires_grad for weight in weights]),
        "first weights": _part([weight.detach().double().abs().mean() for weight in weights]),
    }
    with torch.no_grad():
        # A weight that starts at zero would hide the whole branch before it.
        for weight in filter(torch.is_floating_point, weights):
            inputs = np.prod(weight.shape[1:])
            weight.add_(torch.randn_like(weight), alpha=0.1 / float(np.sqrt(inputs)))
        found, nudged = (fingerprint.observe(built, shape, nudge) for nudge in (0, _NUDGE))
        images = torch.randn(_SAMPLES, *shape)
        for outputs, nudge in ((found, 0), (nudged, _NUDGE)):
            _seed()
            outputs["in training"] = built.train()(images + nudge).numpy()
    parts |= {name: _part(found[name], nudged[name]) for name in found}
    libraries = [platform.machine(), *map(version, ("numpy", "timm", "torch", "torchvision"))]
    return {"parts": parts, "libraries": libraries}


def fits(entry: str) -> dict[str, Any]:
    """Say whether trained weights still give their fingerprint, in the network as it is built."""
    load_weights(Path(entry, WEIGHTS))
    with suppress(InputError):
        load_classifier(Path(entry))
        return {"fits": True}
    return {"fits": False}


def observe_layers(settings: Mapping[str, Any], cache: str, files: Mapping[str, str]) -> Any:
    """Observe a model of the compare study, with its preprocessing, on some of its samples."""
    paths = {identity: Path(path) for identity, path in files.items()}
    samples = open_samples(settings["samples"], Path(cache), paths)
    test = split_samples(samples, settings["samples"], paths)["test"]
    spread = np.unique(np.linspace(0, test.count - 1, _SAMPLES).astype(int))
    spec = spec_from_settings(settings["model"], Path(cache), paths)
    batches = list(test.subset(np.argsort(test.rows)[spread]).batches(spec.batch_size))
    return _observe_model(spec, batches, settings["layers"])


def observe_encoder(settings: Mapping[str, Any], cache: str, files: Mapping[str, str]) -> Any:
    """Observe a model of the capacity study, with its preprocessing, on its first test images."""
    paths = {identity: Path(path) for identity, path in files.items()}
    spec = spec_from_settings(settings["own_model"], Path(cache), paths)
    split = load_split(Path(cache, settings["factors"], STORE), "test")
    images = next(iter(image_blocks(split, min(_SAMPLES, spec.batch_size))))
    batch = Batch(images, np.arange(len(images)))
    return _observe_model(spec, [batch], [settings["settings"]["layer"]])


def _observe_model(spec: ModelSpec, batches: Sequence[Batch], layers: Sequence[str]) -> Any:
    # Half precision differs too much between processors.
    exact = replace(spec, dtype="float32")
    model = load_entry(exact, "cpu", modality_of(batches[0].inputs))
    parts: dict[str, Any] = {}
    for number, block in enumerate(read_blocks(model, batches, layers)):
        found = {**block.layers, **({} if block.outputs is None else {"": block.outputs})}
        parts |= {f"{number} {name}": _part(values) for name, values in found.items()}
    return {"parts": parts, "libraries": []}


def observe_measures(entries: Sequence[str]) -> dict[str, Any]:
    """Observe each measure on two related, random matrices."""
    a, noise = np.random.RandomState(0).normal(size=(2, 200, 8))
    parts = {entry: _part([float(resolve_name(entry)(a.copy(), a + noise))]) for entry in entries}
    return {"parts": parts, "libraries": []}


_ANSWERS: dict[str, Any] = {
    "train": observe_architecture,
    "fits": fits,
    "read_layers": observe_layers,
    "encode": observe_encoder,
    "measure": observe_measures,
}


def _part(found: Any, nudged: Any = None) -> dict[str, Any]:
    """Fold any number of values into a few, each a sum with fixed random signs."""

    def fold(given: Any) -> np.ndarray:
        flat = np.nan_to_num(np.asarray(given, np.float64).ravel(), posinf=0, neginf=0)
        signs = np.random.RandomState(0).choice([-1, 1], len(flat))
        return np.bincount(np.arange(len(flat)) % _MOST_VALUES, flat * signs)

    values = fold(found)
    rounding = 0 if nudged is None else _TIMES * np.abs(values - fold(nudged)).max()
    return {"values": values.tolist(), "tolerance": _SHARE * np.abs(values).max() + rounding}


def _seed() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)


def _answer(rule: str, folder: str, variables: Mapping[str, str], **request: Any) -> Any:
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.path.insert(0, folder)
    invalidate_caches()
    _seed()
    try:
        return _ANSWERS[rule](**request)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def main() -> None:
    # What the user's code prints or reads must not touch the requests and answers.
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    for stream in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)

    def reply(request: dict[str, Any]) -> None:
        try:
            print(json.dumps(_answer(**request)), file=answers, flush=True)
        except BaseException:
            # Even `sys.exit(0)` in the user's code has left the request without an answer.
            os._exit(1)
        os._exit(0)

    for line in requests:
        # Each request has a copy of this process, in which the user's code has yet to run.
        child = get_context("fork").Process(target=reply, args=[json.loads(line)])
        child.start()
        child.join()
        if child.exitcode != 0:
            sys.exit(child.exitcode)


if __name__ == "__main__":
    main()
