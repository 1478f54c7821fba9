"""Looking into an ONNX file without parsing it, which would load all its weights a second time."""

import mmap
import os
import re
import shutil
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp

# In protobuf, the key "location" of a tensor's external data, and then the length of its value.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")


def mentions(file: Path, *words: bytes) -> bool:
    """Check for the name of an operator or of an attribute."""
    with _mapped(file) as content:
        return any(content.find(word) >= 0 for word in words)


def with_external_data(file: Path, scratch: Path) -> Path:
    """Return a path from which onnxruntime reads the graph's external data.

    It reads none from outside the graph's folder, which is where the links of the hub's cache lead.
    Linked files are therefore gathered in a new folder in `scratch`.
    """
    with _mapped(file) as content:
        names = {content[x.end() : x.end() + x[1][0]].decode() for x in _LOCATION.finditer(content)}
    inside = [x for x in map(PurePosixPath, names) if not x.is_absolute() and ".." not in x.parts]
    parts = [PurePosixPath(file.name), *inside]
    if not inside or not any((file.parent / part).is_symlink() for part in parts):
        return file
    folder = Path(mkdtemp(dir=scratch))
    for part in parts:
        (folder / part).parent.mkdir(parents=True, exist_ok=True)
        _link_or_copy((file.parent / part).resolve(), folder / part)
    return folder / file.name


def _mapped(file: Path) -> mmap.mmap:
    with file.open("rb") as opened:
        return mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # The two are on different file systems.
        shutil.copyfile(source, target)
