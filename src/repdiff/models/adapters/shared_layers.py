"""What `compare.layers` means for a file of features that names no array of its own."""

import warnings
from collections.abc import Sequence

from repdiff.errors import InputError
from repdiff.readers.opening import open_input
from repdiff.readers.source import Source


def names_arrays(layers: Sequence[str], file: str) -> bool:
    """They do if the file has them all, or needs a name. If not, they are meant for networks."""
    if (alone := _opened(file)) is None:
        return True
    # After the name of a table, a colon would pick a column.
    return not alone.columns and all(_opened(f"{file}:{layer}") for layer in layers)


def _opened(given: str) -> Source | None:
    """Whatever is wrong with the file is said when it is opened for its features."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return open_input(given, given, "features")
    except InputError:
        return None
