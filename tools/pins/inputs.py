"""The files that the cases read: generated data in the publishers' formats, and in users'."""

import csv
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
import torch
import zarr
from factor_files import MPI3D_COMPLEX_SIZES, MPI3D_SIZES, draw, write_mpi3d
from image_files import write_cifar_archive, write_cifar_folder, write_svhn
from PIL import ExifTags, Image
from safetensors.numpy import save_file
from scipy.io import savemat

from pins.cases import INDOMAIN

NETS = """\
from torch import nn


class Small(nn.Sequential):
    def __init__(self, classes, channels, width=4):
        layers = nn.Conv2d(channels, width, 3), nn.BatchNorm2d(width), nn.ReLU(), nn.Dropout()
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))
        self[0].bias.requires_grad_(False)


class WithFeatures(nn.Module):
    def __init__(self, num_classes, image_size):
        super().__init__()
        self.body, self.head = nn.Linear(3 * image_size**2, 4), nn.Linear(4, num_classes)

    def features(self, images):
        return self.body(images.flatten(1)).tanh()

    def forward(self, images):
        return self.head(self.features(images))
"""
_SIZES = {"dsprites": (3, 6, 40, 32, 32), "shapes3d": (10, 10, 10, 8, 4, 15), "mpi3d": MPI3D_SIZES}
_ANIMALS = ("cat", "great dane", "éléphant")


def write_inputs(folder: Path) -> None:
    """Fill the folder in which the cases run."""
    # RandomState, because NumPy promises that its stream will never change.
    data, random = folder / "data", np.random.RandomState(0)
    write_cifar_archive(data, rows=90)
    write_cifar_folder(folder / "unpacked")
    write_svhn(data, rows=1_050)
    _write_factor_sets(data, random)
    _write_tables(folder, _write_photos(folder, random), random)
    _write_arrays(folder, random)
    (folder / "nets.py").write_text(NETS)


def _write_factor_sets(data: Path, random: np.random.RandomState) -> None:
    write_mpi3d(data / "mpi3d_complex.npz", MPI3D_COMPLEX_SIZES)
    real = write_mpi3d(data / "mpi3d_real.npz")
    for variant in ("toy", "realistic"):
        (data / f"mpi3d_{variant}.npz").hardlink_to(real)

    def draw_factors(dataset: str, rows: int) -> np.ndarray:
        places = random.choice(np.prod(_SIZES[dataset]), rows, replace=False)
        return np.stack(np.unravel_index(places, _SIZES[dataset]), axis=1)

    ink = (random.rand(300, 64, 64) < 0.1).astype(np.uint8)
    np.savez_compressed(
        data / "dsprites_ndarray_co1sh3sc6or40x32y32_64x64.npz",
        imgs=ink,
        latents_classes=np.pad(draw_factors("dsprites", 300), [(0, 0), (1, 0)]),
    )
    for stem in INDOMAIN:
        # Encoders are trained on one of them, which has enough rows for that, and float pixels.
        trained_on = stem == "shapes3d_random"
        labels = draw_factors(stem.partition("_")[0], 520 if trained_on else 150)
        images = draw(labels, 64).transpose(0, 3, 1, 2).copy()
        if stem.startswith("dsprites"):
            images = ink[: len(labels), None]
        elif trained_on:
            images = (images + random.randint(100, size=images.shape)).astype(np.float32) / 255
        for kind, array in (("images", images), ("labels", labels)):
            np.savez(data / f"{stem}_train_{kind}.npz", array[:-50])
            np.savez(data / f"{stem}_test_{kind}.npz", array[-50:])


def _write_photos(folder: Path, random: np.random.RandomState) -> list[str]:
    """Write `photos/` in mixed sizes and formats, and list them. `divided/` has a split."""
    names = []
    sideways = Image.Exif()
    sideways[ExifTags.Base.Orientation] = 6
    for number in range(96):
        animal, size = _ANIMALS[number % 7 % 3], random.randint(10, 30, size=2)
        colour = Image.fromarray(random.randint(256, size=(*size, 4), dtype=np.uint8))
        deep = Image.fromarray(random.randint(1 << 16, size=size, dtype=np.uint16))
        image, suffix = [
            (colour.convert("RGB"), "jpg"),
            (colour, "png"),
            (colour.convert("L"), "png"),
            (deep, "png"),
        ][number % 4]
        names.append(f"{animal}/{number}.{suffix}")
        photo = folder / "photos" / names[-1]
        divided = folder / "divided" / ("train" if number % 5 else "val") / names[-1]
        for file in (photo, divided):
            file.parent.mkdir(parents=True, exist_ok=True)
        image.save(photo, exif=sideways if number % 8 == 0 else b"")
        image.crop((0, 0, 9, 7)).save(divided)
    return names


def _write_tables(folder: Path, photos: list[str], random: np.random.RandomState) -> None:
    """Their rows are shuffled, so they must be matched to the photos by name."""
    files = {"file": random.permutation(photos)}
    labels = pd.DataFrame(files | {"label": random.choice(_ANIMALS, len(photos))})
    labels.to_csv(folder / "labels.csv", index=False)
    labels.to_parquet(folder / "labels.parquet")
    labels.to_feather(folder / "labels.feather")
    labels.to_json(folder / "labels.jsonl", orient="records", lines=True)
    labels.to_excel(folder / "labels.xlsx", index=False)
    numbered = labels.assign(label=random.choice([2, 10, 33], len(photos)))
    numbered["file"] = [Path(name).name for name in labels["file"]]
    numbered.to_csv(folder / "labels.tsv", sep="\t", index=False)
    stems = [int(Path(name).stem) for name in labels["file"]]
    by_number = pd.DataFrame({"photo": stems, "kind": labels["label"], "seen": numbered["label"]})
    by_number.to_csv(folder / "numbered.csv", index=False)
    quoted = labels.to_csv(index=False, quoting=csv.QUOTE_ALL, lineterminator="\r\n")
    (folder / "titled.csv").write_bytes(f"# Pets\r\n\r\n{quoted}".encode())

    columns = {
        "angle": random.normal(size=len(photos)),
        "room": random.choice([1, 2, 7], len(photos)),
        "animal": labels["label"],
    }
    factors = pd.DataFrame(files | columns)
    factors.to_csv(folder / "factors.csv", index=False)
    factors.to_parquet(folder / "factors.parquet")
    factors.to_csv(folder / "semicolons.csv", sep=";", decimal=",", encoding="utf-8-sig")


def _write_arrays(folder: Path, random: np.random.RandomState) -> None:
    images = random.randint(256, size=(180, 8, 8, 3), dtype=np.uint8)
    labels = random.randint(4, size=len(images))
    arrays: dict[str, Any] = {"x": images, "y": labels, "z": random.rand(len(images), 2)}
    np.savez_compressed(folder / "arrays.npz", **arrays)
    savemat(folder / "arrays.mat", arrays)
    save_file(arrays, folder / "arrays.safetensors")
    torch.save({name: torch.from_numpy(a) for name, a in arrays.items()}, folder / "arrays.pt")
    group = zarr.create_group(str(folder / "arrays.zarr"))
    with h5py.File(folder / "arrays.h5", "w") as file:
        for name, array in arrays.items():
            file[name] = group[name] = array
    np.save(folder / "floats.npy", random.rand(len(images), 3, 8, 8).astype(np.float32))
    np.save(folder / "deep.npy", random.randint(1 << 16, size=images.shape[:3], dtype=np.uint16))
    np.savetxt(folder / "plain.txt", random.permutation(labels), fmt="%d")
    pd.DataFrame(random.permutation(labels)).to_csv(folder / "indexed.csv")
    # AnnData cannot write pandas' own type for text.
    with pd.option_context("future.infer_string", False):
        kinds = pd.DataFrame({"kind": pd.Categorical(random.choice(_ANIMALS, len(images)))})
        anndata.AnnData(obs=kinds.rename(str)).write_h5ad(folder / "cells.h5ad")
