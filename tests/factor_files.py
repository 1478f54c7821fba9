"""Generated data files whose images show their own factors, so that a wrong label is seen.

The sizes are written out here, apart from the registry's, so that the two check each other.
"""

import math
import zipfile
from pkgutil import resolve_name

import numpy as np

from repdiff.datasets.factors.prepare import prepare_factors
from repdiff.datasets.factors.registry import FACTOR_SETS

MPI3D_SIZES = (6, 6, 2, 3, 3, 40, 40)
MPI3D_COMPLEX_SIZES = (4, 4, 2, 3, 3, 40, 40)
TINY = 4  # the smallest side with room for the marks
_STEP = 6  # 40 values fit in a byte


def _marks(count):
    """Row, column and channel of each factor's pixel. Swapping any two axes moves some of them."""
    factor = np.arange(count)
    return factor // TINY, factor % TINY, factor % 3


def draw(indices, side=TINY):
    """Black images (n, side, side, 3), with one pixel for each factor as bright as its index."""
    images = np.zeros((len(indices), side, side, 3), np.uint8)
    row, column, channel = _marks(indices.shape[1])
    images[:, row, column, channel] = indices * _STEP
    return images


def drawn_factors(images, count):
    """The indices that `draw` put into images which are now (n, 3, side, side)."""
    row, column, channel = _marks(count)
    return images[:, channel, row, column] / _STEP


def write_mpi3d(path, sizes=MPI3D_SIZES, side=TINY):
    """An MPI3D file with a row for each combination. Read it with the argument `side` set alike."""
    total = math.prod(sizes)
    strides = [math.prod(sizes[factor + 1 :]) for factor in range(len(sizes))]
    header = {"descr": "|u1", "fortran_order": False, "shape": (total, side, side, 3)}
    step = (1 << 20) // side**2
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("images.npy", "w", force_zip64=True) as member,
    ):
        np.lib.format.write_array_header_1_0(member, header)
        for start in range(0, total, step):
            rows = np.arange(start, min(start + step, total))
            member.write(draw(rows[:, None] // strides % sizes, side).tobytes())
    return path


def prepare(name, folder, out, rows=None, shares=(0.8, 0.1, 0.1), **arguments):
    """Prepare a registered data set from its files in `folder`, with some arguments replaced."""
    known = FACTOR_SETS[name]
    paths = {file: folder / file for file in known.files}
    arguments = {**known.arguments, **arguments}
    source = resolve_name(known.entry)(paths, **arguments)
    prepare_factors(source, arguments["factors"], rows, shares, {}, out)
    return len(source.indices)
