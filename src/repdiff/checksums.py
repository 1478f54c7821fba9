"""The checksum of a file, and the digest of a value."""

import hashlib
import json
from pathlib import Path
from typing import Any

from repdiff.errors import InputError


def md5_of(path: Path) -> str:
    """Return the MD5 checksum of a file. The publishers of the data sets give MD5."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Fix or remove it.") from error


def digest(value: Any) -> str:
    """Hash a JSON value to sixteen hexadecimal digits."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
