"""What is compared of a job's files: every byte, but for the few things that are named here."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# These facts of a record name the data set and its source files, and say nothing of their content.
_IGNORED_FACTS = ("title", "files")
# In the header of a weights file, these repeat the job's settings, which a new setting adds to.
_IGNORED_ABOUT = ("entry", "arguments", "settings")


def digest_entry(folder: Path) -> dict[str, str]:
    """Return a digest for each part of an entry of the cache, under a name to show to a reader."""
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    parts = (part for file in files for part in _parts(file, file.relative_to(folder).as_posix()))
    return {name: digest_bytes(content) for name, content in parts}


def digest_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _parts(file: Path, name: str) -> Iterator[tuple[str, bytes]]:
    content = file.read_bytes()
    if name == "record.json":
        # The rest of a record is its key, settings, code, times, hardware and warnings.
        for fact, value in json.loads(content)["facts"].items():
            if fact not in _IGNORED_FACTS:
                yield f"{name} (the fact {fact})", _encode(value)
    elif file.name == "zarr.json":
        metadata = json.loads(content)
        metadata["attributes"].pop("provenance", None)
        yield name, _encode(metadata)
    elif file.suffix == ".safetensors":
        end = 8 + int.from_bytes(content[:8], "little")
        header = json.loads(content[8:end])
        # Beside `about` is the format's version, which a reader either upgrades or refuses.
        about = json.loads(header.pop("__metadata__")["repdiff"])["about"]
        description = {key: value for key, value in about.items() if key not in _IGNORED_ABOUT}
        yield name, _encode(header) + content[end:]
        yield f"{name} (its description)", _encode(description)
    elif name != "checksums.json":  # It only repeats the other files, the record among them.
        yield name, content


def _encode(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True).encode()
