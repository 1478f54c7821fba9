"""Models that optimum-quanto has quantised: its wrapper of one, or the folder that it saved."""

import json
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from repdiff.errors import InputError
from repdiff.models.adapters import module
from repdiff.models.checkpoints import read_state
from repdiff.models.model import Model, ModelInfo
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel

_MAP = "quanto_qmap.json"


def holds_quantised(folder: Path) -> bool:
    return (folder / _MAP).is_file()


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    """The wrapper is no torch module. A folder's config says all, so it needs nothing here."""
    return module.resolve(replace(spec, adapter="module", source=spec.source._wrapped), scratch)


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    from repdiff.models.adapters import transformers

    folder = spec.file or spec.folder
    assert folder is not None
    return transformers.load_folder(folder, spec, info, use, partial(_read, folder, spec))


def _read(folder: Path, spec: ModelSpec) -> tuple[Any, Collection[str]]:
    """Load the class that was saved. quanto's own loader is for language models alone."""
    if not (find_spec("optimum") and find_spec("optimum.quanto") and find_spec("accelerate")):
        raise InputError(
            f"{folder} was quantised by optimum-quanto, which alone can load it. Run: pip install "
            "optimum-quanto accelerate"
        )
    import transformers
    from accelerate import init_empty_weights
    from optimum.quanto import requantize

    from repdiff.models.adapters.transformers_parts.pretrained import read_config

    config = read_config(folder, spec.arguments)
    with init_empty_weights():
        model = getattr(transformers, config.architectures[0])._from_config(config)
    state = {
        k: v for file in folder.glob("model*.safetensors") for k, v in read_state(file).items()
    }
    requantize(model, dict(state), json.loads((folder / _MAP).read_bytes()))
    model.tie_weights()
    # quanto leaves a weight that the folder lacks uninitialised. Tied ones are saved only once.
    own = model.state_dict()
    loaded = {own[name].data_ptr() for name in state if name in own}
    if lacking := [name for name, weight in own.items() if weight.data_ptr() not in loaded]:
        raise InputError(
            f"{folder} lacks {len(lacking)} of the quantised model's weights, such as "
            f"{lacking[0]}. Quantise and save it again."
        )
    return model.eval(), ()
