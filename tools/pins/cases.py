"""The golden cases: small experiments, whose files must be the same before and after an edit.

They are configurations, so that a pinned commit can run them too. What a case leaves out has its
default, which is what most users run. `inputs.py` writes the files that they name.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Case:
    """The jobs of `rule` that `config` plans are run, and their files are compared.

    Of trainings, only the `seeds` are run. Each is killed once for every number in `kills`, at that
    step after it started or resumed, unless it ends before.
    """

    rule: str
    config: dict[str, Any]
    seeds: tuple[int, ...] = (1,)
    kills: tuple[int, ...] = ()


def _labelled(*datasets: str, **keys: Any) -> dict[str, Any]:
    return {"studies": ["spectrum"], "seeds": 3, "spectrum": {"models": datasets}} | keys


def _own_labelled(**datasets: dict[str, Any]) -> dict[str, Any]:
    return _labelled(*datasets, datasets=datasets)


def _altered(dataset: str, **keys: Any) -> dict[str, Any]:
    study = {"models": [dataset], "tasks": [dataset], "tests": ["labels", "shortcut"]}
    return {"studies": ["benchmark"], "seeds": 2, "benchmark": study | {"measures": ["cka"]}} | keys


def _classifiers(*datasets: str, training: Any = (), **keys: Any) -> dict[str, Any]:
    """An epoch has three batches and 36 rows that sit out. The rate falls twice, within epochs."""
    small = {
        "train_rows": 420,
        "network": {"depth": 8},
        "training": {"epochs": 3, **dict(training)},
    }
    return _labelled(*datasets, **small | keys)


def _architecture(name: str, **network: Any) -> dict[str, Any]:
    return _classifiers("cifar2", image_size=8, network={"architecture": name, **network})


def _factors(*datasets: str, **keys: Any) -> dict[str, Any]:
    study = {"datasets": datasets, "representations": ["noisy_labels"], "rows": 150} | keys
    return {"studies": ["capacity"], "seeds": 3, "capacity": study}


def _own_factors(rows: int | None = None, **datasets: dict[str, Any]) -> dict[str, Any]:
    return _factors(*datasets, own_datasets=datasets, rows=rows)


def _encoders(dataset: str, **settings: dict[str, Any]) -> dict[str, Any]:
    """An epoch has three batches of the default 128, and 32 rows that sit out."""
    return _factors(dataset, rows=520, representations=list(settings), settings=settings)


# These are the suffixes of the tables and arrays that `inputs.py` writes, one for each format.
TABLE_FORMATS = ("csv", "tsv", "parquet", "feather", "jsonl", "xlsx")
ARRAY_FORMATS = ("npz", "h5", "mat", "pt", "safetensors", "zarr")
INDOMAIN = [
    f"{dataset}_{split}"
    for dataset in ("dsprites", "shapes3d", "mpi3d")
    for split in ("random", "composition", "interpolation", "extrapolation")
]
_PHOTOS = {"images": "photos", "size": 12}
_ARRAYS = {"images": "arrays.npz:x", "labels": "arrays.npz:y"}
_NARROW = {"widths": [2, 2, 2, 2], "features": 4}
_ROUNDS = _NARROW | {
    "like": "conv_supervised",
    "batch_size": 16,
    "steps": 10,
    "learning_rate": 0.01,
}
_RECIPES = {
    "studies": ["robustness"],
    "robustness": {"models": ["cifar5"], "tasks": ["cifar5"]},
}
_OTHER_TRAINING = {
    "batch_size": 300,
    "learning_rate": 0.03,
    "momentum": 0.5,
    "weight_decay": 0.01,
    "lr_milestones": [0.2, 0.4, 0.9],
    "lr_decay": 0.5,
    "crop_padding": 1,
    "noise": 0.05,
    "pgd_epsilon": 0.1,
    "pgd_steps": 2,
    "pgd_step_size": 0.03,
}

# The tool stops at the first difference, so the cases that take least come first.
CASES = {
    "labelled_sets": Case("prepare", _labelled("shapes", "digits10", "cifar10", "svhn")),
    "unpacked_cifar": Case("prepare", _labelled("cifar10", data_dir="unpacked")),
    "altered_grey": Case("prepare", _altered("digits5")),
    "altered_and_resized": Case("prepare", _altered("svhn", image_size=16)),
    "own_folders": Case(
        "prepare_own",
        _own_labelled(
            cropped=_PHOTOS,
            padded=_PHOTOS | {"size": [8, 12], "resize": "pad", "test_share": 0.35},
            stretched=_PHOTOS | {"resize": "stretch", "channels": 1},
            divided={"images": "divided"},
        ),
    ),
    "own_label_tables": Case(
        "prepare_own",
        _own_labelled(
            **{kind: _PHOTOS | {"labels": f"labels.{kind}"} for kind in TABLE_FORMATS},
            numbered=_PHOTOS | {"labels": "numbered.csv:kind,id=photo"},
            titled=_PHOTOS | {"labels": "titled.csv"},
            indexed=_ARRAYS | {"labels": "indexed.csv"},
            annotated=_ARRAYS | {"labels": "cells.h5ad:obs/kind"},
        ),
    ),
    "own_arrays": Case(
        "prepare_own",
        _own_labelled(
            **{k: {"images": f"arrays.{k}:x", "labels": f"arrays.{k}:y"} for k in ARRAY_FORMATS},
            floats={"images": "floats.npy", "labels": "plain.txt", "size": 6},
            deep={"images": "deep.npy", "labels": "plain.txt", "channels": 3},
            tested=_ARRAYS | {"test_images": "floats.npy", "test_labels": "plain.txt"},
        ),
    ),
    "own_factors": Case(
        "prepare_own",
        _own_factors(
            pictured=_PHOTOS | {"factors": "factors.csv", "categorical": ["room"]},
            fitted=_PHOTOS | {"factors": "factors.parquet", "resize": "pad", "channels": 1},
            bare={"factors": "semicolons.csv"},
        ),
    ),
    "own_factors_subsampled": Case(
        "prepare_own", _own_factors(90, few={"factors": "arrays.npz:z", "images": "arrays.npz:x"})
    ),
    "sprites": Case("prepare_factors", _factors("sprites", "dsprites")),
    "all_rows": Case(
        "prepare_factors",
        _factors("dsprites", "indomain_shapes3d_random", rows=None, split=[0.6, 0.3, 0.1]),
    ),
    "indomain": Case("prepare_factors", _factors(*(f"indomain_{stem}" for stem in INDOMAIN))),
    "mpi3d": Case(
        "prepare_factors", _factors("mpi3d_toy", "mpi3d_realistic", "mpi3d_real", "mpi3d_complex")
    ),
    "seeds": Case("train", _classifiers("digits5"), seeds=(0, 1, 2)),
    "resumed_classifier": Case("train", _classifiers("shapes"), kills=(5, 4)),
    "other_settings": Case(
        "train", _classifiers("digits10", training=_OTHER_TRAINING, train_rows=None)
    ),
    # It has more test images than are scored before the last epoch, and fewer rows than a batch.
    "one_batch": Case("train", _classifiers("svhn", image_size=8, train_rows=50)),
    "recipes": Case("train", _classifiers("cifar5", image_size=8, **_RECIPES)),
    "default_network": Case("train", _classifiers("cifar10", train_rows=12, network={})),
    "default_training": Case(
        "train",
        _labelled(
            "mine",
            seeds=10,
            datasets={"mine": _ARRAYS | {"flip": True}},
            network={"architecture": "nets:WithFeatures"},
        ),
        seeds=(9,),
    ),
    "tf32": Case("train", _classifiers("digits2", training={"precision": "tf32"})),
    "bfloat16": Case(
        "train", _classifiers("cifar2", training={"precision": "bfloat16"}, image_size=4)
    ),
    "own_network": Case("train", _architecture("nets:Small"), seeds=(0, 1), kills=(5,)),
    "own_layer": Case("train", _architecture("nets:Small", layer="2", arguments={"width": 3})),
    "timm": Case("train", _architecture("timm:test_resnet")),
    "torchvision": Case("train", _architecture("torchvision:shufflenet_v2_x0_5")),
    "supervised": Case(
        "train_encoder",
        _encoders("sprites", conv_supervised=_NARROW | {"steps": 8}),
        seeds=(0, 1, 2),
    ),
    # These end at the last round allowed, at too small a gain, and after a worse round.
    "rounds": Case(
        "train_encoder",
        _encoders(
            "sprites",
            capped=_ROUNDS | {"rounds": 3, "tolerance": 1e-9},
            flat=_ROUNDS | {"rounds": 9, "tolerance": 0.5},
            worse=_ROUNDS | {"rounds": 9},
        ),
        seeds=(0, 1),
        kills=(11, 5, 20),
    ),
    "vaes": Case(
        "train_encoder",
        _encoders("indomain_shapes3d_random", vae=_NARROW | {"steps": 8}, beta_vae={"steps": 3}),
    ),
    # With over 100 steps, a line of the log averages several. The kill falls between two of them.
    "resumed_vae": Case(
        "train_encoder",
        _encoders(
            "sprites",
            vae=_NARROW
            | {"steps": 105, "batch_size": 3, "learning_rate": 0.003}
            | {"latents": 3, "beta": 2, "beta_warm_up": 0.6},
        ),
        seeds=(0, 2),
        kills=(42,),
    ),
    "default_convnet": Case(
        "train_encoder", _encoders("indomain_shapes3d_random", conv_supervised={"steps": 2})
    ),
    "resnet18": Case(
        "train_encoder",
        _encoders(
            "sprites",
            resnet18_supervised={"steps": 2, "batch_size": 4},
            resized={"like": "resnet18_supervised", "steps": 2, "batch_size": 8, "image_size": 24},
        ),
    ),
}
