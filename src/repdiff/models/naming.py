"""What a command's word or a Python object stands for: a model, or outputs that were saved."""

import os
import re
import sys
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.models.registry import ADAPTERS
from repdiff.models.spec import ModelSpec
from repdiff.readers.location import locate
from repdiff.readers.opening import FORMATS
from repdiff.samples.opening import is_zarr_folder

_FUNCTION = re.compile(r"([^:@]+):\w+(\.\w+)*(@.+)?")
# timm's own spellings of a repository and of a folder.
_TIMM_HUB, _TIMM_FOLDER = re.compile("^timm:hf[-_]hub:"), "timm:local-dir:"
_FORMS = (
    "Give hf:NAME, timm:NAME, torchvision:NAME, module:function, a folder from save_pretrained, "
    "an .onnx, .pt2 or TorchScript file, or a file of saved outputs."
)


def names_saved_outputs(given: Any) -> bool:
    """Tell whether what was given is saved outputs. If not, it is a model or the name of one."""
    if not isinstance(given, str | os.PathLike):
        return not (callable(given) or adapter_for_object(given))
    word = os.fspath(given)
    if _adapter_for_prefix(word) or _adapter_for_file(word):
        return False
    function = _FUNCTION.fullmatch(word)
    try:
        where = locate(word)
    except InputError as error:
        if function and not function[1].lower().endswith((*FORMATS, ".zarr")):
            return False
        raise InputError(f"{word} does not exist, and names no model. {_FORMS}") from error
    is_code = where.path.suffix == ".py"
    if is_code or (where.path.is_dir() and not is_zarr_folder(where.path)):
        if function or not (where.key or is_code):
            return False
        raise InputError(f"{word} names no model. {_FORMS}")
    return True


def is_downloaded(given: Any) -> bool:
    """Tell whether it names a model of a library, which may have to be fetched."""
    adapter = _adapter_for_prefix(given) if isinstance(given, str) else None
    return adapter is not None and ADAPTERS[adapter].fetch is not None


def parse_model(
    given: Any,
    name: str,
    *,
    image_size: int | Sequence[int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
) -> ModelSpec:
    """Make the spec of a word, a path or an object. Such a model runs in its own precision.

    Messages call the model by `name`.
    """
    pixels = _check_pixels(image_size, mean, std)
    spec = ModelSpec(name, "", in_config=False, dtype="own", **pixels)
    if isinstance(given, str | os.PathLike):
        return _parse_word(os.fspath(given), spec)
    if isinstance(given, getattr(sys.modules.get("transformers.pipelines.base"), "Pipeline", ())):
        raise InputError(
            f"{name} is a pipeline of transformers. Save its model and preprocessing with "
            "pipeline.save_pretrained(folder), and give that folder."
        )
    if (adapter := adapter_for_object(given)) is None:
        raise InputError(
            f"model is a {type(given).__name__}, not a torch.nn.Module. Build the network, and "
            "load the weights into it."
        )
    return replace(spec, adapter=adapter, source=given)


def _parse_word(word: str, spec: ModelSpec) -> ModelSpec:
    word = _TIMM_HUB.sub("hf:", word)
    path = Path(word.removeprefix("hf:").removeprefix(_TIMM_FOLDER)).expanduser()
    if path.is_dir():
        return replace(spec, adapter="huggingface", folder=path)
    if word.startswith(_TIMM_FOLDER):
        raise InputError(f"{path} is no folder. Check the path.")
    adapter = _adapter_for_prefix(word) or _adapter_for_file(word)
    if adapter is None:
        return _parse_function(word, spec)
    source = word.removeprefix(f"{ADAPTERS[adapter].prefix}:")
    if ADAPTERS[adapter].source_is_file:
        return replace(spec, adapter=adapter, file=Path(source).expanduser())
    if adapter == "huggingface":
        # What follows an @ is a revision, since a folder of weights is a model of its own.
        return replace(spec, adapter=adapter, source=source)
    source, file = _split_checkpoint(source)
    return replace(
        spec, adapter=adapter, source=int(source) if source.isdecimal() else source, file=file
    )


def _parse_function(word: str, spec: ModelSpec) -> ModelSpec:
    """The module may be given by its path, as in `nets/small.py:build`."""
    entry, file = _split_checkpoint(word)
    module, _, function = entry.rpartition(":")
    path = Path(module).expanduser()
    source = f"{path.name.removesuffix('.py')}:{function}"
    folder = None if path.parent == Path() else path.parent
    return replace(spec, adapter="function", source=source, folder=folder, file=file)


def _split_checkpoint(word: str) -> tuple[str, Path | None]:
    source, _, checkpoint = word.partition("@")
    return source, Path(checkpoint).expanduser() if checkpoint else None


def _adapter_for_prefix(word: str) -> str | None:
    prefix, _, source = word.partition(":")
    return next((name for name, each in ADAPTERS.items() if source and each.prefix == prefix), None)


def _adapter_for_file(word: str) -> str | None:
    """Go by the end of the path, or else by what the file holds: a .pt file may be anything."""
    for name, adapter in ADAPTERS.items():
        if adapter.suffix and word.lower().endswith(adapter.suffix):
            return name
    members = _list_archive(Path(word).expanduser())
    return next((name for name, x in ADAPTERS.items() if x.archive_member in members), None)


def _list_archive(path: Path) -> set[str]:
    """List the names of the files in a zip archive, or none for anything else."""
    try:
        if not path.is_file():
            return set()
        with zipfile.ZipFile(path) as archive:
            return {member.rpartition("/")[2] for member in archive.namelist()}
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return set()


def adapter_for_object(given: Any) -> str | None:
    """An object cannot come from a library that was never imported, so this imports none."""
    for name, adapter in ADAPTERS.items():
        for module, kind in (each.split(":") for each in adapter.python_types):
            if isinstance(given, getattr(sys.modules.get(module), kind, ())):
                return name
    return None


def _check_pixels(*given: Any) -> dict[str, Any]:
    size, mean, std = (each if each is None else np.ravel(each).tolist() for each in given)
    if len(mean or ()) != len(std or ()) or len(mean or "1") not in (1, 3) or min(std or [1]) <= 0:
        raise InputError("Give mean= and std= together, each with 1 number or 3, and std= above 0.")
    if size and (len(size) > 2 or not all(isinstance(n, int) and 0 < n <= 4096 for n in size)):
        raise InputError("image_size= must be a side, or a height and a width, from 1 to 4096.")
    return {"image_size": size and (size * 2)[:2], "mean": mean, "std": std}
