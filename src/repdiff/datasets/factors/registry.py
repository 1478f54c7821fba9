"""The factor data sets by name. Plans read this; jobs get an entry and its arguments as JSON."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_HERE = "repdiff.datasets.factors"


@dataclass(frozen=True)
class FactorSet:
    """How to get and read one data set."""

    title: str
    entry: str
    arguments: Mapping[str, Any]
    """Keyword arguments of the entry. `factors` has each factor's name, size and `categorical`."""
    files: Mapping[str, str | None]
    """Each file's name and URL. None stands for a file that has to be fetched by hand."""
    official_rows: int | None
    """None where there is no publisher, or we do not know the count."""
    homepage: str | None = None
    md5s: Mapping[str, str] = field(default_factory=dict)
    turns: float | None = None
    """For squares, ellipses and hearts, the angle of the last orientation. The first is 0."""


def _factors(categorical: tuple[str, ...], **sizes: int) -> list[dict[str, Any]]:
    return [
        {"name": name, "size": size, "categorical": name in categorical}
        for name, size in sizes.items()
    ]


def _robot_arm(objects: int) -> list[dict[str, Any]]:
    return _factors(
        ("colour", "shape", "background"),
        colour=objects,
        shape=objects,
        size=2,
        camera=3,
        background=3,
        horizontal=40,
        vertical=40,
    )


def _combinations(factors: list[dict[str, Any]]) -> int:
    return math.prod(factor["size"] for factor in factors)


_SPRITES = _factors(("shape",), shape=3, scale=6, orientation=40, x=32, y=32)
_SHAPES3D = _factors(
    ("shape",), floor_hue=10, wall_hue=10, object_hue=10, scale=8, shape=4, azimuth=15
)
_DSPRITES_FILE = "dsprites_ndarray_co1sh3sc6or40x32y32_64x64.npz"
_DSPRITES_HOME = "https://github.com/deepmind/dsprites-dataset"
_MPI3D = {
    "mpi3d_toy": _robot_arm(6),
    "mpi3d_realistic": _robot_arm(6),
    "mpi3d_real": _robot_arm(6),
    "mpi3d_complex": _robot_arm(4),
}
# For each data set of the benchmark: its title, Zenodo record, channels and factors.
_INDOMAIN = {
    "dsprites": ("dSprites", 4835774, 1, _SPRITES),
    "shapes3d": ("Shapes3D", 4898937, 3, _SHAPES3D),
    "mpi3d": ("MPI3D-real", 4899346, 3, _robot_arm(6)),
}


def _mpi3d(name: str) -> FactorSet:
    rows = {variant: _combinations(factors) for variant, factors in _MPI3D.items()}
    mirror = "https://huggingface.co/datasets/waleedgondal/mpi3d/resolve/main"
    return FactorSet(
        name.replace("mpi3d_", "MPI3D-"),
        f"{_HERE}.mpi3d:read",
        {"factors": _MPI3D[name], "side": 64, "variant_rows": rows},
        # The complex variant is published behind a Google Drive page, with no direct link.
        {f"{name}.npz": None if name == "mpi3d_complex" else f"{mirror}/{name}.npz"},
        rows[name],
        "https://github.com/rr-learning/disentanglement_dataset",
    )


def _indomain(dataset: str, variant: str) -> FactorSet:
    title, record, channels, factors = _INDOMAIN[dataset]
    stem, home = f"{dataset}_{variant}", f"https://zenodo.org/record/{record}"
    names = [
        f"{stem}_{part}_{kind}.npz" for part in ("train", "test") for kind in ("images", "labels")
    ]
    return FactorSet(
        f"{title}, {variant} split",
        f"{_HERE}.indomain:read",
        {"factors": factors, "side": 64, "channels": channels, "stem": stem},
        {name: f"{home}/files/{name}?download=1" for name in names},
        # The benchmark's tests show that training and test rows fill the grid, except for this one.
        None if variant == "composition" else _combinations(factors),
        home,
        turns=1 if factors is _SPRITES else None,
    )


FACTOR_SETS: dict[str, FactorSet] = {
    "sprites": FactorSet(
        "rendered sprites", f"{_HERE}.rendered:read", {"factors": _SPRITES}, {}, None, turns=39 / 40
    ),
    "dsprites": FactorSet(
        "dSprites",
        f"{_HERE}.dsprites:read",
        {"factors": _SPRITES, "side": 64},
        {_DSPRITES_FILE: f"{_DSPRITES_HOME}/raw/master/{_DSPRITES_FILE}"},
        _combinations(_SPRITES),
        _DSPRITES_HOME,
        {_DSPRITES_FILE: "7da33b31b13a06f4b04a70402ce90c2e"},
        turns=1,
    ),
    **{name: _mpi3d(name) for name in _MPI3D},
    **{
        f"indomain_{dataset}_{variant}": _indomain(dataset, variant)
        for dataset in _INDOMAIN
        for variant in ("random", "composition", "interpolation", "extrapolation")
    },
}
