"""Importing a user's modules."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Look for modules in `folder` first, for as long as the block runs."""
    sys.path.insert(0, entry := str(folder.absolute()))
    try:
        yield
    finally:
        sys.path.remove(entry)
