"""CIFAR-10 (Krizhevsky 2009), from the Python archive or its unpacked batches."""

import codecs
import io
import pickle
import tarfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from repdiff.datasets.labelled import LabelledSplit
from repdiff.errors import InputError
from repdiff.readers.file_errors import unreadable

TRAIN_BATCHES = tuple(f"data_batch_{number}" for number in range(1, 6))
TEST_BATCH = "test_batch"


class _ArraysOnly(pickle.Unpickler):
    """An unpickler that builds arrays and plain containers, and refuses all that could run code."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("numpy._core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("numpy._core.numeric", "_frombuffer"): np.empty(0).__reduce_ex__(5)[0],
            # How Python 3 writes bytes under the protocol of Python 2.
            ("_codecs", "encode"): lambda text, _: codecs.encode(text, "latin1"),
        }
        found = allowed.get((module.replace("numpy.core.", "numpy._core."), name))
        if found is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not an array")
        return found


def read_cifar10(paths: Sequence[Path]) -> tuple[LabelledSplit, LabelledSplit]:
    """Read the training and test splits. `paths` is the archive alone, or the six batch files."""
    if len(paths) == 1:
        batches = _read_archive(paths[0])
    else:
        batches = {path.name: _read_batch(path.read_bytes(), path) for path in paths}
    train = [batches[name] for name in TRAIN_BATCHES]
    images = np.concatenate([batch.images for batch in train])
    labels = np.concatenate([batch.labels for batch in train])
    return LabelledSplit(images, labels), batches[TEST_BATCH]


def _read_archive(path: Path) -> dict[str, LabelledSplit]:
    wanted = (*TRAIN_BATCHES, TEST_BATCH)
    batches = {}
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                if name in wanted and (file := archive.extractfile(member)):
                    batches[name] = _read_batch(file.read(), path)
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        cause = ValueError(str(error).splitlines()[0].rstrip(":"))
        raise InputError(unreadable(path, "the CIFAR-10 archive", cause)) from error
    if missing := [name for name in wanted if name not in batches]:
        raise InputError(
            f"{path} lacks {', '.join(missing)}. It must be the Python version of CIFAR-10: "
            "remove it to have that downloaded."
        )
    return batches


def _read_batch(content: bytes, path: Path) -> LabelledSplit:
    try:
        batch = _ArraysOnly(io.BytesIO(content), encoding="latin1").load()
        batch = {k.decode() if isinstance(k, bytes) else k: v for k, v in batch.items()}
        data, labels = np.asarray(batch["data"]), np.asarray(batch["labels"])
        if data.dtype != np.uint8 or labels.ndim != 1 or data.shape != (len(labels), 3072):
            raise ValueError(f"{data.dtype} data of shape {data.shape} for {labels.size} labels")
        if not len(labels) or not np.isin(labels, range(10)).all():
            raise ValueError("its labels are not 0 to 9")
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(unreadable(path, "CIFAR-10 data", error)) from error
    return LabelledSplit(data.reshape(-1, 3, 32, 32), labels)
