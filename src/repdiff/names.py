"""Names that users' caches and weights hold, and the code that each stands for today.

Such a name is part of a key, so it can never change. After moving or renaming the code, change
only its present place here.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

# The frozen names are written without `repdiff.`, so that a search and replace passes them by.
_PLACES = {
    "datasets.cifar:read_cifar10": "repdiff.datasets.cifar:read_cifar10",
    "datasets.digits:read_digits": "repdiff.datasets.digits:read_digits",
    "datasets.own_labelled:prepare": "repdiff.datasets.own_labelled:prepare",
    "datasets.shapes:render_shapes": "repdiff.datasets.shapes:render_shapes",
    "datasets.svhn:read_svhn": "repdiff.datasets.svhn:read_svhn",
    "datasets.factors.dsprites:read": "repdiff.datasets.factors.dsprites:read",
    "datasets.factors.indomain:read": "repdiff.datasets.factors.indomain:read",
    "datasets.factors.mpi3d:read": "repdiff.datasets.factors.mpi3d:read",
    "datasets.factors.own:prepare": "repdiff.datasets.factors.own:prepare",
    "datasets.factors.rendered:read": "repdiff.datasets.factors.rendered:read",
    "models.adapted:Adapted": "repdiff.models.architectures.adapted:Adapted",
    "models.cifar_resnet:CifarResNet": "repdiff.models.architectures.cifar_resnet:CifarResNet",
    "representations.conv_supervised:train": (
        "repdiff.pipeline.jobs.representations.conv_supervised:train"
    ),
    "representations.resnet18_supervised:train": (
        "repdiff.pipeline.jobs.representations.resnet18_supervised:train"
    ),
    "representations.vae:train": "repdiff.training.variational:train_vae",
}
PRESENT = {f"repdiff.{name}": place for name, place in _PLACES.items()}
_FROZEN = {place: name for name, place in PRESENT.items()}
_TITLES = json.loads(Path(__file__).with_name("frozen_titles.json").read_bytes())


def frozen(entry: str) -> str:
    """The name under which a data set's or a training's `module:function` stands in settings."""
    return _FROZEN[entry]


def resolve(name: str) -> Any:
    """What a frozen name stands for, or any other `module:function`."""
    return resolve_name(PRESENT.get(name, name))


def frozen_title(dataset: str) -> str:
    """The `title` in a built-in data set's key. What readers are shown is in its registry."""
    return _TITLES.get(dataset, dataset)


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Find a user's modules there first."""
    sys.path.insert(0, entry := str(folder.absolute()))
    try:
        yield
    finally:
        sys.path.remove(entry)
