"""Outputs that were saved, in the place of a model."""

import os
import re
from typing import Any

from repdiff.errors import InputError
from repdiff.readers.location import locate
from repdiff.readers.opening import FORMATS, open_input
from repdiff.readers.source import Source
from repdiff.samples.opening import is_zarr_folder

_LIBRARY = re.compile(r"(hf|timm|torchvision|cifar_resnet):.")
_FUNCTION = re.compile(r"([^:@]+):\w+(\.\w+)*(@.+)?")
_FORMS = (
    "Give hf:NAME, timm:NAME, torchvision:NAME, module:function, a folder from save_pretrained, "
    "an .onnx file, or a file of saved outputs."
)


def saved_outputs(given: Any, side: str) -> Source | None:
    """None if it is a model."""
    if not isinstance(given, str | os.PathLike):
        return None if callable(given) else open_input(given, side, "features")
    if _LIBRARY.match(text := os.fspath(given)) or text.lower().endswith(".onnx"):
        return None
    function = _FUNCTION.fullmatch(text)
    try:
        where = locate(text)
    except InputError as error:
        if function and not function[1].lower().endswith((*FORMATS, ".zarr")):
            return None
        raise InputError(f"{text} does not exist, and names no model. {_FORMS}") from error
    is_code = where.path.suffix == ".py"
    if is_code or (where.path.is_dir() and not is_zarr_folder(where.path)):
        if function or not (where.key or is_code):
            return None
        raise InputError(f"{text} names no model. {_FORMS}")
    return open_input(text, text, "features")
